"""What is still checked when a remote base or chart is not fetched."""

import json

import pytest

from tests.render.test_discovery import CRD, errors, queue
from tests.support import require
from tests.support.engine import check_files
from tests.support.kustomize import QUEUE, built


@pytest.fixture(autouse=True)
def _renderers():
    require("kustomize"), require("helm")


def umbrella(template):
    dependency = {"name": "db", "version": "1.0.0", "repository": "http://127.0.0.1:1"}
    about = {"apiVersion": "v2", "name": "shop", "version": "1.0.0", "dependencies": [dependency]}
    files = {"Chart.yaml": json.dumps(about), "values.yaml": "db: {size: 0}", "templates/q.yaml": template}
    return check_files(CRD | {f"shop/{name}": text for name, text in files.items()})


def test_an_umbrella_charts_own_templates_are_checked():
    result = umbrella(queue(replicas=0))
    assert errors(result) == [("admission.schema", "shop/templates/q.yaml", "spec.replicas")]
    assert "coverage.unresolved" in [finding.rule for finding in result.findings]


def test_they_only_warn_if_they_read_the_missing_charts_values():
    result = umbrella(queue(replicas=0).replace(": 0", ": {{ .Values.db.size }}"))
    assert sorted((finding.rule, finding.fails) for finding in result.findings) == [
        ("admission.schema", False),
        ("coverage.unresolved", False),
    ]


def test_a_chart_that_needs_the_missing_one_does_not_fail():
    result = umbrella('{{ include "db.all" . }}')
    assert [(finding.rule, finding.fails) for finding in result.findings] == [("coverage.unresolved", False)]


@pytest.mark.parametrize(("remote", "is_checked"), [(", 'http://127.0.0.1:1/all.yaml'", True), ("", False)])
def test_patches_for_a_base_that_was_not_fetched_do_not_hide_the_rest(remote, is_checked):
    files = {
        "app/kustomization.yaml": "resources: [../base]",
        "base/kustomization.yaml": f"{{resources: [q.yaml{remote}], patches: [{{path: a.yaml}}, {{path: b.yaml}}]}}",
        "base/q.yaml": QUEUE,
        "base/a.yaml": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: far}, spec: {replicas: 2}}",
        "base/b.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a.b, namespace: far}, data: {a: b}}",
    }
    rendered = built(files)
    assert [manifest.name for manifest in rendered.manifests] == ["orders"] * is_checked
    assert [finding.rule for finding in rendered.findings] == ["coverage.unresolved" if is_checked else "render.failed"]


def test_a_build_without_load_restrictions_does_not_answer_for_one_with_them(monkeypatch):
    from crdgate.render.kustomize import builder

    commands, real = [], builder.run_renderer
    monkeypatch.setattr(builder, "run_renderer", lambda *given: commands.append(given[1]) or real(*given))
    kept = {}
    monkeypatch.setattr(builder, "read_cached", lambda _, key: kept.get(key))
    monkeypatch.setattr(builder, "write_cached", lambda _, key, output: kept.update({key: output}))
    for restricted in (False, True, True):
        built({"app/kustomization.yaml": "resources: [q.yaml]", "app/q.yaml": QUEUE}, load_restrictions=restricted)
    assert [len(command) for command in commands] == [3, 2]
