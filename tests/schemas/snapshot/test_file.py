"""format-1.json stands for files that users keep: never change it."""

import json

import pytest

from crdgate.admission.builtin.versions import version_problems
from crdgate.core.errors import CouldNotRun
from crdgate.schemas.sources.snapshot import model
from crdgate.schemas.sources.snapshot.model import is_snapshot, read_snapshot
from crdgate.source.objects import Manifest
from tests.support import data_file

PLAIN = data_file("format-1.json").read_bytes()
CONTENT = json.loads(PLAIN)
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {}}
CLUSTER = {"server": "https://east.example.com", "project": "", "labels": {}, "annotations": {}, "later_key": 1}


def changed(**keys):
    return model.pack(CONTENT | keys)


@pytest.mark.parametrize("data", [PLAIN, changed(), changed(later_key=1), changed(argocd_clusters={"east": CLUSTER})])
def test_format_1_opens(data):
    snapshot = read_snapshot(data, "snapshot production")
    assert (str(snapshot.kube_version), snapshot.taken_at.year) == ("1.34", 2026)
    assert [(definition.crd.kind, definition.source) for definition in snapshot.definitions] == [
        ("Queue", "snapshot production")
    ]
    assert snapshot.builtins.find("", "v1", "Namespace").name_rule == "label"
    assert snapshot.builtins.find("apps", "v1", "Deployment") is None
    assert [obj.kind for obj in snapshot.policies] == ["Namespace"]


def test_the_digest_ignores_only_the_time():
    variants = (changed(), changed(taken_at="2027-01-01T00:00:00Z"), changed(policies=[]))
    same, later, other = (read_snapshot(data, "it").digest for data in variants)
    assert same == later != other


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (changed()[:-20], "cut short"),
        (PLAIN[:-20], "damaged"),
        (changed(crdgate_snapshot=2), "Upgrade crdgate"),
        (changed(definitions=[1]), "`apiVersion` is missing"),
        (changed(policies=[SECRET]), "holds a Secret"),
        (changed(kubernetes="new"), "not a Kubernetes version"),
        (changed(taken_at="today"), "damaged"),
        (changed(schemas=CONTENT["schemas"] | {"definitions": {}}), "is missing"),
        (changed(argocd_clusters=[]), "`argocd_clusters` is missing, or is not a mapping"),
        (changed(argocd_clusters={"east": {}}), "`server` is missing"),
        (changed(argocd_clusters={"east": CLUSTER | {"labels": {"tier": 1}}}), "`tier` is missing, or is not text"),
    ],
    ids=range(11),
)
def test_a_bad_snapshot_is_still_recognised_and_is_refused_with_its_cause(data, cause):
    assert is_snapshot(data)
    with pytest.raises(CouldNotRun, match=f"^it .*{cause}"):
        read_snapshot(data, "it")


@pytest.mark.parametrize("data", [b"", b"\x1f\x8bno", b'{"kind": "List"}', b"crdgate_snapshot: 1"])
def test_other_files_are_not_snapshots(data):
    assert not is_snapshot(data)


def test_unpacking_is_limited(monkeypatch):
    monkeypatch.setattr(model, "UNPACKED_BYTES", 100)
    with pytest.raises(CouldNotRun, match="unpacks to more"):
        read_snapshot(changed(), "it")


def test_a_kube_version_newer_than_the_bundle_needs_no_stand_in_and_may_be_laxer():
    fields = {"type": {"type": "string"}, "sessionAffinity": {"type": "string"}}
    schemas = {
        "kinds": {"v1 Service": {"definition": "core.v1.ServiceSpec", "plural": "services", "namespaced": True}},
        "definitions": {"core.v1.ServiceSpec": {"type": "object", "properties": fields}},
        "published": {"core.v1.ServiceSpec": {"required": [], "enums": {"type": ["Novel"]}}},
        "aggregated": [],
    }
    builtins = read_snapshot(changed(kubernetes="v1.99.0-eks-1", schemas=schemas), "it").builtins
    properties = builtins.find("", "v1", "Service").schema.raw["properties"]
    assert builtins.stand_in is None
    assert {"ClusterIP", "Novel"} <= set(properties["type"]["enum"])
    assert "enum" not in properties["sessionAffinity"]


@pytest.mark.parametrize(
    ("name", "severities"),
    [
        ("batch/v1 Job", ["error"]),
        ("networking.k8s.io/v1beta1 LeaseCandidate", ["error"]),
        ("coordination.k8s.io/v1alpha2 LeaseCandidate", []),
        ("apps/v9 Novel", []),
        ("apps/v8 Novel", ["error"]),
    ],
)
def test_the_cluster_alone_says_which_versions_are_served(name, severities):
    entry = CONTENT["schemas"]["kinds"]["v1 ConfigMap"]
    kinds = dict.fromkeys(["coordination.k8s.io/v1alpha2 LeaseCandidate", "apps/v9 Novel"], entry)
    snapshot = read_snapshot(changed(schemas=CONTENT["schemas"] | {"kinds": kinds}), "it")
    manifest = Manifest(dict(zip(("apiVersion", "kind"), name.split(), strict=True)), None)
    assert [
        problem.severity for problem in version_problems(manifest, snapshot.builtins, snapshot.kube_version)
    ] == severities
