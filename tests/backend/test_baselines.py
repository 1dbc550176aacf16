import re
import shutil

import pytest

from crdgate.backend.db.models import Head, Run
from crdgate.backend.forges.events import Push
from crdgate.backend.jobs.sweeper import sweep
from crdgate.backend.runs import verdicts
from crdgate.backend.runs.acceptance import accept
from crdgate.core.errors import CouldNotRun
from tests.service.dashboard.client import Visitor
from tests.support import run_crdgate
from tests.support.service import QUEUE, make_due, rows
from tests.support.story import EAST, MAIL, RENAMED, TYPO, WEST, Story


@pytest.fixture
def story(tmp_path, request):
    """Its default branch has one commit, `first`, which passed."""
    on_postgres = getattr(request, "param", None) == "postgresql"
    story = Story(tmp_path, database_url=request.getfixturevalue("postgres_url") if on_postgres else "")
    story.first = story.push(WEST)
    assert story.history(story.first) == ["pending", "success"]
    yield story
    story.backend.store.disconnect()


def test_a_break_stays_red_until_it_is_reverted(story):
    commits = [story.push(files) for files in (EAST, MAIL, WEST)]
    assert [story.status(sha) for sha in commits] == ["failure", "failure", "success"]
    assert story.view(commits[2])["baseline"] == {"findings": story.first, "stored": story.first, "accepted": None}


@pytest.mark.parametrize("order", ["in order", "backwards", "backwards, each after the other's verdict"])
def test_quick_pushes_get_the_right_baseline_in_any_order(story, order):
    added, changed = story.commit(MAIL), story.commit({"mail.yaml": MAIL["mail.yaml"].replace("west", "east")})
    for sha in (added, changed) if order == "in order" else (changed, added):
        story.announce(sha)
        if "verdict" in order:
            story.work()
    story.work()
    assert (story.status(added), story.status(changed)) == ("success", "failure")
    assert [head.sha for head in rows(story.backend, Head)] == [changed]


def test_no_run_starts_before_an_earlier_one_on_the_default_branch_ends(story):
    story.announce(story.commit(MAIL))
    story.announce(story.commit(TYPO))
    assert verdicts.claim_next(story.backend)
    assert verdicts.claim_next(story.backend) is None


def test_the_baseline_may_lie_behind_a_merges_second_parent(story):
    passed = story.push(MAIL)
    story.commit({"notes.md": "x"}, "topic", story.first)
    story.repo.git("merge", "-q", "--no-edit", "main")
    assert story.view(story.push({}, "main", "topic"))["baseline"]["findings"] == passed


def test_a_branch_inherits_from_a_red_main_and_does_not_turn_it_green(story):
    red = story.push(TYPO)
    story.place(red, "refs/heads/topic")
    story.announce(red, "topic")
    story.work()
    assert story.history(red) == ["pending", "failure"]
    topic = story.push(MAIL, "topic", red)
    assert story.status(topic) == "success"
    assert "1 inherited finding" in story.page(topic).text
    assert story.view(topic)["baseline"] == {"findings": red, "stored": story.first, "accepted": None}


def test_a_destination_whose_push_was_never_delivered_is_checked_too(story):
    unheard = story.commit(MAIL)
    topic = story.push({"mail.yaml": MAIL["mail.yaml"].replace("west", "east")}, "topic", unheard)
    assert (story.status(unheard), story.status(topic)) == ("success", "failure")


@pytest.mark.parametrize("story", ["sqlite", "postgresql"], indirect=True)
def test_a_pull_request_is_checked_again_once_after_its_destination_moved(story):
    fork = story.commit(MAIL, "fork", story.first)
    story.pull(fork)
    for files in ({"a.md": "a"}, {"b.md": "b"}, RENAMED):
        story.announce(tip := story.commit(files))
    story.work()
    assert story.history(fork) == ["pending", "success", "failure"]
    assert [(run.base_sha, run.merged) for run in story.runs(fork)] == [(story.first, False), (tip, True)]
    assert "as it would merge into" in story.page(fork).text


def test_a_conflict_is_checked_as_the_head_with_a_note(story):
    story.push({"orders.yaml": QUEUE.replace("west", "west # ours")})
    view = story.view(story.push(EAST, "topic", story.first))
    assert (view["state"], view["merged"]) == ("failure", False)
    assert "conflicts with main" in view["result"]["notes"][0]


