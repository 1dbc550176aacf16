from datetime import timedelta

import jsonschema
import pytest
from click.testing import CliRunner
from sqlalchemy import update

from crdgate.backend import presync, repositories
from crdgate.backend.db.gate import GateDecision
from crdgate.backend.db.models import Head, Message, Repository, Run, now
from crdgate.backend.forges import Delivery, Push
from crdgate.backend.runs import retention, verdicts
from crdgate.backend.settings import ForgeSettings, Settings
from crdgate.backend.webhooks import deliveries
from crdgate.cli import token
from crdgate.cli.gate_client import from_cluster
from tests.support.gate import MOVED, NEW_CRD, START, TYPO, World, application, errors
from tests.support.service import SHA, queue_run, rows


def test_a_gate_run_goes_first_is_shared_and_posts_no_status(world):
    queue_run(world.backend, repository="platform")
    first, second = (world.post(world.question("orders", SHA)) for _ in range(2))
    assert (first.status_code, first.json["decision"], first.json["id"]) == (202, "pending", second.json["id"])
    assert verdicts.claim_next(world.backend).id == first.json["id"]
    assert verdicts.claim_next(world.backend).kind == "default"
    assert world.sync("orders", world.push(START))["decision"] == "allow"
    assert [each.sha for each in rows(world.backend, Head)] == [each.subject for each in rows(world.backend, Message)]
    assert len(rows(world.backend, Head)) == 1


def test_a_run_without_a_verdict_is_not_shared(world):
    world.push(START)
    assert world.sync("orders", SHA)["id"] != world.sync("orders", SHA)["id"]


def test_an_override_needs_its_own_scope_covers_one_sync_and_is_recorded(world):
    old, new, newer = world.push(START), world.push({"orders/db.yaml": TYPO}), world.push({})
    assert world.sync("orders", new, old)["decision"] == "block"
    body = {"application": "orders", "revision": new[:8], "by": "on-call", "reason": "<b>urgent</b>"}
    allowed, elsewhere = world.token("sre", "gate:override"), world.token("other", "gate:override", "values")
    tries = [(body, world.headers), (body, elsewhere), (body | {"reason": " "}, allowed), (body, allowed)]
    replies = [world.web.post("/api/v1/gate/overrides", json=each, headers=headers) for each, headers in tries]
    assert [each.status_code for each in replies] == [403, 400, 400, 201]
    answer = world.post(world.question("orders", new, old)).json
    assert (answer["decision"], answer["override"]["by"], answer["override"]["token"]) == ("allow", "on-call", "sre")
    recorded = [(each.decision, each.token, bool(each.override_id)) for each in rows(world.backend, GateDecision)]
    assert recorded == [("block", "job", False), ("allow", "job", True)]
    page = world.web.get(answer["url"]).text
    assert "&lt;b&gt;urgent" in page and "retensionDays" in page
    assert world.web.get(answer["url"] + "0").status_code == 404
    schemas = world.web.get("/api/v1/openapi.json").json["components"]["schemas"]
    jsonschema.validate(answer, schemas["GateAnswer"] | {"additionalProperties": False})
    assert world.sync("orders", newer, old)["decision"] == "block"


def test_a_token_counts_only_in_its_repositories(world):
    question, narrow = world.question("orders", SHA), world.token("narrow", "gate", "values")
    assert world.post(question, narrow).status_code == 403
    assert world.post(question, world.token("reader", "runs:read")).status_code == 403
    assert world.web.get(f"/api/v1/gate/{world.post(question).json['id']}", headers=narrow).status_code == 404


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"revisions": ["main"]}, "a full commit id"),
        ({"revisions": []}, "one for each source"),
        ({"application": "a/b"}, "a Kubernetes name"),
        ({"sources": [7]}, "needs a repoURL"),
        ({"sources": [{"repoURL": "http://127.0.0.1:1/platform"}]}, "not among the `repositories`"),
        ({"revision": SHA}, "fields are"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(world, change, complaint):
    reply = world.post(world.question("orders", SHA) | change)
    assert reply.status_code == 400 and complaint in reply.json["error"]


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://git.example.com/team/app.git", "team/app"),
        ("https://user:word@GIT.example.com/team/app/", "team/app"),
        ("git@git.example.com:team/app.git", "team/app"),
        ("ssh://git@git.example.com:2222/team/app", "team/app"),
        ("https://git.example.com/other/app", None),
        ("https://git.example.com/team/../other/app", None),
        ("https://git.example.com.example.org/team/app", None),
    ],
)
def test_a_url_only_names_a_repository_of_a_forge(url, name):
    forge = ForgeSettings("main", "gitea", "https://git.example.com", repositories=("team/*",))
    assert presync.locate(Settings(forges={"main": forge}), url) == (name and ("main", name))


