from tests.service.dashboard.client import Visitor
from tests.support.story import WEST, Story

PAGES = ("/crds", "/crds/deprecated", "/policies", "/policies/admission.unknown-field", "/exemptions")


def test_pages_that_draw_on_the_last_verdict_say_when_it_is_missing_or_old(tmp_path):
    story = Story(tmp_path)
    owner, other = Visitor(story.backend, "app"), Visitor(story.backend, "web")

    def stale(visitor):
        return {(visitor.get(path)["stale_repositories"], "no current verdict" in visitor.page(path)) for path in PAGES}

    story.announce(story.commit(WEST))
    assert stale(owner) == {(1, True)}
    story.work()
    assert stale(owner) == {(0, False)}
    assert story.status(story.push({".crdgate.yaml": "targets: ["})) == "error"
    assert (stale(owner), stale(other)) == ({(1, True)}, {(0, False)})