def test_a_branch_with_no_common_history_is_checked_as_it_stands(story):
    story.repo.git("checkout", "-q", "--orphan", "pages")
    assert "shares no history" in story.view(story.push({}, "pages"))["result"]["notes"][0]


SITE = {"index.html": "<p>", "_config.yml": "theme: minima", "index.yaml": "apiVersion: v1\nentries: {}\n"}
EMPTIED = dict.fromkeys(WEST)


@pytest.mark.parametrize("start", ["an orphan", "main", "an older main"])
def test_a_branch_with_no_manifests_passes_and_says_that_nothing_was_checked(story, start):
    if start == "an older main":
        story.push(MAIL | {"kustomization.yaml": "resources: [crd.yaml, orders.yaml, mail.yaml]"})
    story.repo.git("checkout", "-q", "--orphan" if start == "an orphan" else "-b", "gh-pages", story.first)
    pages = story.push(EMPTIED | SITE, "gh-pages")
    assert (story.status(pages), story.view(pages)["verdict"]) == ("success", "Nothing was checked")
    assert story.description(pages) == "Nothing was checked: this branch has no manifests"
    story.pull(pages)
    assert story.status(pages) == "failure"


@pytest.mark.parametrize(
    ("branch", "left"),
    [
        ("main", {}),
        ("gh-readonly-queue/main/pr-1-abc", {}),
        ("topic", {"a.yaml": "apiVersion: v1\nkind: ConfigMap\ndata: [\n"}),
        ("topic", {"kustomization.yaml": "resources: [gone.yaml]"}),
    ],
)
def test_deleting_every_manifest_fails_anywhere_else_and_so_does_leaving_broken_ones(story, branch, left):
    assert story.status(story.push(EMPTIED | left, branch, story.first)) == "failure"


def test_a_branch_without_a_default_branch_rests_on_its_own_history(tmp_path):
    story = Story(tmp_path)
    story.repo.git("checkout", "-q", "-b", "trunk")
    assert [story.status(story.push(files, "trunk")) for files in (WEST, EAST)] == ["success", "failure"]


def test_the_status_follows_closing_reopening_retargeting_and_deleting(story):
    story.push(RENAMED, "release", story.first)
    topic = story.push(MAIL, "topic", story.first)
    seen = []
    for sha, into, number in [(topic, "release", 1), (topic, "main", 2), (None, "release", 1), (topic, "release", 1)]:
        story.pull(sha, into, number)
        seen.append(story.status(topic))
    assert seen == ["failure", "failure", "success", "failure"]
    story.pull(topic, "main", 1)
    assert story.status(topic) == "success"
    for number in (1, 2):
        story.pull(None, number=number)
    assert story.view(topic)["kind"] == "branch"
    story.delete("topic")
    assert (story.status(topic), sum(head.open for head in rows(story.backend, Head))) == ("success", 2)


def test_late_event_neither_reopens_a_pull_request_nor_moves_it_back(story):
    old, new = story.commit(MAIL, "topic", story.first), story.commit(TYPO, "topic")
    events = [story.pull_event(old), story.pull_event(new), story.pull_event(old, number=2)]
    story.deliver(story.pull_event(None, number=2))
    for event in reversed(events):
        story.deliver(event)
    story.work()
    assert {(head.ref, head.sha) for head in rows(story.backend, Head)[1:] if head.open} == {("refs/pull/1/head", new)}


def test_a_push_that_is_delivered_after_its_branchs_deletion_still_gets_a_final_status(story):
    topic = story.commit(TYPO, "topic", story.first)
    story.delete("topic")
    story.announce(topic, "topic")
    story.work()
    assert story.status(topic) != "pending"
    assert [head.open for head in rows(story.backend, Head)] == [True, False]


def test_a_commit_that_was_forced_off_the_default_branch_is_checked_by_its_pull_request(story):
    red = story.push(TYPO)
    story.place(story.first, "refs/heads/main")
    story.announce(story.first)
    story.pull(red)
    assert story.view(red)["kind"] == "pull"


def test_a_new_default_branch_takes_over(story):
    trunk = story.push(MAIL, "trunk", story.first)
    story.deliver(Push("app", "refs/heads/trunk", trunk, "trunk"))
    story.work()
    assert (story.view(trunk)["kind"], story.view(trunk)["baseline"]["findings"]) == ("default", story.first)
    assert [head.ref for head in rows(story.backend, Head) if head.due_at] == ["refs/heads/trunk"]


