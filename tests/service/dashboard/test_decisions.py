from datetime import timedelta

import pytest
from sqlalchemy import delete, update

from crdgate.backend.db.access import AuditEntry
from crdgate.backend.db.gate import GateDecision, GateOverride
from crdgate.backend.db.models import Run, now
from crdgate.backend.runs import retention
from tests.service.dashboard.client import Visitor
from tests.support.gate import START, TYPO, Gate, push, repository
from tests.support.service import rows
from tests.support.shortcuts import on_both_databases


@pytest.fixture
def gate(tmp_path, database_url):
    made = Gate(tmp_path, database_url=database_url)
    made.old, made.new = made.push(START), made.push({"orders/db.yaml": TYPO})
    made.blocked = made.sync("orders", made.new, made.old)
    yield made
    made.backend.store.disconnect()


@on_both_databases
def test_decisions_and_overrides_are_listed_searched_and_outlive_their_runs(gate):
    admin, run = Visitor(gate.backend, "platform"), gate.blocked["id"]
    queries = admin.queries("/decisions")
    allowed = gate.sync("reviews", gate.old)["id"]
    admin.post(f"/gate/{allowed}/override", 400, reason="not held up")
    admin.post(f"/gate/{run}/override", 400, reason=" ")
    assert "Let this sync through" in admin.page(f"/gate/{run}")
    made = admin.post(f"/gate/{run}/override", reason="<b>paused</b>", by="someone else")
    admin.post(f"/gate/{run}/override", 400, reason="twice")
    assert gate.post(gate.sync_request("orders", gate.new, gate.old)).json["decision"] == "allow"
    [entry] = rows(gate.backend, AuditEntry)
    assert (entry.actor, entry.action, entry.detail) == (made["by"], "gate.override", "<b>paused</b>")
    assert made["by"].startswith("test-")

    view = admin.get("/decisions")
    assert [view[key] for key in ("allowed", "blocked", "unknown", "overrides")] == [2, 1, 0, 1]
    assert view["decisions"][0]["override"] == made | {"state": "used"}
    assert "retensionDays" in view["decisions"][2]["description"]
    for query, runs in {
        "decision=block": [run],
        "q=REVIEWS": [allowed],
        f"q={gate.new[:9]}": [run, run],
        "q=%25": [],
    }.items():
        assert [decision["run_id"] for decision in admin.get(f"/decisions?{query}")["decisions"]] == runs
    assert [override["run_id"] for override in admin.get("/decisions/overrides?q=paused")["overrides"]] == [run]
    for path in ("/decisions", "/decisions/overrides", f"/gate/{run}"):
        assert "&lt;b&gt;paused" in admin.page(path)
    assert admin.queries("/decisions") == queries

    with gate.backend.store.write() as session:
        session.execute(delete(Run))
    assert [decision["run_id"] for decision in admin.get("/decisions")["decisions"]] == [None] * 3
    assert [override["run_id"] for override in admin.get("/decisions/overrides")["overrides"]] == [None]


def test_a_sync_is_seen_and_overridden_only_by_who_counts_in_all_its_repositories(gate):
    values, sync_request = repository(gate.folder, "values"), gate.sync_request("orders", gate.new)
    sync_request["sources"].append({"repoURL": values.url, "ref": "values"})
    sync_request["revisions"].append(push(values, {"README.md": "values"}))
    run = gate.answer(sync_request)["id"]
    one, both = Visitor(gate.backend, "platform"), Visitor(gate.backend, "platform", "values")
    viewer = Visitor(gate.backend, scopes=["runs:read"])
    one.page(f"/gate/{run}", 404)
    one.post(f"/gate/{run}/override", 404, reason="mine")
    viewer.post(f"/gate/{run}/override", 403, reason="mine")
    assert "Let this sync through" not in viewer.page(f"/gate/{run}")
    both.post(f"/gate/{run}/override", reason="ours")
    seen = [visitor.get("/decisions") for visitor in (one, both)]
    assert [(len(view["decisions"]), view["overrides"]) for view in seen] == [(1, 0), (2, 1)]
    assert one.get("/decisions/overrides")["overrides"] == []
    with gate.backend.store.write() as session:
        session.execute(update(GateDecision).values(span=None))
    assert [visitor.get("/decisions")["paging"]["total"] for visitor in (both, viewer)] == [0, 2]


def test_a_link_opens_the_page_alone_and_looking_is_no_answer(gate):
    run, page = gate.blocked["id"], gate.web.get(gate.blocked["url"]).text
    assert "The sync is blocked" in page and "Let this sync through" not in page
    signature = gate.blocked["url"].partition("?")[2]
    assert gate.web.post(f"/api/v1/gate/{run}/override?{signature}", json={"reason": "x"}).status_code == 401
    assert gate.web.get(f"/api/v1/gate/{run}/summary?{signature}").status_code == 401
    view = Visitor(gate.backend).get(f"/gate/{run}/summary")
    assert [finding["finding"]["rule"] for finding in view["findings"]] == ["admission.unknown-field"]
    assert len(rows(gate.backend, GateDecision)) == len(view["answers"]) == 1


def test_the_route_for_programs_is_audited(gate):
    body = {"application": "orders", "revision": gate.new, "by": "on-call", "reason": "paused"}
    for headers in (gate.headers, gate.token("sre", "gate:override")):
        gate.web.post("/api/v1/gate/overrides", json=body, headers=headers)
    refused, made = rows(gate.backend, AuditEntry)
    assert (refused.actor, refused.refused) == ("job", True)
    assert (made.actor, made.detail, made.refused) == ("sre", "on-call: paused", False)


def test_a_gate_runs_address_among_the_runs_leads_to_its_own_page(gate):
    run, admin, signature = gate.blocked["id"], Visitor(gate.backend), gate.blocked["url"].partition("?")[2]
    assert admin.web.get(f"/runs/{run}", headers=admin.headers).location == f"../gate/{run}"
    assert gate.web.get(f"/runs/{run}?{signature}").location == f"../gate/{run}?{signature}"


@on_both_databases
def test_old_answers_and_overrides_go_but_what_counts_as_deployed_stays(gate):
    admin = Visitor(gate.backend)
    unused = gate.sync("orders", gate.push({}), gate.old)["id"]
    for run, reason in ((gate.blocked["id"], "used"), (unused, "never used")):
        admin.post(f"/gate/{run}/override", reason=reason)
    deployed = gate.sync("orders", gate.new, gate.old)["id"]
    long_ago = now() - timedelta(days=gate.backend.settings.retention.audit_days + 1)
    with gate.backend.store.write() as session:
        for table in (GateDecision, GateOverride):
            session.execute(update(table).values(created_at=long_ago))
    recent = gate.sync("orders", gate.push({}), gate.old)["id"]
    admin.post(f"/gate/{recent}/override", reason="recent")

    retention.tidy_if_due(gate.backend)
    assert {decision.run_id for decision in rows(gate.backend, GateDecision)} == {deployed, recent}
    assert {override.reason for override in rows(gate.backend, GateOverride)} == {"used", "recent"}
    submitted = gate.post(gate.sync_request("orders", gate.old) | {"deployed": None})
    assert submitted.json["deployed_revisions"] == [gate.new]
