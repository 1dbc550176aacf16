"""Each case is put to crdgate and to a real API server: both must give the outcome that the table states."""

import pytest

from crdgate.admission.custom import admit_custom
from crdgate.core.findings import format_path
from crdgate.core.kube_version import KubeVersion
from crdgate.schemas.crd import load_crd
from tests.support.apiserver import refused as server_refused
from tests.support.engine import INTEGER, TEXT, crd, resource, struct
from tests.support.programs import wait_for

OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
POD = {"apiVersion": "v1", "kind": "Pod"}
PORT = struct(["port"], port=INTEGER, protocol={**TEXT, "default": "TCP"})
SPEC = struct(
    text=TEXT,
    count={**INTEGER, "minimum": 1, "maximum": 9, "exclusiveMaximum": True},
    small={**INTEGER, "format": "int32"},
    ratio={"type": "number", "minimum": 0.5},
    step={"type": "number", "multipleOf": 0.1},
    short={**TEXT, "minLength": 2, "maxLength": 3},
    word={**TEXT, "pattern": "^[[:alpha:]]+$"},
    at={**TEXT, "format": "date-time"},
    mode={**TEXT, "enum": ["fast"], "nullable": True},
    either={"x-kubernetes-int-or-string": True},
    maybe={**TEXT, "nullable": True},
    needs=struct(["a", "b"], a=TEXT, b={**TEXT, "default": "x"}),
    texts={"type": "array", "items": TEXT, "maxItems": 2},
    map={"type": "object", "additionalProperties": struct(a=TEXT)},
    loose={"type": "object", "additionalProperties": True},
    open={**OPEN, "properties": {"known": struct(a=INTEGER)}},
    embedded={**OPEN, "x-kubernetes-embedded-resource": True},
    set={"type": "array", "items": TEXT, "x-kubernetes-list-type": "set"},
    ports={
        "type": "array",
        "items": PORT,
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["port", "protocol"],
    },
    choice={**struct(a=TEXT, b=TEXT), "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
    never={**struct(a=TEXT), "not": {"required": ["a"]}},
    template=struct(
        pod={
            **OPEN,
            "x-kubernetes-embedded-resource": True,
            "default": {**POD, "metadata": {"name": "a", "labels": {}}},
        }
    ),
    replicas=INTEGER,
)
CRD = crd(
    root=struct(spec=SPEC, status=struct(phase={**TEXT, "enum": ["Ready"]})),
    subresources={"status": {}, "scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.n"}},
)


def named(**metadata):
    return resource(metadata={"name": "a", **metadata})


