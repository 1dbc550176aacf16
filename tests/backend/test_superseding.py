import pytest

from crdgate.backend.db.models import Message, Run
from crdgate.backend.forges.events import MergeGroup, RerunRequest
from crdgate.backend.jobs import attempts, scheduler
from crdgate.backend.jobs.outcome import Outcome
from crdgate.backend.notify import outbox
from crdgate.backend.runs import heads, verdicts
from crdgate.cli import hook_client
from crdgate_service.app import create_app
from crdgate_workers.job import run_job
from crdgate_workers.job_builder import job_for
from tests.service.dashboard.client import Visitor
from tests.support.service import rows
from tests.support.story import MAIL, TYPO, WEST, Story


@pytest.fixture
def story(tmp_path, request):
    """`old` would pass and `new` would fail. The forge has both on `topic`, and has not told of them."""
    on_postgres = getattr(request, "param", None) == "postgresql"
    story = Story(tmp_path, database_url=request.getfixturevalue("postgres_url") if on_postgres else "")
    story.first = story.push(WEST)
    story.old, story.new = story.commit(MAIL, "topic", story.first), story.commit(TYPO, "topic")
    yield story
    story.backend.store.disconnect()


def open_and_update(story):
    story.deliver(story.pull_event(story.old))
    story.deliver(story.pull_event(story.new))


@pytest.mark.parametrize("story", ["sqlite", "postgresql"], indirect=True)
def test_a_newer_push_replaces_the_queued_runs_of_the_pull_request_and_its_branch(story, monkeypatch):
    for sha in (story.old, story.new):
        story.announce(sha, "topic")
        story.deliver(story.pull_event(sha))
    story.work()
    assert [(run.superseded, run.started_at) for run in story.runs(story.old)] == [(True, None)] * 2
    assert (story.history(story.old), story.status(story.new)) == (["pending", "error"], "failure")
    assert [message.run.sha for message in rows(story.backend, Message) if message.kind == "comment"] == [story.new]

    sent = []
    monkeypatch.setattr(story.backend.forges["main"], "post_status", lambda *status: sent.append(status[-1]))
    outbox._send(story.backend, story.posted(story.old)[-1])
    said = f"a newer push ({story.new[:10]}) replaced this commit"
    assert (sent[0].superseded, sent[0].description) == (True, f"Not checked: {said}")

    view = story.view(story.old)
    assert (view["state"], view["superseded"], story.view(story.new)["superseded"]) == ("error", True, False)
    assert "Superseded" in story.page(story.old).text
    text, status = hook_client._describe(hook_client.QueuedRun("refs/heads/topic", story.old, "link"), view)
    assert (f"not checked: {said}" in text, status) == (True, hook_client.UNKNOWN)
    metrics = create_app(story.backend).test_client().get("/metrics").text
    assert 'crdgate_runs{state="superseded"} 2.0' in metrics
    assert 'crdgate_runs{state="error"} 0.0' in metrics
    visitor = Visitor(story.backend)
    for page in ("/repositories/1?state=superseded", "/deliveries"):
        assert visitor.page(page).count('<span class="badge neutral">') >= 2
    assert visitor.get("/repositories/1?state=error")["runs"] == []


@pytest.mark.parametrize("order", [(2, 0, 1), (0, 2, 1)])
def test_the_real_tip_never_reads_as_replaced_whatever_the_order(story, order):
    commits = [story.old, story.new, story.commit({"notes.md": "x"}, "topic")]
    for index in order:
        story.announce(commits[index], "topic")
    story.work()
    assert story.history(commits[2]) == ["pending", "failure"]
    assert all(run.finished_at for run in rows(story.backend, Run))


def test_the_older_run_goes_ahead_if_the_forge_was_not_asked(story):
    story.announce(story.new, "topic")
    story.announce(story.old, "topic")
    attempts.settle(story.backend, verdicts.claim_next(story.backend), Outcome.error("not done in time"))
    story.work()
    assert story.history(story.new) == ["pending", "failure"]


@pytest.mark.parametrize("way", ["a force push", "a force push that is not delivered", "a re-run"])
def test_a_replaced_commit_gets_a_verdict_after(story, way):
    open_and_update(story)
    story.work()
    back = story.pull_event(story.old) if "force" in way else RerunRequest("app", story.old)
    story.deliver(RerunRequest("app", story.new) if "not delivered" in way else back)
    story.work()
    assert [state for state in story.history(story.old) if state != "pending"] == ["error", "success"]


def test_a_commit_that_is_another_pull_requests_head_keeps_its_verdict(story):
    story.deliver(story.pull_event(story.old, number=2))
    open_and_update(story)
    story.work()
    assert [run.superseded for run in story.runs(story.old)] == [False, True]
    story.pull(None, number=2)
    assert story.history(story.old) == ["pending", "success"]


def test_a_replaced_recheck_leaves_the_last_verdict(story):
    story.pull(story.old)
    story.deliver(RerunRequest("app", story.old))
    story.pull(story.new)
    assert ([run.superseded for run in story.runs(story.old)], story.status(story.old)) == ([False, True], "success")


def test_closing_the_pull_request_leaves_nothing_pending(story):
    open_and_update(story)
    story.pull(None)
    assert (story.status(story.old), story.status(story.new)) == ("error", "failure")


@pytest.mark.parametrize("branch", ["main", "release", "gh-readonly-queue/main/pr-1-abc"])
def test_baselines_and_merge_queues_are_never_replaced(story, branch):
    if branch == "release":
        story.place(story.first, "refs/heads/release")
        story.pull(story.first, into="release")
    story.place(story.new, ref := f"refs/heads/{branch}")
    for sha in (story.old, story.new):
        story.deliver(MergeGroup("app", ref, sha, "refs/heads/main")) if "/" in branch else story.announce(sha, branch)
    story.work()
    assert story.history(story.old) == ["pending", "success"]


@pytest.mark.parametrize(("ends_in_time", "status"), [(True, "success"), (False, "error")])
def test_a_running_run_is_told_to_stop_but_may_still_bring_its_verdict(story, ends_in_time, status):
    story.deliver(story.pull_event(story.old))
    run = verdicts.claim_next(story.backend)
    assert not scheduler.should_stop(story.backend, run)
    story.deliver(story.pull_event(story.new))
    assert scheduler.should_stop(story.backend, run)
    if ends_in_time:
        attempts.settle(story.backend, run, run_job(job_for(story.backend, run)))
    else:
        attempts.give_back(story.backend, run)
    story.work()
    assert story.history(story.old) == ["pending", status]
    assert story.runs(story.old)[0].superseded != ends_in_time


def test_a_replaced_short_id_posts_nothing_over_the_commits_status(story):
    with story.backend.store.write() as session:
        repository = heads.lock(session, 1)
        heads.move(session, repository, "refs/pull/1/head", story.old[:12], "refs/heads/main", number=1)
    story.pull(story.new)
    assert (story.runs(story.old[:12])[0].superseded, story.posted(story.old[:12])) == (True, [])
