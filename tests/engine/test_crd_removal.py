"""A CRD that a target stops deploying is removed there, whatever copy is left."""

import json

import pytest

from crdgate.core.cache import MemoryCache
from tests.support import require
from tests.support.engine import check_files, crd, resource

CRD = crd()


def flux(path):
    spec = {"path": path, "sourceRef": {"kind": "GitRepository", "name": "flux-system"}}
    return {
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"name": path},
        "spec": spec,
    }


def cluster(name, *paths):
    return {f"clusters/{name}/{path}.json": flux(path) for path in paths}


FILES = {
    "operator/crd.yaml": json.dumps(CRD),
    "operator/kustomization.yaml": "resources: [crd.yaml]",
    "apps/queue.yaml": json.dumps(resource(metadata={"name": "orders", "namespace": "shop"})),
}
UNLISTED = {"operator/kustomization.yaml": "configMapGenerator: [{name: a, namespace: shop}]"}
BOTH = cluster("live", "operator", "apps")


def removed_in(files, base, **options):
    require("kustomize")
    result = check_files(files, base=base, **options)
    assert {finding.rule for finding in result.findings if finding.fails} <= {"upgrade.kind-removed"}
    return [finding.target for finding in result.findings if finding.fails]


@pytest.mark.parametrize("head", [BOTH | UNLISTED, cluster("live", "apps")], ids=["unlisted", "app deleted"])
@pytest.mark.parametrize(
    "config", [None, {"paths": ["."]}, {"paths": ["clusters/live"], "crds": [{"path": "operator/crd.yaml"}]}]
)
def test_no_copy_or_old_pin_hides_the_removal(head, config):
    files = FILES | ({".crdgate.yaml": {"targets": {"clusters/live": config}}} if config else {})
    cache = MemoryCache()
    assert removed_in(files | BOTH, files | BOTH, cache=cache) == []
    assert removed_in(files | head, files | BOTH, cache=cache) == ["clusters/live"]


def test_it_is_removed_only_in_the_cluster_that_drops_it():
    staging = FILES | cluster("staging", "operator", "apps")
    assert removed_in(staging | cluster("live", "apps"), staging | BOTH) == ["clusters/live"]


def test_an_overlay_that_nothing_deploys_can_remove_one_too():
    assert removed_in(FILES | UNLISTED, FILES) == [None]


@pytest.mark.parametrize(
    "head",
    [
        cluster("live", "apps", "moved") | {"moved/crd.yaml": json.dumps(CRD)},
        cluster("renamed", "operator", "apps"),
        {"clusters/live/keep.json": {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}},
    ],
    ids=["another app deploys it", "the cluster is renamed", "its objects go too"],
)
def test_these_remove_nothing_that_is_in_use(head):
    assert removed_in(FILES | head, FILES | BOTH) == []


def application(path):
    spec = {
        "destination": {"name": "live", "namespace": "shop"},
        "source": {"repoURL": "https://git.example.com/apps.git", "path": path},
    }
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": path}, "spec": spec}


@pytest.mark.parametrize("root", [None, "root.json", "argo/root.json"])
def test_an_app_that_is_no_longer_listed_deploys_no_crd(root):
    def files(*listed):
        made = FILES | {f"argo/{path}.json": application(path) for path in ("operator", "apps")}
        made["argo/kustomization.yaml"] = json.dumps({"resources": [f"{path}.json" for path in listed]})
        return made | ({root: application("argo")} if root else {})

    assert removed_in(files("apps"), files("operator", "apps")) == ["live"]
    assert removed_in(files("operator", "apps"), files("apps")) == []


@pytest.mark.parametrize("others", [{}, {"staging/kustomization.yaml": "resources: [../operator]"}])
def test_an_overlay_that_drops_the_base_with_its_crd_removes_it_unless_something_new_takes_it(others):
    files = FILES | others | {"apps/kustomization.yaml": "resources: [queue.yaml]"}
    base = files | {"apps/kustomization.yaml": "resources: [queue.yaml, ../operator]"}
    assert removed_in(files, base) == [None]
    assert removed_in(files | {"crds/kustomization.yaml": "resources: [../operator]"}, base) == []
