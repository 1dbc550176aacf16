import pytest

from crdgate.admission.custom import admit_custom
from crdgate.core.kube_version import KubeVersion
from crdgate.schemas.crd import load_crd
from crdgate.schemas.sources.json_schema import synthetic_crd, to_crd_schema

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def closed(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def admit(spec_schema, spec, root=None, **fields):
    document = closed(spec=spec_schema, status=closed(ready=TEXT)) | (root or {})
    crd = load_crd(synthetic_crd("example.com", "Widget", {"v1": to_crd_schema(document)}))
    widget = {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "one"}, "spec": spec, **fields}
    return admit_custom(widget, crd, crd.versions["v1"], KubeVersion())


def test_an_unknown_field_is_pruned_not_refused():
    outcome = admit(closed(size=NUMBER), {"size": 1, "sise": {"a": 1}})
    assert [dropped.path for dropped in outcome.dropped] == [("spec", "sise")]
    assert not outcome.refusals


@pytest.mark.parametrize("size", [{}, {"size": None}])
def test_a_default_fills_a_missing_or_null_field(size):
    outcome = admit(closed(size={"type": ["integer", "null"], "default": 3}), size)
    assert outcome.stored["spec"] == {"size": 3}


def test_a_default_meets_a_requirement():
    assert not admit(closed(["size"], size=NUMBER | {"default": 3}), {}).refusals


def test_the_status_is_neither_required_nor_validated():
    assert not admit(closed(), {}, {"required": ["status"]}, status={"ready": 1}).refusals


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"oneOf": [TEXT, NUMBER]}, [1, "1%"], [True, 1.5]),
        ({"type": ["integer", "string", "null"]}, [1, "1%", None], [[]]),
        ({"type": "string", "format": "int-or-string"}, [1, "1%"], [{}]),
        ({"type": ["boolean", "string"]}, [True, "yes"], [1]),
        ({"const": "a"}, ["a"], ["b"]),
        ({"type": "number", "exclusiveMinimum": 0}, [0.5], [0]),
        ({"type": "string", "pattern": "^(?!no)", "maxLength": 3}, ["no"], ["long"]),
        ({"type": "object", "additionalProperties": TEXT}, [{"a": "b"}], [{"a": 1}]),
        ({"type": "object"}, [{"any": {"thing": 1}}], ["text"]),
        ({"type": "array"}, [[{"any": 1}]], [{}]),
        (closed(a=TEXT) | {"x-kubernetes-preserve-unknown-fields": True}, [{"b": {"c": 1}}], [{"a": 1}]),
        (closed(a=TEXT) | {"additionalProperties": True}, [{"b": {"c": 1}}], [{"a": 1}]),
        (closed(a=TEXT) | {"patternProperties": {"^x-": TEXT}}, [{"x-b": "c"}], [{"a": 1}]),
        ({"oneOf": [closed(a=TEXT), closed(a=TEXT, b=TEXT)]}, [{"a": "1", "b": "2"}], [{"a": 1}]),
        (closed(a=TEXT, b=TEXT) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, [{"a": ""}], [{}]),
        (NUMBER | {"x-kubernetes-validations": [{"rule": "self % 2 == 0"}]}, [2], [3]),
        ({"$ref": "#/definitions/text"}, ["a"], [1]),
        ({"allOf": [{"$ref": "#/definitions/tree"}]}, [{"name": "a", "child": {"name": "b"}}], [{"name": 1}]),
        ({"$ref": "other.json#/x"}, [1, {"a": {"b": 1}}], []),
    ],
)
def test_values_are_validated_as_the_json_schema_meant(schema, good, bad):
    root = {"definitions": {"text": TEXT, "tree": closed(name=TEXT, child={"$ref": "#/definitions/tree"})}}
    for value in good:
        outcome = admit(closed(field=schema), {"field": value}, root)
        assert (outcome.refusals, outcome.dropped) == ([], []), value
    for value in bad:
        assert admit(closed(field=schema), {"field": value}, root).refusals, value


def test_a_field_called_properties_survives_the_usual_converter():
    spec = {"type": "object", "properties": {"properties": TEXT, "additionalProperties": False}}
    assert admit(spec, {"properties": "a"}).stored["spec"] == {"properties": "a"}


def test_references_that_multiply_are_cut_short():
    levels = {f"d{n}": closed(**{key: {"$ref": f"#/definitions/d{n + 1}"} for key in "abcdefgh"}) for n in range(30)}
    assert to_crd_schema(closed(spec={"$ref": "#/definitions/d0"}) | {"definitions": levels})["properties"]["spec"]
