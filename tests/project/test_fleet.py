"""The demo's repositories show what demo/README.md says."""

import json

import httpx
import pytest
from sqlalchemy import select

from crdgate.backend.store.models import Run
from demo.fleet import NEXT_RELEASE
from demo.teams import SECRET_VALUE
from tests.support import run_crdgate


def findings(fleet, name, *command):
    done = run_crdgate(*command, "--format", "json", cwd=fleet.repository(name).work)
    return json.loads(done.stdout)["findings"]


@pytest.mark.parametrize(
    ("name", "rules"),
    [
        ("platform/clusters", ""),
        ("search/indexer", ""),
        ("identity/accounts", ""),
        ("payments/ledger", "admission.unknown-field admission.schema"),
        ("data/pipelines", "admission.version-deprecated coverage.no-schema settings.exemption-expired"),
        (
            "shop/orders",
            "admission.version-deprecated policy.shop.tls-required policy.shop.three-brokers policy.shop.dead-letter",
        ),
    ],
)
def test_each_repository_ends_with_the_findings_that_it_is_there_to_show(fleet, name, rules):
    assert {each["rule"] for each in findings(fleet, name, "check")} == set(rules.split())


@pytest.mark.parametrize("name", ["platform/clusters", "shop/orders", "payments/ledger"])
def test_the_next_release_moves_the_tls_of_several_teams(fleet, name):
    found = findings(fleet, name, "upgrade", "--to", NEXT_RELEASE)
    assert ("spec.tls", "spec.listener.tls") in {(each.get("field"), each.get("moved_to")) for each in found}
    assert any(each["rule"] == "upgrade.field-pruned" and not each.get("moved_to") for each in found)


def test_the_shops_pack_passes_its_own_examples(fleet):
    done = run_crdgate("policy", "test", cwd=fleet.repository("shop/orders").work)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_faulty_secret_is_reported_without_its_value(fleet):
    headers = {"Authorization": f"Bearer {fleet.token('reader', 'runs:read')}"}
    with fleet.store.read() as session:
        ids = session.scalars(select(Run.id)).all()
    with httpx.Client(base_url=fleet.url, headers=headers) as api:
        everything = "".join(api.get(f"/api/v1/runs/{each}").raise_for_status().text for each in ids)
    assert "bank-login" in everything
    assert SECRET_VALUE not in everything + fleet.log.read_text()


def test_a_test_can_push_a_repository_of_its_own(fleet):
    repository = fleet.repository("tests/own")
    repository.write("map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n")
    assert repository.push("Add a map").state == "success"
    repository.edit("map.yaml", "name: a", "name: A")
    assert repository.push("Rename it", branch="side").state == "failure"
    assert "name: a" in (repository.work / "map.yaml").read_text()
