"""Every operation at once, so that a new page is held to this too."""

import re

from crdgate_service.dashboard import SECTIONS
from tests.service.dashboard.client import Visitor
from tests.service.dashboard.test_plans import NEW, OLD, PAINTED, SECRET, SECURE, fill, planned

SETTINGS = """
targets: {hidden-target: {paths: ["."]}}
exemptions: [{rule: admission.unknown-field, name: hidden-old, reason: hidden reason}]
"""
THEIRS = {
    ".crdgate.yaml": SETTINGS,
    "crd.yaml": OLD,
    "hidden-crd.yaml": OLD.replace("Queue", "Hidden").replace("queue", "hidden"),
    "hidden.yaml": SECURE.replace("orders", "hidden-orders").replace("region", "regoin") + SECRET,
    "hidden-paint.yaml": PAINTED.replace("orders", "hidden-paint"),
}


def addresses(method):
    """With the ids of both repositories, and of their runs."""
    for operation in (
        operation for section in SECTIONS for operation in section.operations if operation.method == method
    ):
        path = operation.path.replace("<int:plan_id>", "1").replace("<name>", "Queue.shop.example.com")
        path = path.replace("<path:rule>", "admission.unknown-field")
        yield from {re.sub(r"<.*?>", id, path) for id in "12"}


def test_a_viewer_reads_nothing_of_another_team_and_does_nothing_and_nobody_reads_a_secret(tmp_path):
    story = fill(tmp_path, {"hidden-team": THEIRS, "shop": {"crd.yaml": OLD, "orders.yaml": SECURE + SECRET}})
    story.work()
    admin, viewer = Visitor(story.backend), Visitor(story.backend, "shop", scopes=["runs:read"])
    planned(admin, text=NEW + SECRET)

    def read(visitor):
        return {path: visitor.web.get(f"/api/v1{path}", headers=visitor.headers).text for path in addresses("get")}

    def telling(answers, word):
        return {path for path, text in answers.items() if word in text.lower()}

    whole, own = read(admin), read(viewer)
    assert {"/fleet", "/crds", "/exemptions", "/plans/1", "/deliveries", "/runs/1/report"} <= telling(whole, "hidden")
    assert "/policies/admission.unknown-field" in telling(whole, "hidden")
    assert {"/fleet", "/plans/1", "/crds/Queue.shop.example.com"} <= telling(own, "shop")
    assert telling(own, "hidden") == telling(whole, "hunter2") == set()
    for path in addresses("post"):
        assert viewer.web.post(f"/api/v1{path}", headers=viewer.headers, json={"reason": "r"}).status_code == 403