# The object, the fields refused, and the fields dropped.
CASES = [
    (resource({"text": "a", "count": 8, "short": "äöü", "either": "5%", "maybe": None}), [], []),
    (resource({"text": 1}), ["spec.text"], []),
    (resource({"text": None, "unknown": None}), [], ["spec.unknown"]),
    (resource({"count": 9}), ["spec.count"], []),
    (resource({"count": True}), ["spec.count"], []),
    (resource({"count": 1.5}), ["spec.count"], []),
    (resource({"small": 2**31}), [], []),
    (resource({"ratio": 0}), [], []),
    (resource({"ratio": 0.25}), ["spec.ratio"], []),
    (resource({"step": 0.3}), [], []),
    (resource({"step": 1}), ["spec.step"], []),
    (resource({"word": "ab\n"}), ["spec.word"], []),
    (resource({"at": "2026-02-30T00:00:00Z"}), ["spec.at"], []),
    (resource({"mode": None}), ["spec.mode"], []),
    (resource({"either": True}), ["spec.either"], []),
    (resource({"needs": {"a": None, "b": None}}), ["spec.needs.a"], []),
    (resource({"texts": ["a", None]}), ["spec.texts[1]"], []),
    (resource({"texts": ["a", "b", "c"]}), ["spec.texts"], []),
    (resource({"map": {"x": {"b": 1}, "y": None}}), [], ["spec.map.x.b"]),
    (resource({"loose": {"x": 1, "y": {"z": 1}}}), [], ["spec.loose.y.z"]),
    (resource({"open": {"free": {"a": 1}, "known": {"b": 1}}}), [], ["spec.open.known.b"]),
    (resource({"embedded": {"apiVersion": "v1"}}), ["spec.embedded.kind"], []),
    (resource({"embedded": {**POD, "metadata": {"name": "Any:Name", "x": 1}}}), [], ["spec.embedded.metadata.x"]),
    (resource({"embedded": {**POD, "metadata": {"name": "a/b"}}}), ["spec.embedded.metadata.name"], []),
    (resource({"set": ["a", "b", "a"]}), ["spec.set[2]"], []),
    (resource({"set": ["a", "a", "a"]}), ["spec.set[1]"], []),
    (resource({"ports": [{"port": 1}, {"port": 1, "protocol": "TCP"}]}), ["spec.ports[1]"], []),
    (resource({"ports": [{"port": 1}, {"port": 1, "protocol": "UDP"}]}), [], []),
    (resource({"template": {}}), [], []),
    (resource({"choice": {}}), ["spec.choice"], []),
    (resource({"choice": {"a": "", "b": ""}}), ["spec.choice"], []),
    (resource({"never": {"a": ""}}), ["spec.never"], []),
    (resource({"replicas": -1}), ["spec.replicas"], []),
    (resource(status={"phase": "Wrong", "other": 1}), [], ["status.other"]),
    (resource(name="Orders"), ["metadata.name"], []),
    (resource(metadata={}), ["metadata.name"], []),
    (resource(metadata={"generateName": "orders-"}), [], []),
    (named(lables={"a": "b"}), [], ["metadata.lables"]),
    (named(labels={"a": None}, annotations={"Example.com/A": "any text"}, creationTimestamp=None), [], []),
    (named(labels={"Example.com/a": "b"}), ["metadata.labels.Example.com/a"], []),
    (named(labels={"a": "b c"}), ["metadata.labels.a"], []),
    (named(labels={"a": 1}), ["metadata.labels.a"], []),
    (named(annotations={"a": "x" * 2**18}), ["metadata.annotations"], []),
    (named(finalizers=["a b"]), ["metadata.finalizers[0]"], []),
    (named(ownerReferences=[{**POD, "name": "p"}]), ["metadata.ownerReferences[0].uid"], []),
]


def admit(manifest):
    loaded = load_crd(CRD)
    return admit_custom(manifest, loaded, loaded.versions["v1"], KubeVersion())


@pytest.mark.parametrize(("manifest", "refused", "dropped"), CASES)
def test_an_object_is_refused_and_pruned_at_the_right_fields(manifest, refused, dropped):
    outcome = admit(manifest)
    assert [format_path(refusal.path) for refusal in outcome.refusals] == refused
    assert [format_path(field.path) for field in outcome.dropped] == dropped


def test_the_real_server_agrees_with_the_table_and_stores_the_same_spec(apiserver):
    apiserver.install_crd(CRD)
    for manifest, refused, dropped in CASES:
        reply = apiserver.dry_run(manifest)
        assert server_refused(reply) == bool(refused), (manifest, reply.text)
        if reply.is_success:
            warned = [
                warning.split('\\"')[1] for warning in reply.headers.get_list("warning") if "unknown field" in warning
            ]
            assert warned == dropped
            assert reply.json()["spec"] == admit(manifest).stored["spec"]


def test_admission_leaves_the_manifest_as_it_was():
    manifest = resource({"ports": [{"port": 1}], "unknown": 1, "open": {"known": {"b": 1}}}, status={})
    before = repr(manifest)
    admit(manifest)
    assert repr(manifest) == before


def test_an_unchanged_field_does_not_ratchet_inside_a_combinator(apiserver):
    loose = struct(a=INTEGER, b=INTEGER)
    tight = crd({**loose, "allOf": [{"properties": {"a": {"maximum": 1}}}]}, kind="Branch")
    apiserver.install_crd(crd(loose, kind="Branch"))
    old = apiserver.create(resource({"a": 2, "b": 1}, kind="Branch")).json()
    apiserver.replace_crd(tight).raise_for_status()
    wait_for("the new schema", lambda: apiserver.dry_run(resource({"a": 2}, "Branch", "probe")).status_code == 422)

    loaded = load_crd(tight)
    for b, refused in ((1, False), (2, True)):
        new = {**old, "spec": {"a": 2, "b": b}}
        reply = apiserver.client.put(f"{apiserver.collection(new)}/orders?dryRun=All", json=new)
        assert server_refused(reply) == refused
        assert admit_custom(new, loaded, loaded.versions["v1"], KubeVersion(), old=old).refused == refused
