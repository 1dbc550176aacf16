"""Whatever an argument holds, the answer is a page or a clear refusal."""

from crdgate_service.dashboard import SECTIONS
from tests.service.dashboard.client import Visitor
from tests.service.dashboard.test_plans import FLEET, NEW, fill, planned
from tests.support.shortcuts import on_both_databases

TEXTS = ("\0", "a\0%_\\", "9" * 30, "²", "x" * 3000)
VALUES = (*TEXTS, "\ud800", 10**30, None, [], ["\ud800"], {"a": 1})
FITTING = {"reason": "why", "name": "n", "scopes": ["runs:read"], "repositories": ["*"], "text": NEW}


def address(operation, text="x"):
    parts = operation.path.split("/")
    return "/".join("1" if part.startswith("<int") else text if part.startswith("<") else part for part in parts)


@on_both_databases
def test_no_argument_of_any_operation_ends_in_a_server_error(tmp_path, database_url):
    story = fill(tmp_path, {"shop": FLEET["shop"]}, database_url)
    story.work()
    visitor = Visitor(story.backend)
    planned(visitor, text=NEW)
    failed = []

    def ask(method, path, **more):
        if visitor.web.open(f"/api/v1{path}", method=method, headers=visitor.headers, **more).status_code >= 500:
            failed.append(f"{method} {path[:60]} {more!r:.100}")

    for operation in (operation for section in SECTIONS for operation in section.operations):
        fields = operation.arguments.model_fields if operation.arguments else {}
        if operation.method == "post":
            fitting = {name: value for name, value in FITTING.items() if name in fields}
            for name, value in ((name, value) for name in fields for value in VALUES):
                others = {} if name in ("source", "repository") else fitting
                others = {"repository": "shop"} if name in ("branch", "path") else others
                ask("post", address(operation), json={name: value} | {k: v for k, v in others.items() if k != name})
            continue
        for text in TEXTS:
            for name in fields:
                ask("get", address(operation), query_string={name: text})
        for text in ("%00", "policy.%00", "%ED%A0%80") if address(operation, "y") != address(operation) else ():
            ask("get", address(operation, text))
    assert not failed, "\n".join(failed)
