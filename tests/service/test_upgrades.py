import pytest

from crdgate.backend.context import Backend
from crdgate.backend.settings import FetchSettings
from tests.support.servers import GitServer
from tests.support.service import CRD, GOOD, QUEUE
from tests.support.story import Story

MOVED = CRD.replace("{region: {type: string}}", "{placement: {type: object, properties: {region: {type: string}}}}")
MIGRATED = {"orders.yaml": QUEUE.replace("  region", "  placement:\n    region")}


@pytest.fixture
def story(tmp_path):
    story = Story(tmp_path)
    story.backend.store.disconnect()
    settings = story.backend.settings.model_copy(update={"fetch": FetchSettings(allowed_hosts=("127.0.0.1",))})
    story.backend = Backend(settings)
    yield story
    story.backend.store.disconnect()


@pytest.fixture(params=["a CRD file", "a git pin"])
def releases(request, tmp_path):
    """The files that put a repository on the operator's first release, and those that put it on the second."""
    if request.param == "a CRD file":
        yield {"crd.yaml": CRD}, {"crd.yaml": MOVED}
        return
    with GitServer(tmp_path / "public") as server:
        operator = server.repository("operator")
        for tag, text in (("v1", CRD), ("v2", MOVED)):
            operator.git("tag", tag, operator.commit({"crds/queues.yaml": text}))
        pin = f"targets:\n  live:\n    crds:\n      - {{git: '{operator.url}', ref: TAG, path: crds}}\n"
        yield tuple({".crdgate.yaml": pin.replace("TAG", tag)} for tag in ("v1", "v2"))


def verdict(story, files):
    """The commit's status, and the rules of its findings."""
    sha = story.push(files)
    findings = story.view(sha)["result"]["findings"]
    return story.status(sha), [finding["rule"] for finding in findings]


RED = "failure", ["upgrade.field-pruned"]


def test_an_upgrade_that_drops_a_field_stays_red_until_the_manifest_follows(story, releases):
    first, second = releases
    assert verdict(story, first | {"orders.yaml": QUEUE}) == ("success", [])
    assert verdict(story, second) == RED
    assert verdict(story, {"notes.md": "unrelated"}) == RED
    assert verdict(story, MIGRATED) == ("success", ["upgrade.ordering"])
    assert verdict(story, {"notes.md": "rolled out"}) == ("success", [])


def test_taking_the_upgrade_back_turns_it_green(story):
    story.push(GOOD)
    assert verdict(story, {"crd.yaml": MOVED}) == RED
    assert verdict(story, {"crd.yaml": CRD}) == ("success", [])
