"""Polling, with real git. The test plays the forge's list of pull requests."""

import dataclasses
import shutil

import pytest

from crdgate.backend.db.models import Head, Poll, Repository, Run, now
from crdgate.backend.forges.git import PlainGit
from crdgate.backend.webhooks.polling import Poller
from crdgate.core.errors import ForgeError
from tests.support import WorkRepo
from tests.support.git import bare_repo
from tests.support.service import make_due, rows
from tests.support.story import MAIL, TYPO, WEST, Story


class Listing(PlainGit):
    posts_statuses = True
    pulls = staticmethod(list)

    def open_pull_requests(self, repository):
        return self.pulls()


def polled(folder, database_url="", repositories=("app", "team/*")):
    story = Story(folder, database_url=database_url)
    story.forge = story.forge.model_copy(update={"repositories": repositories, "poll_seconds": 600})
    story.backend.settings.forges["main"] = story.forge
    story.listing = story.backend.forges["main"] = Listing(story.forge)
    return story


@pytest.fixture
def story(tmp_path):
    story = polled(tmp_path)
    yield story
    story.backend.store.disconnect()


def poll(story):
    make_due(story.backend, Poll)
    poller = Poller(story.backend, "main")
    while poller.poll_next():
        pass


def followed(story):
    return {head.ref.removeprefix("refs/"): head.sha for head in rows(story.backend, Head) if head.open}


def test_pushes_and_deletions_are_found_and_old_branches_wait_until_they_move(story):
    first = story.commit(WEST)
    story.commit(MAIL, "old", "main")
    for _ in range(2):
        poll(story)
        story.work()
    assert [repository.name for repository in rows(story.backend, Repository)] == ["app"]
    assert (followed(story), story.status(first), len(rows(story.backend, Run))) == (
        {"heads/main": first},
        "success",
        1,
    )

    moved, new = story.commit(TYPO, "old"), story.commit(MAIL, "new", "main")
    poll(story)
    story.work()
    assert (story.status(moved), story.status(new)) == ("failure", "success")
    story.place("", "refs/heads/old")
    poll(story)
    assert followed(story) == {"heads/main": first, "heads/new": new}


def test_a_pull_request_is_followed_through_retargeting_closing_and_reopening(story):
    first = story.push(WEST)
    story.place(first, "refs/heads/release")
    sha = story.commit(TYPO, "topic", "main")

    def listed(*events):
        story.listing.pulls = lambda: list(events)
        poll(story)
        return followed(story).get("pull/1/head"), story.runs(sha)[-1].destination, len(story.runs(sha))

    assert listed(opened := story.pull_event(sha)) == (sha, "refs/heads/main", 1)
    assert listed(dataclasses.replace(opened, sha=sha[:12])) == (sha, "refs/heads/main", 1)
    assert listed(moved := story.pull_event(sha, "release")) == (sha, "refs/heads/release", 2)
    assert listed()[0] is None
    assert listed(moved)[0] == sha


def test_a_webhook_that_comes_during_a_poll_is_not_undone(story):
    story.push(WEST)
    story.deliver(story.pull_event(story.commit(MAIL, "topic", "main")))
    newer = story.commit(TYPO, "topic")
    story.listing.pulls = lambda: story.deliver(story.pull_event(newer)) and []
    poll(story)
    assert followed(story)["pull/1/head"] == newer


def test_a_failed_poll_closes_nothing_and_spares_the_other_repositories(tmp_path, caplog):
    story = polled(tmp_path, repositories=("app", "other"))
    first = story.push(WEST)
    shutil.rmtree(tmp_path / "app.git")
    other = WorkRepo(tmp_path / "other-work", bare_repo(tmp_path / "other.git"))
    sha = other.commit(WEST)
    other.push()
    poll(story)
    assert [(head.sha, head.open) for head in rows(story.backend, Head)] == [(first, True), (sha, True)]
    assert "could not poll 'app'" in caplog.text


def test_a_rate_limit_pauses_the_whole_forge_for_as_long_as_it_asks(tmp_path):
    story = polled(tmp_path, repositories=("app", "other"))
    story.commit(WEST)

    def limited():
        raise ForgeError("429", retry_after=3000, outage=True)

    story.listing.pulls = limited
    poll(story)
    with story.backend.store.read() as session:
        polls = session.query(Poll).order_by(Poll.repository_id)
        assert [(poll.claims, (poll.due_at - now()).total_seconds() > 2500) for poll in polls] == [(1, True), (0, True)]


def test_one_worker_polls_a_repository_at_a_time_and_once_an_interval(tmp_path, either_database):
    story = polled(tmp_path, either_database.database_url)
    story.commit(WEST)
    meanwhile = []
    story.listing.pulls = lambda: meanwhile.append(Poller(story.backend, "main").poll_next()) or []
    assert Poller(story.backend, "main").poll_next()
    assert (meanwhile, Poller(story.backend, "main").poll_next()) == ([False], False)
    story.backend.store.disconnect()
