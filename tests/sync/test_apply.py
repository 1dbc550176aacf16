"""Each app's way of applying: what it refuses, skips and recreates, and what the findings say."""

import json

import pytest

from crdgate.admission.api_server import ApiServer
from crdgate.core.fields import LAST_APPLIED, merged
from crdgate.core.kube_version import KubeVersion
from crdgate.schemas.catalog import Catalog, Definition
from crdgate.schemas.sources.json_schema import synthetic_crd
from crdgate.source.objects import App, FileOrigin, Manifest
from crdgate.sync.apply import apply
from tests.support.engine import GROUP, INTEGER, TEXT, check_files, crd, resource, struct
from tests.sync.test_ownership import URL, application

SPEC = struct(replicas=INTEGER, limits=struct(size=INTEGER), bare={"type": "object"}, tier={**TEXT, "default": "low"})
SPEC["x-kubernetes-validations"] = [{"rule": "!has(self.mode) || self.mode.kind == 'on' || !has(self.mode.rate)"}]
MODE = struct(kind=TEXT, rate={**INTEGER, "default": 1})
SSA, OPTIONS, FLUX_KEY = "ServerSideApply=true", "argocd.argoproj.io/sync-options", "kustomize.toolkit.fluxcd.io/"


def manifest(value):
    return Manifest(value, FileOrigin("a.yaml"))


def app(kind, **spec):
    return App(kind, manifest=manifest({"apiVersion": "example.com/v1", "kind": kind, "spec": spec}))


def argo(*options, **spec):
    return app("Application", syncPolicy={"syncOptions": list(options)}, **spec)


FLUX, HELM = app("Kustomization"), app("HelmRelease")
HELM_3 = app("HelmRelease", install={"serverSideApply": False})
QUEUES = crd(merged(SPEC, {"properties": {"mode": MODE}}))


def problems(by, new, old=None, definition=QUEUES):
    server = ApiServer(Catalog([[Definition(manifest(definition))]]), KubeVersion(34))
    new, old = (value and manifest(value).deployed_by(by) for value in (new, old))
    return apply(server, new, old, old and server.store(old)).problems


def verdict(*arguments):
    return [(problem.rule, problem.severity) for problem in problems(*arguments)]


def queue(annotations=None, **spec):
    return resource(spec, metadata={"name": "orders", "namespace": "shop", "annotations": annotations or {}})


def deployment(annotations=None, label="web", env="", **spec):
    container = {"name": "web", "image": "web:1", "env": [{"name": name[0], "value": name} for name in env.split()]}
    template = {"metadata": {"labels": {"app": label}}, "spec": {"containers": [container]}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web", "namespace": "shop", "annotations": annotations or {}},
        "spec": {"selector": {"matchLabels": {"app": label}}, "template": template, **spec},
    }


REFUSED, IMMUTABLE = [("apply.refused", "error")], [("admission.builtin", "error")]
RECREATE, ROLLING = {"type": "Recreate"}, {"rollingUpdate": {"maxSurge": 1}}


@pytest.mark.parametrize(
    ("new", "old"),
    [
        (deployment(env="A A"), None),
        (queue(limits=None), None),
        (queue(replicas=None), None),
        (queue(limits={}), queue(limits={"size": 1})),
        (deployment(strategy=RECREATE), deployment()),
        (merged(queue(), {"metadata": {"finalizers": ["a.example/b"] * 2}}), None),
    ],
)
def test_only_server_side_apply_refuses(new, old):
    explicit = app("HelmRelease", install={"serverSideApply": True})
    for by in (FLUX, argo(SSA), explicit, app("ResourceSet")):
        assert verdict(by, new, old) == REFUSED
    for by in (argo(), argo(SSA, "Replace=true"), HELM_3, App("overlay")):
        assert verdict(by, new, old) == []


def test_server_side_apply_takes_a_null_with_a_default_and_removes_what_it_owned():
    assert verdict(FLUX, queue(tier=None)) == []
    assert verdict(FLUX, deployment(strategy=RECREATE), deployment(strategy=ROLLING)) == []


def test_a_keyed_list_goes_with_its_last_item():
    listed = crd(struct(["tags"], tier=TEXT, tags={"type": "array", "items": TEXT, "x-kubernetes-list-type": "set"}))
    assert verdict(FLUX, queue(tags=[], tier="a"), queue(tags=["a"], tier="a"), listed) == REFUSED
    assert verdict(FLUX, queue(tags=[]), queue(tags=["a"]), listed) == []  # the emptied spec goes too
    assert verdict(argo(), queue(tags=[]), queue(tags=["a"]), listed) == []
    assert verdict(FLUX, queue(), queue(tags=[]), listed) == []


