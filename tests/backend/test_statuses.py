"""A commit's one status: when several things point at it, and when nothing does any more."""

import pytest
from sqlalchemy import update

from crdgate.backend.db.models import Message, Run, now
from crdgate.backend.forges.events import RerunRequest
from crdgate_service.app import create_app
from tests.service.dashboard.client import Visitor
from tests.support.service import rows
from tests.support.story import MAIL, RENAMED, TYPO, WEST, Story


@pytest.fixture
def story(tmp_path, request):
    on_postgres = getattr(request, "param", None) == "postgresql"
    story = Story(tmp_path, database_url=request.getfixturevalue("postgres_url") if on_postgres else "")
    story.first = story.push(WEST)
    yield story
    story.backend.store.disconnect()


@pytest.mark.parametrize("source", ["main", "staging"])
@pytest.mark.parametrize("end", ["closed", "merged", "moved on"])
def test_a_failing_promotion_is_red_and_named_while_it_points_at_the_commit(story, source, end):
    story.push(RENAMED, "production", story.first)
    sha = story.push(MAIL, source, story.first)
    story.pull(sha, "production", 7)
    assert story.history(sha) == ["pending", "success", "pending", "failure"]
    assert story.description(sha).startswith("Pull request #7 into production: mail.yaml:5")
    assert (story.view(sha)["pull_request"], len(story.description(sha)) <= 140) == (7, True)
    story.deliver(RerunRequest("app", sha))
    story.work()
    assert story.status(sha) == "failure"

    if end == "merged":
        story.place(sha, "refs/heads/production")
        story.announce(sha, "production")
    story.pull(story.push({}, source) if end == "moved on" else None, "production", 7)
    if (source, end) != ("staging", "moved on"):  # then nothing points at it, and it keeps its status
        assert (story.status(sha), story.description(sha)[:6]) == ("success", "Passed")


def test_a_passing_promotion_does_not_hide_a_red_default_branch(story):
    red = story.push(TYPO)
    story.push({}, "production", red)
    story.pull(red, "production")
    assert ([run.state for run in story.runs(red)], story.history(red)) == (
        ["failure", "success"],
        ["pending", "failure"],
    )


def test_a_branch_counts_beside_a_pull_request_that_goes_elsewhere(story):
    story.push({}, "release", story.first)
    story.push(RENAMED)
    topic = story.push(MAIL, "topic", story.first)
    story.pull(topic, "release")
    assert (story.status(topic), story.description(topic)[:23]) == ("failure", "Branch topic into main:")


@pytest.mark.parametrize("by", ["its pull request", "landing"])
def test_a_branchs_old_failure_gives_way_to_a_better_informed_verdict(story, by):
    story.push({"crd.yaml": RENAMED["crd.yaml"]})
    topic = story.push(MAIL, "topic", story.first)
    assert story.status(topic) == "failure"
    if by == "landing":
        story.place(topic, "refs/heads/main")
        story.announce(topic)
        story.work()
    else:
        story.push(WEST)
        story.pull(topic)
    assert story.status(topic) == "success"


@pytest.mark.parametrize("story", ["sqlite", "postgresql"], indirect=True)
def test_a_replaced_commit_gets_its_own_verdict_after_the_newer_one(story):
    old, new = story.commit(MAIL, "topic", story.first), story.commit(TYPO, "topic")
    for sha in (old, new):
        story.announce(sha, "topic")
        story.deliver(story.pull_event(sha))
    story.work()
    assert (story.history(old), story.status(new)) == (["pending", "success"], "failure")
    assert min(run.started_at for run in story.runs(old)) > max(run.started_at for run in story.runs(new))
    assert [message.run.sha for message in rows(story.backend, Message) if message.kind == "comment"] == [new]


@pytest.mark.parametrize("order", [(2, 0, 1), (0, 2, 1)])
def test_every_commit_gets_its_verdict_whatever_the_order_of_deliveries(story, order):
    commits = [story.commit(MAIL, "topic", story.first), story.commit(TYPO, "topic"), story.commit({}, "topic")]
    for index in order:
        story.announce(commits[index], "topic")
    story.work()
    assert [story.status(sha) for sha in commits] == ["success", "failure", "failure"]


def test_a_pull_request_learns_of_a_replaced_commit_that_its_destination_deployed(story):
    east = {"mail.yaml": MAIL["mail.yaml"].replace("west", "east")}
    for files, start in ((MAIL, story.first), (TYPO | {"mail.yaml": None}, None)):
        story.announce(story.commit(files, "release", start), "release")
    story.pull(topic := story.commit(east, "topic", "release"), "release")
    assert (story.status(topic), "immutable" in story.page(topic).text) == ("failure", True)


def test_a_run_that_an_earlier_release_superseded_shows_so_and_can_be_run_again(story):
    old = story.commit(MAIL, "topic", story.first)
    story.announce(old, "topic")
    with story.backend.store.write() as session:
        session.execute(update(Run).filter_by(sha=old).values(state="error", outdated=True, finished_at=now()))
    assert (story.view(old)["superseded"], "Superseded" in story.page(old).text) == (True, True)
    metrics = create_app(story.backend).test_client().get("/metrics").text
    assert 'crdgate_runs{state="superseded"} 1.0' in metrics
    assert 'crdgate_runs{state="error"} 0.0' in metrics
    assert len(Visitor(story.backend).get("/repositories/1?state=superseded")["runs"]) == 1
    story.deliver(RerunRequest("app", old))
    story.work()
    assert (story.status(old), story.view(old)["superseded"]) == ("success", False)
