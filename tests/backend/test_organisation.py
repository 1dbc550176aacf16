import pytest

from crdgate.backend.context import Backend
from crdgate.backend.organisation import adopt_policy
from crdgate.core.errors import CouldNotRun
from tests.support.service import GOOD, QUEUE
from tests.support.story import Story

PACK = """
name: shop
description: House rules.
rules:
  - id: west
    summary: Queues run in the west.
    match: {kind: Queue}
    cel: {expression: object.spec.region == 'west', field: spec.region}
    message: It runs elsewhere.
    help: Move it.
"""
EAST = {"orders.yaml": QUEUE.replace("west", "east")}
SETTINGS = "policies: [policies]\n"
EXEMPTION = "exemptions: [{rule: policy.shop.west, reason: a trial}]\n"


@pytest.fixture
def story(tmp_path):
    story = Story(tmp_path)
    yield story
    story.backend.store.disconnect()


def restart(story, **settings):
    story.backend.store.disconnect()
    story.backend = Backend(story.backend.settings.model_copy(update=settings))
    adopt_policy(story.backend)


def test_a_pull_request_that_breaks_a_rule_and_exempts_itself_stays_red(story):
    story.push(GOOD | {"policies/shop.yaml": PACK, ".crdgate.yaml": SETTINGS})
    sha = story.commit(EAST | {".crdgate.yaml": SETTINGS + EXEMPTION}, "topic", "main")
    story.pull(sha)
    assert story.status(sha) == "failure"
    assert "pull request of its own" in story.page(sha).text

    story.push({".crdgate.yaml": SETTINGS + EXEMPTION})
    assert story.status(sha) == "success"
    assert "a trial" in story.page(sha).text


def test_a_new_organisation_policy_is_applied_at_once_and_cannot_be_exempted(story, tmp_path):
    restart(story)
    first = story.push(GOOD | {".crdgate.yaml": EXEMPTION})
    (tmp_path / "shop.yaml").write_text(PACK)
    restart(story, policies=(str(tmp_path / "shop.yaml"),))
    story.work()
    assert [run.cause for run in story.runs(first)][1:] == ["policy"]
    assert story.status(story.push(EAST)) == "failure"


def test_a_broken_organisation_policy_is_refused_at_start(story, tmp_path):
    (tmp_path / "shop.yaml").write_text(PACK.replace("match", "macth"))
    with pytest.raises(CouldNotRun, match=r"setting policies: .*shop\.yaml:\d+"):
        restart(story, policies=(str(tmp_path / "shop.yaml"),))