def test_a_null_clears_a_stored_default_only_where_flux_drops_it():
    pair = deployment(strategy={**RECREATE, "rollingUpdate": None}), deployment(strategy=ROLLING)
    assert (verdict(FLUX, *pair), verdict(argo(SSA), *pair)) == ([], REFUSED)


def test_a_release_of_unknown_age_only_warns_of_an_update():
    assert verdict(HELM, deployment(env="A A")) == REFUSED
    assert verdict(HELM, deployment(env="A A"), deployment()) == [("apply.refused", "warning")]
    assert verdict(HELM, deployment(label="api"), deployment()) == IMMUTABLE


@pytest.mark.parametrize(
    ("by", "obj", "fails"),
    [
        (FLUX, queue(colour=1), True),
        (FLUX, queue(bare={"colour": 1}), False),
        (FLUX, deployment(colour=1), False),
        (HELM, deployment(colour=1), True),
        (HELM_3, deployment(colour=1), False),
        (argo(), queue(colour=1), False),
        (argo(), queue({OPTIONS: SSA}, colour=1), True),
        (argo(SSA), queue({OPTIONS: "ServerSideApply=false"}, colour=1), False),
    ],
)
def test_an_unknown_field_is_said_to_fail_or_to_be_dropped(by, obj, fails):
    [problem] = problems(by, obj)
    assert problem.rule == "admission.unknown-field"
    assert ("would fail" in problem.message, "silently drop" in problem.message) == (fails, not fails)


def test_turning_on_server_side_apply_makes_an_old_unknown_field_new():
    base = {"crd.yaml": QUEUES, "app.yaml": application("a"), "a/queue.yaml": queue(colour=1)}
    strict = base | {"app.yaml": merged(application("a"), {"spec": {"syncPolicy": {"syncOptions": [SSA]}}})}
    for files, earlier, new in ((strict, base, True), (base, strict, False), (strict, strict, False)):
        findings = check_files(files, base=earlier, remotes=(URL,)).findings
        assert [finding.new for finding in findings if finding.rule == "admission.unknown-field"] == [new]


def test_client_side_apply_refuses_a_large_object():
    large = queue(tier="<" * 45_000)
    assert verdict(argo(), large) == REFUSED
    assert verdict(argo(), queue(tier="x" * 260_000)) == verdict(argo(SSA), large) == verdict(HELM_3, large) == []


def test_a_client_side_patch_fails_on_repeats_that_lie_apart():
    old = deployment(env="A1 B1 A2")
    assert (
        verdict(argo(), deployment(env="A3 B2 A4"), old) == verdict(HELM_3, deployment(env="A3 B2 A4"), old) == REFUSED
    )
    assert verdict(argo(), deployment(env="A1 B2 A2"), old) == []


def test_only_a_hook_may_leave_its_name_to_be_generated():
    def generated(**annotations):
        return resource(metadata={"generateName": "orders-", "namespace": "shop", "annotations": annotations})

    assert verdict(argo(), generated()) == REFUSED
    assert verdict(argo(), generated(**{"argocd.argoproj.io/hook": "PreSync"})) == []


def test_an_object_needs_a_namespace_where_the_kind_is_known_to():
    assert verdict(FLUX, resource()) == verdict(argo(), resource()) == REFUSED
    assert verdict(HELM, resource()) == verdict(FLUX, resource(), None, crd(scope="Cluster")) == []
    assert verdict(FLUX, resource(), None, synthetic_crd(GROUP, "Queue", {"v1": struct(spec=struct())})) == []


@pytest.mark.parametrize(
    ("by", "annotations", "expected"),
    [
        (FLUX, {}, IMMUTABLE),
        (FLUX, {FLUX_KEY + "force": "Enabled"}, []),
        (FLUX, {FLUX_KEY + "ssa": "IfNotPresent"}, []),
        (FLUX, {FLUX_KEY + "ssa": "Merge"}, IMMUTABLE),
        (FLUX, {FLUX_KEY + "reconcile": "disabled"}, []),
        (FLUX, {"helm.sh/hook": "pre-upgrade"}, IMMUTABLE),
        (app("Kustomization", force=True), {}, []),
        (app("ResourceSet"), {"fluxcd.controlplane.io/force": "enabled"}, []),
        (HELM, {FLUX_KEY + "force": "enabled"}, IMMUTABLE),
        (HELM, {"helm.sh/hook": "pre-upgrade"}, []),
        (app("HelmRelease", upgrade={"force": True, "serverSideApply": "disabled"}), {}, IMMUTABLE),
        (argo("Force=true", "Replace=true"), {}, IMMUTABLE),
        (argo(), {OPTIONS: "Force=true"}, []),
        (argo(SSA), {OPTIONS: "Force=true"}, IMMUTABLE + REFUSED),
        (argo(SSA), {OPTIONS: "Force=true,Replace=true"}, []),
    ],
)
def test_what_clears_an_immutable_change(by, annotations, expected):
    assert verdict(by, deployment(annotations, "api"), deployment()) == expected


