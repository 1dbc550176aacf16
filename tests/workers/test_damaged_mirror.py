"""A real worker and its checking process, on a mirror whose files were spoilt after the fetch."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from crdgate.backend.db.models import Run
from crdgate.backend.mirror import Mirror
from crdgate_workers.worker import Worker
from tests.support import require
from tests.support.service import rows
from tests.support.story import EAST, MAIL, TYPO, WEST, Story

SETTINGS = {".crdgate.yaml": "ignore: [notes/]"}


@pytest.fixture
def story(tmp_path):
    story = Story(tmp_path)
    story.first = story.push(WEST | SETTINGS)
    story.mirror = next(story.backend.settings.data_dir.glob("mirrors/*.git"))
    return story


@pytest.fixture
def workers(story):
    both = [Worker(story.backend, told_to_stop=lambda: False) for _ in range(2)]
    for worker in both:
        worker.start()
    yield both
    for worker in both:
        worker.stop()


def damage(story, revision):
    """Git can still tell the object's size, so this shows only when it is read."""
    found = story.repo.git("rev-parse", revision)
    file = story.mirror / "objects" / found[:2] / found[2:]
    content = file.read_bytes()
    file.unlink()
    file.write_bytes(content[:-8])


def work(story, worker):
    deadline = time.monotonic() + 120
    while any(run.finished_at is None for run in rows(story.backend, Run)):
        assert time.monotonic() < deadline
        if run := worker.claim():
            worker.execute(run)
        else:
            time.sleep(0.05)


def verdict(story, sha):
    (run,) = story.runs(sha)
    return run.state, [finding["rule"] for finding in story.view(sha)["result"]["findings"]]


@pytest.mark.parametrize(
    ("damaged", "change", "expected"),
    [
        ("crd.yaml", MAIL, ("success", [])),
        ("crd.yaml", TYPO, ("failure", ["admission.unknown-field"])),
        ("orders.yaml", EAST, ("failure", ["admission.cel"])),  # only the baseline has this content
        (".crdgate.yaml", {".crdgate.yaml": "ignore: [docs/]"}, ("success", [])),
        ("orders.yaml", {"kustomization.yaml": "resources: [crd.yaml, orders.yaml]"}, ("success", [])),
    ],
    ids=["passing", "failing", "in the baseline", "the baseline's settings", "rendered"],
)
def test_damage_costs_one_attempt_and_leaves_the_verdict_alone(story, workers, damaged, change, expected):
    require("kustomize")
    story.announce(sha := story.commit(change))
    # Fetched first, since a fetch that needs the damaged object as a delta's base starts afresh by itself.
    Mirror(story.mirror, story.backend.forges["main"].remote("app"), 10**7, 60).fetch_commit(sha, "refs/heads/main")
    damage(story, f"{story.first}:{damaged}")
    work(story, workers[0])
    assert verdict(story, sha) == expected
    assert story.runs(sha)[0].attempts == 2
    assert story.history(sha) == ["pending", expected[0]]


def test_a_pull_request_is_merged_again_in_the_new_mirror(story, workers):
    story.push(MAIL)
    sha = story.commit(TYPO, "topic", story.first)
    damage(story, f"{story.first}:crd.yaml")
    story.deliver(story.pull_event(sha))
    work(story, workers[0])
    assert verdict(story, sha) == ("failure", ["admission.unknown-field"])
    assert story.runs(sha)[0].attempts == 2


def test_two_workers_that_share_a_damaged_mirror_both_come_out_right(story, workers):
    damage(story, f"{story.first}:crd.yaml")
    good, bad = story.commit(MAIL, "good", story.first), story.commit(TYPO, "bad", story.first)
    story.announce(good, "good")
    story.announce(bad, "bad")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda worker: work(story, worker), workers))
    assert (verdict(story, good), verdict(story, bad)) == (("success", []), ("failure", ["admission.unknown-field"]))
    assert max(run.attempts for run in rows(story.backend, Run)) == 2
