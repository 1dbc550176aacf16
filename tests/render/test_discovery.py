"""Whole repositories, through the real kustomize and helm."""

import json

import pytest

from crdgate.core.errors import CouldNotRun
from crdgate.source.inputs import Input
from tests.support import require
from tests.support.engine import INTEGER, TEXT, check_files, crd, found, resource, struct, tree

SPEC = struct(["replicas"], replicas={**INTEGER, "minimum": 1}, region={**TEXT, "pattern": "^[a-z]+$"})
CRD = {"crds/queue.json": crd(SPEC)}


@pytest.fixture(autouse=True)
def _renderers():
    require("kustomize"), require("helm")


def queue(**spec):
    return json.dumps(resource(spec, metadata={"name": "orders", "namespace": "shop"}), indent=1)


def flux(name, path, **spec):
    spec = {
        "interval": "1h",
        "prune": True,
        "path": path,
        "sourceRef": {"kind": "GitRepository", "name": "flux-system"},
        **spec,
    }
    head = {"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization"}
    return json.dumps({**head, "metadata": {"name": name, "namespace": "flux-system"}, "spec": spec})


def errors(result):
    return [(finding.rule, finding.file, finding.field) for finding in result.findings if finding.fails]


OVERLAYS = {
    "base/kustomization.yaml": "resources: [q.yaml]",
    "base/q.yaml": queue(region="west"),
    **{
        f"{env}/kustomization.yaml": f"{{namePrefix: {env}-, resources: [../base], patches: [{{path: p.yaml}}]}}"
        for env in "ab"
    },
    **{f"{env}/p.yaml": queue(replicas=1) for env in "ab"},
}


def test_bases_and_patches_are_not_checked_alone():
    result = check_files(CRD | OVERLAYS)
    assert (found(result), result.checked) == ([], 3)


def test_a_fault_in_a_base_is_shown_once_with_each_overlay():
    (finding,) = check_files(CRD | OVERLAYS | {"base/q.yaml": queue(region="West")}).findings
    assert finding.file == "base/q.yaml"
    assert [(each.entry, each.name) for each in finding.applies_to] == [("a", "a-orders"), ("b", "b-orders")]


def test_a_patch_named_alone_is_checked_through_its_kustomization():
    files = OVERLAYS | {"a/p.yaml": queue(region="east"), "base/q.yaml": queue(replicas=0)}
    result = check_files([Input(tree(files), ("a/p.yaml",))], crds=[Input(tree(CRD))])
    assert errors(result) == [("admission.schema", "base/q.yaml", "spec.replicas")]


def test_an_unused_patch_fails_for_what_it_has_and_not_for_what_it_lacks():
    result = check_files(CRD | OVERLAYS | {"a/unused.yaml": queue(regoin="west")})
    assert errors(result) == [("admission.unknown-field", "a/unused.yaml", "spec.regoin")]


def test_kustomizations_in_a_cycle_are_reported():
    files = {"a/kustomization.yaml": "resources: [../b]", "b/kustomization.yaml": "resources: [../a]"}
    assert [rule for rule, _, _ in errors(check_files(CRD | files))] == ["render.failed"]


def test_each_flux_root_is_a_target_and_may_deploy_itself():
    files = {"apps/q.yaml": queue(replicas="${SIZE}")}
    for cluster, size in (("dev", "1"), ("prod", "0")):
        files[f"clusters/{cluster}/flux-system/kustomization.yaml"] = "resources: [sync.yaml]"
        files[f"clusters/{cluster}/flux-system/sync.yaml"] = flux("flux-system", f"./clusters/{cluster}")
        files[f"clusters/{cluster}/apps.yaml"] = flux("apps", "./apps", postBuild={"substitute": {"SIZE": size}})
    result = check_files(CRD | files)
    assert [(finding.target, finding.field) for finding in result.findings if finding.fails] == [
        ("clusters/prod", "spec.replicas")
    ]
    assert {(each.target, each.count) for each in result.skipped} == {("clusters/dev", 2), ("clusters/prod", 2)}


def test_variables_are_found_in_what_a_later_entry_point_deploys():
    def variables(region):
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "vars"}, "data": {"REGION": region}}

    files = {
        "cluster/a.yaml": flux("apps", "./apps", postBuild={"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]}),
        "cluster/b.yaml": flux("vars", "./vars", targetNamespace="flux-system"),
        "apps/q.yaml": queue(replicas=1, region="${REGION}"),
        "vars/vars.yaml": variables("West"),
        "elsewhere/vars.yaml": variables("east"),
    }
    assert errors(check_files(CRD | files)) == [("admission.schema", "apps/q.yaml", "spec.region")]


def test_a_variable_that_nothing_here_fills_in_only_warns():
    result = check_files(CRD | {"q.yaml": queue(replicas="${SIZE}")})
    assert [(finding.field, finding.severity) for finding in result.findings] == [("spec.replicas", "warning")]


def test_the_settings_of_tools_are_listed_and_not_checked():
    result = check_files(CRD | {"kind.yaml": "{apiVersion: kind.x-k8s.io/v1alpha4, kind: Cluster}"})
    assert (found(result), [skip.file for skip in result.skipped]) == ([], ["kind.yaml"])


def test_crds_that_a_target_deploys_outrank_its_sources():
    files = {
        ".crdgate.yaml": "targets: {prod: {paths: [prod], crds: [{path: vendor}]}}",
        "vendor/crd.json": crd(struct(old=TEXT)),
        "prod/q.yaml": queue(old="a"),
    }
    assert errors(check_files(files)) == []
    deployed = files | {"prod/crd.json": crd(struct(new=TEXT))}
    assert errors(check_files(deployed)) == [("admission.unknown-field", "prod/q.yaml", "spec.old")]


def test_each_target_has_its_own_kubernetes_version():
    job = "{apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: a}}"
    settings = 'targets: {old: {paths: [old], kubernetes: "1.20"}, new: {paths: [new], kubernetes: "1.30"}}'
    result = check_files({".crdgate.yaml": settings, "old/a.yaml": job, "new/a.yaml": job})
    assert [finding.target for finding in result.findings if finding.fails] == ["new"]


def test_a_snapshot_that_is_not_there_ends_the_run():
    with pytest.raises(CouldNotRun, match="no snapshot prod"):
        check_files({".crdgate.yaml": "targets: {prod: {paths: [.], crds: [{snapshot: prod}]}}"})
