"""A chart sees the CRDs and the version of its cluster."""

import json

import pytest

from crdgate.render.capabilities import Capabilities
from crdgate.source.inputs import Input
from crdgate.source.objects import FileOrigin, Manifest
from tests.render.test_argo_plugins import defined, plugin, shell
from tests.render.test_discovery import CRD, errors, flux
from tests.render.test_entry_points import argo
from tests.support import require
from tests.support.engine import check_files, crd, report_on, tree

MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: seen}\ndata: {seen: '{{ ASKS }}'}\n"
HAS = '.Capabilities.APIVersions.Has "shop.example.com/v1/Queue"'


@pytest.fixture(autouse=True)
def _renderers():
    require("kustomize"), require("helm")


def chart(asks=HAS, folder="web", more=""):
    about = f"apiVersion: v2\nname: web\nversion: 1.0.0\n{more}"
    return {f"{folder}/Chart.yaml": about, f"{folder}/templates/map.yaml": MAP.replace("ASKS", asks)}


def seen(files, **options):
    clusters = report_on(files, **options).desired.clusters
    maps = ((name, found) for name, cluster in clusters.items() for found in cluster.objects if found.name == "seen")
    return {name: found.value["data"]["seen"] for name, found in maps}


def release(name):
    source = {"kind": "GitRepository", "name": "flux-system"}
    spec = {"chart": {"spec": {"chart": name, "sourceRef": source}}}
    return {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": name}, "spec": spec}


@pytest.mark.parametrize(
    "files",
    [
        chart(),
        chart() | {"app.yaml": argo("web", "web")},
        chart(folder="charts/web")
        | {"kustomization.yaml": "helmCharts: [{name: web}]", "charts/web/values.yaml": "{}"},
    ],
)
def test_a_chart_sees_the_crds_of_the_repository(files):
    assert list(seen(files).values()) == ["false"]
    assert list(seen(files | CRD).values()) == ["true"]
    assert list(seen(files, crds=[Input(tree(CRD))]).values()) == ["true"]
    assert list(seen(files | {"crds/queue.json": crd(served=False)}).values()) == ["false"]


def test_a_crd_that_another_chart_brings_is_seen_in_its_cluster_only():
    files = chart() | {
        "operator/Chart.yaml": "{apiVersion: v2, name: operator, version: 1.0.0}",
        "operator/templates/crd.yaml": json.dumps(crd(), indent=1),
        "clusters/a/apps.yaml": flux("apps", "./apps") + "\n---\n" + flux("infra", "./infra"),
        "clusters/b/apps.yaml": flux("apps", "./apps"),
        "apps/web.yaml": release("web"),
        "infra/operator.yaml": release("operator"),
    }
    assert seen(files) == {"clusters/a": "true", "clusters/b": "false"}


def test_a_crd_that_a_chart_holds_only_while_it_is_missing_is_kept():
    guarded = f"{{{{ if not ({HAS}) }}}}\n{json.dumps(crd(), indent=1)}\n{{{{ end }}}}"
    files = chart() | {"web/templates/crd.yaml": guarded, "app.yaml": argo("web", "web")}
    (cluster,) = (cluster for name, cluster in report_on(files).desired.clusters.items() if name)
    assert [definition.kind for definition in cluster.deployed] == ["Queue"]


def test_each_target_has_the_crds_that_it_names():
    settings = "targets: {a: {paths: [a], crds: [{path: crds}]}, b: {paths: [b]}}"
    assert seen(chart(folder="a") | chart(folder="b") | CRD | {".crdgate.yaml": settings}) == {
        "a": "true",
        "b": "false",
    }


def test_a_group_may_be_named_in_the_values():
    files = chart('.Capabilities.APIVersions.Has (printf "%s/v1" .Values.group)') | CRD
    assert seen(files | {"web/values.yaml": "group: shop.example.com"}) == {None: "true"}


def test_a_crd_that_the_chart_does_not_name_leaves_its_arguments_alone():
    known = Capabilities().with_crds(lambda: [Manifest(crd(), FileOrigin("crd.yaml"))])
    assert known.api_versions(34, [b"APIVersions other.example.com"]) == Capabilities().api_versions(34, [])


def test_nothing_is_assumed_of_a_cluster_whose_crds_are_all_known():
    assert "monitoring.coreos.com/v1" in Capabilities().api_versions(34, [])
    assert "monitoring.coreos.com/v1" not in Capabilities(is_complete=True).api_versions(34, [])


@pytest.mark.parametrize(("stated", "version"), [("v1.33.5-eks-1a2b", "v1.33.5"), ("1.33", "v1.33.0")])
def test_the_version_keeps_its_patch_number(stated, version):
    settings = {".crdgate.yaml": f"targets: {{a: {{kubernetes: '{stated}'}}}}"}
    assert seen(chart(".Capabilities.KubeVersion.Version") | settings) == {"a": version}


@pytest.mark.parametrize(("stated", "fails"), [("1.33.5", False), ("1.33", False), ("1.33.0", True), ("1.32", True)])
def test_a_range_refuses_only_a_version_that_is_known_to_be_outside(stated, fails):
    files = chart(more="kubeVersion: '>=1.33.2-0'") | {".crdgate.yaml": f"targets: {{a: {{kubernetes: '{stated}'}}}}"}
    assert [rule for rule, *_ in errors(check_files(files))] == ["render.failed"] * fails


def test_the_helm_namespace_of_an_application_moves_no_object():
    application = json.loads(argo("web", "web"))
    application["spec"]["source"]["helm"] = {"namespace": "release"}
    application["spec"]["destination"]["namespace"] = "shop"
    (found,) = report_on(chart(".Release.Namespace") | {"app.yaml": application}).desired.clusters["web"].manifests
    assert (found.namespace, found.value["data"]["seen"]) == ("shop", "release")


@pytest.mark.parametrize(
    ("source", "script", "has"),
    [
        ({"plugin": {"name": "own"}}, "kustomize build --enable-helm", "false"),
        ({"plugin": {"name": "own"}}, "kustomize build --enable-helm --helm-api-versions $KUBE_API_VERSIONS", "true"),
        ({"plugin": {"name": "own"}}, "helm template charts/web", "false"),
        ({"plugin": {"name": "own"}}, "helm template charts/web -a a/v1,shop.example.com/v1/Queue", "true"),
        ({"kustomize": {"apiVersions": ["a/v1"]}}, "", "false"),
        ({}, "", "true"),
    ],
)
def test_argo_cd_may_tell_a_chart_of_other_apis_than_the_clusters(source, script, has):
    application = json.loads(argo("web", "web"))
    application["spec"]["source"] |= source
    files = {"web/kustomization.yaml": "helmCharts: [{name: web}]", "web/charts/web/values.yaml": "{}"}
    files |= chart(folder="web/charts/web") | defined(plugin(generate=shell(script))) | {"app.yaml": application}
    assert seen(CRD | files)["web"] == has
