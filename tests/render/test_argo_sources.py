"""How Argo CD's repo-server chooses a source's tool and its files."""

import pytest

from crdgate.source.downloads import Downloads
from tests.engine.test_gaps import KEEP, URL, application, errors
from tests.render.test_argo import CHART, deploy, names, queue, run, spec_for
from tests.support import require
from tests.support.engine import report_on
from tests.support.servers import OciServer


def failure(rendered):
    (finding,) = rendered.findings
    assert finding.rule == "render.failed"
    return finding


def test_a_kustomization_beats_a_chart_unless_helm_is_asked_for():
    require("helm")
    require("kustomize")
    files = CHART | {"chart/kustomization.yaml": "resources: [q.yaml]", "chart/q.yaml": queue("built")}
    assert names(deploy(files, path="chart")) == ["built"]
    assert names(deploy(files, path="chart", helm={"releaseName": "templated"})) == ["templated"]


def test_any_name_that_ends_in_chart_yaml_makes_a_folder_a_chart():
    files = {"q/HelmChart.yaml": queue("a")}
    assert "Chart.yaml" in failure(deploy(files, path="q")).message
    assert names(deploy(files, path="q", directory={"recurse": True})) == ["a"]


@pytest.mark.parametrize(
    ("value_files", "last"),
    [
        (["env/z.yaml", "env/*.yaml"], "a"),
        (["env/*.yaml", "env/a.yaml"], "a"),
        (["./env/../env/z.yaml", "/chart/env/*.yaml"], "a"),
        (["env/a.yaml", "env/z.yaml", "env/a.yaml"], "z"),
        (["env/*.yaml", "env/a*.yaml"], "z"),
        (["env/**/*.yaml"], "deep"),
        (["**/e*.yaml"], "e"),
    ],
)
def test_a_values_file_counts_once_and_where_it_is_named_outright(value_files, last):
    require("helm")
    files = {f"chart/env/{name}.yaml": f"last: {name}" for name in "az"}
    files |= {"chart/env/nested/more/c.yaml": "last: deep", "chart/e.yaml": "last: e"}
    rendered = deploy(CHART | files, path="chart", helm={"valueFiles": value_files})
    assert rendered.manifests[0].value["spec"] == {"last": last}


def test_a_pattern_that_matches_nothing_fails_unless_it_is_optional():
    require("helm")
    helm = {"valueFiles": ["env/*.yaml"]}
    assert "env/*.yaml" in failure(deploy(CHART, path="chart", helm=helm)).message
    assert names(deploy(CHART, path="chart", helm=helm | {"ignoreMissingValueFiles": True})) == ["app"]


@pytest.mark.parametrize("text", ['{"title": "a dashboard"}', "{}", "[1]", "null", ""])
def test_a_json_file_must_be_a_kubernetes_object(text):
    files = {"q/a.yaml": queue("a"), "q/other.json": text}
    assert failure(deploy(files, path="q")).file == "q/other.json"
    assert names(deploy(files, path="q", directory={"exclude": "*.json"})) == ["a"]


def test_an_empty_list_is_an_object():
    assert names(deploy({"q/a.json": '{"apiVersion": "v1", "kind": "List", "items": []}'}, path="q")) == []


def test_without_the_extension_filter_any_file_is_read():
    files = {"q/a.sealed": queue("a"), "q/README": "Queues."}
    assert names(deploy(files, path="q")) == []
    assert names(deploy(files, path="q", directory={"disableExtensionFilter": True})) == ["a"]


def test_a_source_needs_a_path_or_a_chart():
    assert "`path: .`" in failure(deploy({"a.yaml": queue("a")})).message
    assert run({"sources": [{"repoURL": URL, "ref": "values"}]}, {}) == []


def test_a_chart_that_nothing_deploys_may_yet_be_given_its_applications_path():
    require("helm")
    app = application("app", path="")
    assert errors(KEEP | {"app.json": app}) == [("render.failed", "app.json")]
    assert errors(KEEP | CHART | {"chart/templates/app.yaml": app}) == []


def test_an_empty_plugin_is_a_second_tool():
    assert "plugin and helm" in failure(deploy(CHART, path="chart", plugin={}, helm={"releaseName": "a"})).message


def test_overrides_that_are_not_yaml_fail():
    files = {"q/a.yaml": queue("a"), "q/.argocd-source.yaml": "directory: [1"}
    assert failure(deploy(files, path="q")).file == "q/.argocd-source.yaml"


def test_only_a_plugin_is_told_the_kubernetes_version():
    require("helm")
    spec = spec_for(path="chart", helm={"parameters": [{"name": "a", "value": "v$KUBE_VERSION"}]})
    assert run(spec, CHART)[0].manifests[0].value["spec"] == {"a": "v"}


def test_kube_version_keeps_its_patch_number():
    require("helm")
    files = CHART | {"chart/Chart.yaml": "{apiVersion: v2, name: queue, version: 1.0.0, kubeVersion: '>=1.33.2 <1.34'}"}
    assert names(deploy(files, path="chart", helm={"kubeVersion": "1.33.5"})) == ["app"]


@pytest.mark.parametrize(
    ("options", "fails"), [(None, False), ("", True), ("--load-restrictor LoadRestrictionsNone", False)]
)
def test_kustomize_is_held_to_its_folder_if_argocd_cm_leaves_it_so(options, fails):
    require("kustomize")
    files = KEEP | {
        "app.json": application("q"),
        "q/kustomization.yaml": "resources: [../a.yaml]",
        "a.yaml": queue("a"),
    }
    if options is not None:
        files["cm.json"] = KEEP["keep.json"] | {
            "metadata": {"name": "argocd-cm"},
            "data": {"kustomize.buildOptions": options},
        }
    assert errors(files) == [("render.failed", "q/kustomization.yaml")] * fails


@pytest.mark.parametrize(
    ("text", "fails"),
    [
        ("configs: {cm: {kustomize.buildOptions: --load-restrictor LoadRestrictionsNone}}", False),
        ("literals: [kustomize.buildOptions=--load_restrictor none]", False),
        ("run: kustomize build --load-restrictor LoadRestrictionsNone", True),
    ],
)
def test_another_file_may_lift_the_load_restrictions_of_argocd_cm(text, fails):
    require("kustomize")
    files = KEEP | {"app.json": application("q"), "q/kustomization.yaml": "resources: [../a.yaml]"}
    files["a.yaml"] = queue("a")
    files |= {"cm.json": KEEP["keep.json"] | {"metadata": {"name": "argocd-cm"}}, "argocd/settings.yaml": text}
    assert errors(files) == [("render.failed", "q/kustomization.yaml")] * fails


def test_chart_is_ignored_for_an_oci_url():
    require("helm")

    def outcome(url):
        app = application("app", path="", repoURL=url, chart="queue", targetRevision="1.0.0")
        with Downloads(fetch=True) as downloads:
            report = report_on(KEEP | {"app.json": app}, remotes=(URL,), downloads=downloads)
        found = [manifest.kind for cluster in report.desired.clusters.values() for manifest in cluster.manifests]
        return "Secret" in found, [finding.rule for finding in report.result.findings if finding.fails]

    with OciServer() as registry:
        registry.add_chart(
            "queue", "1.0.0", {"templates/a.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: a}}"}
        )
        assert outcome(f"{registry.oci_url}/queue") == (True, [])
        assert outcome(registry.oci_url.removeprefix("oci://")) == (True, [])
        assert outcome(registry.oci_url) == (False, ["render.failed"])
