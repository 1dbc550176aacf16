"""The short cut for valid creations must never say yes where the server's steps, one by one, have anything to say."""

import copy
import json
import random

import pytest

from crdgate.admission.custom import admit_custom, admit_in_steps
from crdgate.admission.quick import stored_if_valid
from crdgate.core.kube_version import KubeVersion
from crdgate.schemas.crd import load_crd

NAMES = ("a", "b", "c-d", "status")
ODD = (None, True, 0, 1, -1, 1.0, 2.5, "", "a", "bb", "1.2.3.4", [], {}, [None], ["a", "a"], {"a": None}, {"x": 1})
KEYWORDS = {
    "string": {"minLength": 1, "maxLength": 1, "pattern": "^a", "enum": ["a", "bb"], "format": "ipv4"},
    "integer": {"minimum": 0.5, "maximum": 1, "exclusiveMaximum": True, "multipleOf": 2, "enum": [0, 1]},
    "number": {"minimum": 1},
    "boolean": {"enum": [True]},
    "array": {"minItems": 1, "maxItems": 1, "enum": [[], ["a"]], "x-kubernetes-list-type": "set"},
    "object": {
        "required": ["a"],
        "maxProperties": 2,
        "oneOf": [{"required": ["a"]}, {"required": ["b"]}],
        "x-kubernetes-preserve-unknown-fields": True,
        "x-kubernetes-embedded-resource": True,
    },
}
RULES = {
    "string": ["self != 'bb'", "self == oldSelf"],
    "integer": ["1 / self > 0", "self < 2"],
    "number": ["self < 2.0"],
    "boolean": ["self", "unknown(self)"],
    "array": ["size(self) != 1", "self.all(x, x == self[0])"],
    "object": ["has(self.a)", "!has(self.c__dash__d)"],
}
METADATA = (
    *[{"name": "a"}] * 20,
    {"name": "a", "namespace": "b", "labels": {"a": "b"}, "annotations": {"a/b": ""}},
    {"name": "a", "namespace": "", "labels": {}, "creationTimestamp": None},
    {"name": "a", "labels": {"a": None}},
    {"name": "a", "labels": {"a": 1}},
    {"name": "a", "labels": {"a": "-"}},
    {"name": "a", "namespace": "B"},
    {"name": "a", "lables": {}},
    {"generateName": "a-"},
    {"name": "bb"},
    {"name": "A"},
    None,
)


def random_schema(chance, depth, kind=None):
    kind = kind or chance.choice(list(KEYWORDS) + ["object", "array"] * 2 if depth else list(KEYWORDS)[:4])
    schema = {"type": kind} | {name: value for name, value in KEYWORDS[kind].items() if chance.random() < 0.1}
    if kind == "array":
        schema["items"] = random_schema(chance, depth - 1)
        if schema["items"]["type"] == "object" and chance.random() < 0.5:
            schema |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["a"]}
    elif kind == "object" and chance.random() < 0.2:
        schema["additionalProperties"] = chance.choice([True, False, *[random_schema(chance, depth - 1)] * 4])
    elif kind == "object":
        schema["properties"] = {name: random_schema(chance, depth - 1) for name in chance.sample(NAMES, 3)}
    if chance.random() < 0.15:
        rule = {"rule": chance.choice(RULES[kind]), "optionalOldSelf": chance.random() < 0.2}
        schema["x-kubernetes-validations"] = [rule]
    if chance.random() < 0.2:
        schema["default"] = random_value(chance, schema)
    if chance.random() < 0.05:
        schema["x-kubernetes-int-or-string"] = True
    return schema | {"nullable": chance.random() < 0.1}


def random_value(chance, schema):
    if type(schema) is not dict or chance.random() < 0.04:
        return copy.deepcopy(chance.choice(ODD))
    if schema["type"] == "array":
        return [random_value(chance, schema["items"]) for _ in range(chance.randrange(3))]
    if schema["type"] == "object":
        fields = schema.get("properties") or dict.fromkeys("ab", schema.get("additionalProperties"))
        return {name: random_value(chance, child) for name, child in fields.items() if chance.random() < 0.6}
    scalars = {"string": ["a", "bb", ""], "integer": [0, 1, 2], "number": [1, 2.5], "boolean": [True, False]}
    return chance.choice(scalars[schema["type"]])


def random_crd(chance):
    schema = random_schema(chance, 3, "object")
    if "properties" in schema and chance.random() < 0.3:
        fields = {"name": random_schema(chance, 0, "string")} if chance.random() < 0.5 else {}
        schema["properties"]["metadata"] = {"type": "object"} | ({"properties": fields} if fields else {})
    subresources = chance.choice([{}, {"status": {}}, {"scale": {"specReplicasPath": ".a"}}])
    return crd_of(schema, subresources, chance.choice(["Namespaced", "Cluster"]))


def crd_of(schema, subresources, scope):
    version = {"name": "v1", "served": True, "storage": True, "subresources": subresources}
    spec = {
        "group": "example.com",
        "names": {"kind": "Thing", "plural": "things"},
        "scope": scope,
        "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
    }
    return load_crd({"apiVersion": "apiextensions.k8s.io/v1", "metadata": {"name": "things.example.com"}, "spec": spec})


@pytest.mark.parametrize("seed", range(3))
def test_the_quick_path_stores_what_the_steps_store_and_hides_nothing(seed):
    chance, valid, taken = random.Random(seed), 0, 0
    for _ in range(300):
        crd, kube_version = random_crd(chance), KubeVersion(chance.choice([22, 34, 34]))
        version = crd.versions["v1"]
        for _ in range(10):
            body = random_value(chance, version.raw_schema)
            identity = {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": chance.choice(METADATA)}
            manifest = (body if type(body) is dict else {}) | identity
            written = json.dumps(manifest)
            stored = stored_if_valid(manifest, crd, version, kube_version)
            assert json.dumps(manifest) == written
            outcome = admit_in_steps(manifest, crd, version, kube_version)
            valid += not (outcome.refusals or outcome.dropped)
            if stored is not None:
                taken += 1
                assert (outcome.refusals, outcome.dropped) == ([], []), (manifest, version.raw_schema)
                assert json.dumps(stored) == json.dumps(outcome.stored), (manifest, version.raw_schema)
    assert 300 < valid < 2500
    assert taken > 0.7 * valid


def test_a_default_in_the_objects_own_metadata_is_ignored():
    metadata = {"type": "object", "properties": {"name": {"type": "integer", "default": 1}}}
    crd = crd_of({"type": "object", "properties": {"metadata": metadata}}, {}, "Namespaced")
    manifest = {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {}}
    outcome = admit_custom(manifest, crd, crd.versions["v1"], KubeVersion())
    assert [refusal.cause for refusal in outcome.refusals] == ["metadata.name is required"]