def test_without_a_history_the_last_sync_that_went_ahead_counts_as_deployed(world):
    old, new = world.push(START), world.push({"operator/crd.yaml": NEW_CRD, "orders/db.yaml": MOVED})
    assert world.answer(world.question("orders", old) | {"deployed": None})["decision"] == "allow"
    for _ in range(2):
        answer = world.answer(world.question("orders", new) | {"deployed": None})
        assert (answer["deployed_revisions"], errors(answer)) == ([old], [("upgrade.ordering", "orders/db.yaml")])


def test_report_mode_lets_a_failure_through(tmp_path):
    world = World(tmp_path, "report")
    answer = world.sync("orders", world.push(START | {"orders/db.yaml": TYPO}))
    assert (answer["decision"], answer["state"]) == ("allow", "failure")


def test_the_job_waits_for_the_sync_result_and_reads_several_sources():
    sources = [{"repoURL": "charts.example.com", "chart": "db"}, {"repoURL": "values", "ref": "values"}]
    result = {"source": {"repoURL": ""}, "sources": sources, "revisions": ["2.0.0", SHA]}
    history = [result | {"revisions": [version, "b" * 40]} for version in ("0.9.0", "1.0.0")]
    states = iter([{"phase": "Running"}, {"phase": "Running", "syncResult": result}])
    question = from_cluster(
        lambda: application("db", "moved-on") | {"status": {"operationState": next(states), "history": history}}
    )
    assert [(each.fields, each.revision) for each in question.sources] == [(sources[0], "2.0.0"), (sources[1], SHA)]
    assert [each.revision for each in question.deployed] == ["1.0.0", "b" * 40]


def test_retention_keeps_what_counts_as_deployed(world):
    def sync(sha, **more):
        return world.answer(world.question("orders", sha) | {"deployed": None} | more)

    commits = [world.push(START), world.push({}), world.push({})]
    elsewhere = sync(commits[0], destination={"name": "staging", "namespace": "shop"})["id"]
    allowed = [sync(each)["id"] for each in commits]
    bad = world.push({"operator/crd.yaml": NEW_CRD, "orders/db.yaml": MOVED})
    assert sync(bad)["decision"] == "block"
    with world.backend.store.write() as session:
        session.execute(update(Run).values(finished_at=now() - timedelta(days=4000)))
    assert retention.remove_old_runs(world.backend) == 2
    assert {each.id for each in rows(world.backend, Run)} == {elsewhere, *allowed[1:]}
    answer = sync(bad)
    assert (answer["decision"], answer["deployed_revisions"]) == ("block", commits[2:])


def test_reading_a_gate_run_takes_a_token_for_all_its_repositories(world):
    question = world.question("orders", SHA) | {"revisions": [SHA, SHA]}
    question["sources"].append({"repoURL": world.repo.url.replace("platform.git", "values.git"), "path": "more"})
    route = f"/api/v1/runs/{world.post(question).json['id']}"
    readers = [world.token(pattern, "runs:read", pattern) for pattern in ("platform", "values", "*")]
    assert [world.web.get(route, headers=each).status_code for each in readers] == [404, 404, 200]


@pytest.mark.parametrize(("kind", "names"), [("gitea", ["Team/App"]), ("git", ["TEAM/APP", "Team/App", "team/app"])])
def test_a_repository_has_one_row_spelt_as_its_forge_does_unless_names_are_paths(world, kind, names):
    forge = ForgeSettings("main", kind, "https://git.example.com", repositories=("team/*",))
    with world.backend.store.write() as session:
        repositories.lock_named(session, forge, "team/app")
    for name, from_forge in (("Team/App", True), ("TEAM/APP", False)):
        delivery = Delivery(name, "push", (Push(name, "refs/heads/main", SHA, "main"),))
        deliveries.accept(world.backend, forge, delivery, from_forge)
    assert sorted(each.name for each in rows(world.backend, Repository)) == names


@pytest.mark.parametrize(("scope", "status"), [("snapshots:write:production", 0), ("gate", 2), ("runs:read", 2)])
def test_a_token_needs_repositories_only_for_a_scope_that_uses_them(tmp_path, scope, status):
    config = tmp_path / "settings.yaml"
    config.write_text(f"data_dir: {tmp_path / 'data'}")
    words = ["create", "new", "--scope", "snapshots:read", "--scope", scope, "--config", str(config)]
    done = CliRunner().invoke(token.command, words)
    assert (done.exit_code, "needs --repository" in done.output) == (status, bool(status))