def test_the_daily_check_posts_no_pending_status_and_outlives_a_damaged_mirror(story):
    tip = story.push(MAIL)
    shutil.rmtree(next(story.backend.settings.data_dir.glob("mirrors/*.git")) / "objects")
    make_due(story.backend, Head)
    for _ in range(2):
        sweep(story.backend, idle=False)
        make_due(story.backend, Run)
        story.work()
    assert story.history(tip) == ["pending", "success", "success"]
    assert (story.view(tip)["cause"], story.view(tip)["baseline"]["findings"]) == ("daily", story.first)


def test_accepting_a_commit_turns_it_and_what_follows_green_and_is_recorded(story):
    red, tip = story.push(EAST), story.push(MAIL)
    revert = story.commit(WEST, "revert", tip)
    story.pull(revert)
    assert story.status(revert) == "success"
    env = {"CRDGATE_DATA_DIR": str(story.backend.settings.data_dir)}
    done = run_crdgate("accept", "app", red[:8], "--by", "ada", "--reason", "<b>recreated", env=env)
    assert (done.returncode, done.stderr) == (0, "")
    story.work()
    assert [story.status(sha) for sha in (red, tip, revert)] == ["success", "success", "failure"]
    assert story.view(tip)["baseline"]["accepted"]["by"].endswith(" (command) on behalf of ada")
    assert "&lt;b&gt;recreated" in story.page(tip).text


EXPIRED = "exemptions: [{rule: admission.unknown-field, name: typo, reason: soon, expires: 2020-01-01}]"


@pytest.mark.parametrize(
    ("files", "left"),
    [
        (WEST | TYPO, []),
        (WEST | TYPO | {".crdgate.yaml": EXPIRED, "b.yaml": "kind: Pod\napiVersion: ["}, ["admission.unknown-field"]),
        ({"README.md": "a"}, ["coverage.nothing-checked"]),
    ],
)
@pytest.mark.parametrize("through", ["the command", "the API"])
def test_accepting_names_exactly_what_will_still_fail(tmp_path, files, left, through):
    story = Story(tmp_path)
    sha, admin = story.push(files), Visitor(story.backend)
    form = admin.page("/runs/1").partition("Accept as baseline")[2].partition("</details>")[0]
    if through == "the API":
        said = "\n".join(admin.post("/runs/1/accept", reason="old")["still_failing"])
    else:
        env = {"CRDGATE_DATA_DIR": str(story.backend.settings.data_dir)}
        said = run_crdgate("accept", "app", "--reason", "old", env=env).stdout
    story.work()
    findings = story.view(sha)["result"]["findings"]
    assert [found["rule"] for found in findings if found["new"] and found["severity"] == "error"] == left
    assert re.findall(r"\[(\w+\.[\w-]+)\]", said) == re.findall(r"\[(\w+\.[\w-]+)\]", form) == left


def test_an_acceptance_that_is_unclear_is_refused(story):
    topic = story.push(TYPO, "topic", story.first)
    assert accept(story.backend, "main:APP", None, "ada", "why").sha == story.first
    for name, commit, reason, refusal in [
        ("other", None, "why", "no delivery"),
        ("app", topic, "why", "on the default branch"),
        ("app", "abc", "why", "at least 7"),
        ("app", None, " ", "empty"),
        ("app", None, "why", "already"),
    ]:
        with pytest.raises(CouldNotRun, match=refusal):
            accept(story.backend, name, commit, "ada", reason)


def test_report_mode_passes_the_status_but_a_failing_commit_is_no_baseline(tmp_path):
    story = Story(tmp_path, mode="report")
    first, _, later = (story.push(files) for files in (WEST, TYPO, MAIL))
    assert story.status(later) == "success"
    assert story.posted(later)[-1].body["description"].startswith("Report only, would fail: typo.yaml")
    assert (story.view(later)["state"], story.view(later)["baseline"]["findings"]) == ("failure", first)


def test_a_crash_logs_its_type_and_stack_but_not_its_text(story, monkeypatch, caplog):
    monkeypatch.setattr("crdgate_workers.commit_job.run", lambda *_: int("hunter" + "2"))
    story.push(MAIL)
    assert "ValueError" in caplog.text
    assert "job.py" in caplog.text
    assert "hunter2" not in caplog.text