@pytest.mark.parametrize("by", [FLUX, HELM, argo(), argo(SSA), app("ResourceSet")])
def test_the_help_names_only_annotations_that_work_for_the_app(by):
    [problem] = problems(by, deployment(label="api"), deployment())
    named = [dict([part.split(": ")]) for part in problem.help.split("`")[1::2]]
    assert len(named) == (by is not HELM)
    assert all(verdict(by, deployment(annotations, "api"), deployment()) == [] for annotations in named)


@pytest.mark.parametrize(
    ("by", "annotations"),
    [
        (argo(), {"argocd.argoproj.io/hook": "Skip"}),
        (argo(), {"helm.sh/hook": "test"}),
        (FLUX, {FLUX_KEY + "ssa": "Ignore"}),
    ],
)
def test_what_is_never_applied_only_warns(by, annotations):
    assert verdict(by, queue(annotations, replicas="two")) == [("admission.schema", "warning")]


def test_an_incomplete_object_may_be_a_patch_but_its_types_count():
    by, patch = argo(SSA, "Validate=false"), deployment() | {"spec": {"replicas": 3}}
    assert {severity for _, severity in verdict(by, patch)} == {"warning"}
    assert ("admission.builtin", "error") in verdict(argo(SSA), patch)
    assert verdict(by, deployment(replicas=-1)) == IMMUTABLE
    assert verdict(by, patch | {"spec": {"replicas": "3"}}) == [("admission.schema", "error")]


@pytest.mark.parametrize(
    "ignored", [{"jsonPointers": ["/spec/selector"]}, {"jqPathExpressions": ['.spec.selector.matchLabels["app"]']}]
)
def test_an_ignored_difference_is_no_change_if_the_sync_respects_it(ignored):
    pair, rules = (deployment(label="api"), deployment()), [{"group": "apps", "kind": "Deployment", **ignored}]
    assert verdict(argo("RespectIgnoreDifferences=true", ignoreDifferences=rules), *pair) == []
    assert verdict(argo(ignoreDifferences=rules), *pair) == IMMUTABLE


def test_a_custom_resource_keeps_a_default_that_its_crd_no_longer_gives():
    old = queue(mode={"kind": "on"})
    new = manifest(queue(mode={"kind": "off"}))
    later = crd(merged(SPEC, {"properties": {"mode": struct(kind=TEXT, rate=INTEGER)}}))
    before, after = (ApiServer(Catalog([[Definition(manifest(one))]]), KubeVersion(34)) for one in (QUEUES, later))
    for by, expected in ((FLUX, ["apply.refused"]), (argo(), ["apply.refused"]), (argo("Replace=true"), [])):
        found = apply(after, new.deployed_by(by), manifest(old), before.store(manifest(old))).problems
        assert [problem.rule for problem in found] == expected


def test_a_live_object_loses_only_what_the_last_apply_set():
    def job(**labels):
        pod = {"restartPolicy": "Never", "containers": [{"name": "run", "image": "run:1"}]}
        spec = {"template": {"metadata": {"labels": labels}, "spec": pod}}
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "run", "namespace": "shop"}, "spec": spec}

    fields = {"f:spec": {"f:template": {"f:metadata": {"f:labels": {"f:a": {}, "f:b": {}}}}}}
    records = [
        {"annotations": {LAST_APPLIED: json.dumps(job(a="1", b="2"))}},
        {"managedFields": [{"manager": "kustomize-controller", "operation": "Apply", "fieldsV1": fields}]},
    ]
    live = merged(job(a="1", b="2", added="3"), {"metadata": {"uid": "1"}})
    assert verdict(FLUX, job(a="1"), live) == []
    for record in records:
        assert verdict(FLUX, job(a="1", b="2"), merged(live, {"metadata": record})) == []
        assert verdict(FLUX, job(a="1"), merged(live, {"metadata": record})) == IMMUTABLE


def test_server_side_apply_refuses_a_list_item_with_no_key():
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": queue()["metadata"], "secrets": [{}]}
    assert (verdict(argo(SSA), account), verdict(argo(), account)) == ([("apply.refused", "error")], [])
    nameless = deployment()
    del nameless["spec"]["template"]["spec"]["containers"][0]["name"]
    assert len(verdict(argo(SSA), nameless)) == 1


def test_a_client_side_patch_deletes_a_nullable_field_that_is_set_to_null():
    note = {**TEXT, "nullable": True, "enum": ["a"]}
    assert verdict(argo(), queue(note=None), queue(note="a"), crd(struct(note=note))) == []
    assert verdict(argo(), queue(note=None), None, crd(struct(note=note))) == [("admission.schema", "error")]
