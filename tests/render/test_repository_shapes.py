"""Layouts that are common in public repositories."""

import json

import pytest

from tests.render.test_discovery import CRD, errors, flux, queue
from tests.support import require
from tests.support.engine import check_files

OCI = {"kind": "OCIRepository", "name": "flux-system"}
SIZED = {"postBuild": {"substitute": {"SIZE": "0"}}}
TOO_FEW = [("admission.schema", "deploy/apps/shop/q.yaml", "spec.replicas")]


@pytest.fixture(autouse=True)
def _renderers():
    require("kustomize"), require("helm")


def test_an_artifact_may_be_packed_from_a_folder():
    files = {
        "deploy/clusters/a/apps.yaml": flux("apps", "./apps/shop", sourceRef=OCI, **SIZED),
        "deploy/apps/shop/q.yaml": queue(replicas="${SIZE}"),
    }
    result = check_files(CRD | files)
    assert errors(result) == TOO_FEW
    assert [finding.target for finding in result.findings if finding.fails] == ["deploy/clusters/a"]


@pytest.mark.parametrize(
    ("copied", "to"), [("apps/shop/**", "apps/shop/"), ("apps/shop/", "apps/"), ("apps/shop/*.yaml", "")]
)
def test_copy_rules_start_at_the_packed_folder(copied, to):
    artifact = {"name": "shop", "copy": [{"from": f"@all/{copied}", "to": f"@artifact/{to}"}]}
    generator = {
        "apiVersion": "source.extensions.fluxcd.io/v1beta1",
        "kind": "ArtifactGenerator",
        "metadata": {"name": "parts", "namespace": "flux-system"},
        "spec": {"sources": [{"alias": "all", **OCI}], "artifacts": [artifact]},
    }
    source = {"kind": "ExternalArtifact", "name": "shop"}
    files = {
        "deploy/clusters/a/parts.yaml": json.dumps(generator),
        "deploy/clusters/a/apps.yaml": flux("apps", "./apps/shop", sourceRef=source, **SIZED),
        "deploy/apps/shop/q.yaml": queue(replicas="${SIZE}"),
    }
    assert errors(check_files(CRD | files)) == TOO_FEW


@pytest.mark.parametrize(("folder", "rule"), [("roles/web/templates", "coverage.unresolved"), ("web", "yaml.syntax")])
def test_a_template_of_another_tool_only_warns(folder, rule):
    text = (
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  {% for k in keys %}\n  a: b\n  {% endfor %}\n"
    )
    result = check_files(CRD | {f"{folder}/map.yaml": text})
    assert [(finding.rule, finding.fails) for finding in result.findings] == [(rule, rule == "yaml.syntax")]


@pytest.mark.parametrize(("listed", "fails"), [("[ks.yaml]", True), ("[]", False)])
def test_variables_only_warn_below_a_flux_kustomization_that_is_switched_off(listed, fails):
    files = {
        "apps/kustomization.yaml": f"resources: {listed}",
        "apps/ks.yaml": flux("shop", "./shop"),
        "shop/q.yaml": queue(replicas=1, region="${REGION}"),
    }
    result = check_files(CRD | files)
    assert [finding.fails for finding in result.findings if finding.field == "spec.region"] == [fails]
