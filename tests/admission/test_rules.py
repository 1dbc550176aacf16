import pytest

from crdgate.admission.custom import admit_custom
from crdgate.admission.ratchet import Pair, parts_of
from crdgate.admission.rules import check_rules
from crdgate.core.kube_version import KubeVersion
from crdgate.schemas.crd import load_crd
from crdgate.schemas.model import Schema

INT, TEXT = {"type": "integer"}, {"type": "string"}
BY_NAME = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}


def fields(**properties):
    return {"type": "object", "properties": properties}


def listed(items, **more):
    return {"type": "array", "items": items, **more}


def ruled(schema, *rules, **more):
    return {**schema, "x-kubernetes-validations": [{"rule": rule, **more} for rule in rules]}


def check_root(raw, new, old=None, minor=34):
    schema, kube_version = raw if isinstance(raw, Schema) else Schema(raw), KubeVersion(minor)
    pair = Pair(new, old, schema) if old is not None and kube_version.ratchets else None
    return check_rules(new, schema, list(parts_of(new, schema)), old, pair, kube_version)


def check(raw, new, old=None, minor=34):
    return check_root(fields(spec=raw), {"spec": new}, None if old is None else {"spec": old}, minor)


def test_a_broken_rule_is_reported_with_its_message_and_its_text():
    (refusal,) = check(ruled(INT, "self >\n 1", message="Too few."), 1)
    assert (refusal.rule, refusal.cause) == ("admission.cel", "spec breaks a rule of its CRD: Too few")
    assert refusal.help == "The rule is: self > 1"


@pytest.mark.parametrize(
    ("expression", "shown"),
    [
        ("' got ' + string(self)", "got 1"),
        ("string(1 / (self - 1))", "plain"),
        ("' '", "plain"),
        (r"'a\nb'", "plain"),
        (f"'{'a' * 5121}'", "plain"),
    ],
    ids=["usable", "failing", "blank", "two lines", "too long"],
)
def test_a_message_expression_falls_back_to_the_message(expression, shown):
    (refusal,) = check(ruled(INT, "false", message="plain", messageExpression=expression), 1)
    assert refusal.complaint.endswith(f": {shown}")


def test_field_path_and_reason_shape_the_refusal():
    (refusal,) = check(ruled(fields(), "false", fieldPath=r".a['b.\'c']", reason="FieldValueRequired"), {})
    assert refusal.path == ("spec", "a", "b.'c")
    assert refusal.complaint == "is required by a rule of its CRD: failed rule: false"


def test_no_rule_runs_on_null_or_before_cel_existed():
    assert check(ruled({**INT, "nullable": True}, "false"), None) == []
    assert check(ruled(INT, "false"), 1, minor=24) == []


def test_an_unknown_function_is_reported_once_for_each_object():
    schema = Schema(fields(spec=listed(ruled(INT, "self.isPrime()"))))
    for _ in range(2):
        assert [refusal.rule for refusal in check_root(schema, {"spec": [1, 2, 1]})] == ["coverage.unresolved"]


def test_a_value_that_passed_is_not_confused_with_a_similar_one():
    schema = Schema(fields(spec=ruled({}, "type(self) == int && (!oldSelf.hasValue())", optionalOldSelf=True)))
    assert check_root(schema, {"spec": 1}) == check_root(schema, {"spec": 1}, {}) == []
    assert check_root(schema, {"spec": True})
    assert check_root(schema, {"spec": 1}, {"spec": 1})


def test_a_transition_rule_runs_only_with_an_old_value():
    schema = fields(n=ruled(INT, "self >= oldSelf"))
    assert check(schema, {"n": 1}) == check(schema, {"n": 1}, {}) == check(schema, {"n": 1}, {"n": 0}) == []
    assert [refusal.path for refusal in check(schema, {"n": 1}, {"n": 2})] == [("spec", "n")]


def test_optional_old_self_runs_on_creation_too():
    schema = ruled(INT, "self > oldSelf.orValue(5)", optionalOldSelf=True)
    assert check(schema, 3)
    assert not check(schema, 3, 2)


def test_old_values_pair_by_key_in_a_map_list_and_not_at_all_in_other_lists():
    item = fields(name=TEXT, n=ruled(INT, "self == oldSelf"))
    old, new = [{"name": "a", "n": 1}, {"name": "b", "n": 2}], [{"name": "b", "n": 2}, {"name": "a", "n": 3}]
    assert [refusal.path for refusal in check(listed(item, **BY_NAME), new, old)] == [("spec", 1, "n")]
    assert check(listed(item), new, old) == []


@pytest.mark.parametrize(
    ("rule", "old", "minor", "ratcheted"),
    [
        ("self > 1", 1, 34, True),
        ("self > 1", 0, 34, False),
        ("self > 1", 1, 29, False),
        ("self > oldSelf", 1, 34, False),
        ("1 / (self - 1) > 0", 1, 34, False),
    ],
)
def test_only_a_plain_rule_on_an_unchanged_value_ratchets(rule, old, minor, ratcheted):
    assert [refusal.ratcheted for refusal in check(ruled(INT, rule), 1, old, minor)] == [ratcheted]


def test_an_item_of_an_atomic_list_ratchets_with_the_whole_list():
    schema = listed(ruled(INT, "self > 1"))
    assert check(schema, [1, 2], [1, 2])[0].ratcheted
    assert not check(schema, [1, 3], [1, 2])[0].ratcheted


def test_no_rule_runs_after_one_that_costs_too_much():
    schema = ruled(listed(TEXT), "self.all(a, self.all(b, a == b))", "false")
    (refusal,) = check(schema, ["a" * 10_000] * 40)
    assert "too costly" in refusal.complaint


SET = listed(INT, **{"x-kubernetes-list-type": "set"})
MAP_LIST = listed(fields(name=TEXT, n=INT), **BY_NAME)
A, B, NEW_B = {"name": "a", "n": 1}, {"name": "b", "n": 2}, {"name": "b", "n": 3}
OPEN = {**fields(n=INT), "x-kubernetes-preserve-unknown-fields": True}


@pytest.mark.parametrize(
    ("schema", "value", "rule"),
    [
        (fields(**{"a-b.c/d__e": INT}), {"a-b.c/d__e": 1}, "self.a__dash__b__dot__c__slash__d__underscores__e == 1"),
        (fields(namespace=TEXT), {"namespace": "a"}, "has(self.__namespace__) && self.namespace == 'a'"),
        ({"type": "object", "additionalProperties": {"type": "number"}}, {"a-b": 1}, "self['a-b'] / 2.0 == 0.5"),
        (listed({"x-kubernetes-int-or-string": True}), [1, "1"], "self.map(v, type(v)) == [int, string]"),
        ({**TEXT, "format": "date-time"}, "1970-01-01T01:00:01+01:00", "self == timestamp(1)"),
        ({**TEXT, "format": "date"}, "1970-01-02", "self == timestamp(86400)"),
        ({**TEXT, "format": "duration"}, "2 days", "self == duration('48h')"),
        ({**TEXT, "format": "byte"}, "aGk=", "self == b'hi'"),
        (fields(n={**INT, "nullable": True}), {"n": None}, "!has(self.n)"),
        (SET, [1, 2], "self == [2, 1] && [2, 1] != self && size(self + [2, 3, 3]) == 3"),
        (fields(x=MAP_LIST, y=MAP_LIST), {"x": [A, B], "y": [B, A]}, "self.x == self.y"),
        (fields(x=MAP_LIST, y=MAP_LIST), {"x": [A, B], "y": [NEW_B]}, "(self.x + self.y).map(i, i.n) == [1, 3]"),
        (listed(OPEN), [{"z": 1}, {"z": 1}, {"z": 2}], "self[0] == self[1] && self[0] != self[2] && !has(self[0].z)"),
        ({"type": "object", "x-kubernetes-embedded-resource": True}, {"kind": "Pod"}, "self.kind == 'Pod'"),
    ],
)
def test_a_rule_sees_values_as_the_schema_types_them(schema, value, rule):
    for old in (None, value):
        assert [refusal.help for refusal in check(ruled(schema, rule, f"!({rule})"), value, old)] == [
            f"The rule is: !({rule})"
        ]


def test_the_root_shows_its_name_and_no_other_metadata():
    schema = ruled(fields(), "self.metadata.name == 'a' && !has(self.metadata.labels)", "self.kind == 'Other'")
    (refusal,) = check_root(schema, {"kind": "Thing", "metadata": {"name": "a", "labels": {}}})
    assert "Other" in refusal.help


def test_a_stored_value_of_the_wrong_type_fails_the_rule_that_reads_it():
    (refusal,) = check(ruled(fields(n=INT), "self.n != oldSelf.n"), {"n": 1}, {"n": "one"})
    assert "invalid data" in refusal.complaint


NUMBER, DURATION = {"type": "number"}, {**TEXT, "format": "duration"}


def unique(items):
    return listed(items, **{"x-kubernetes-list-type": "set"})


@pytest.mark.parametrize(
    ("schema", "value", "rule", "passes"),
    [
        (fields(**{"a.b": INT}), {"a.b": 1}, "self == oldSelf.value() && oldSelf.value() == self", True),
        (fields(**{"a.b": INT}), {"a.b": 1}, "oldSelf.?a__dot__b.hasValue()", False),
        (fields(d=DURATION), {"d": "1h"}, "self == oldSelf.value()", False),
        (DURATION, "1h", "self == oldSelf.value()", True),
        (OPEN, {"z": 1}, "self == oldSelf.value()", False),
        (MAP_LIST, [A, B], "self == oldSelf.value()", True),
        (unique(NUMBER), [1, 0.5], "self == oldSelf.value()", True),
    ],
)
def test_an_optional_old_object_or_list_is_read_without_its_schema(schema, value, rule, passes):
    assert (not check(ruled(schema, rule, optionalOldSelf=True), value, value)) is passes


@pytest.mark.parametrize(
    ("items", "value", "size"), [(NUMBER, [1, 0.5], 3), (DURATION, ["1h", "2h"], 4), (TEXT, ["a", "b"], 2)]
)
def test_a_set_does_not_find_items_that_their_type_changed(items, value, size):
    rule = f"size(self + self) == {size} && (self == self) == {str(size == 2).lower()}"
    assert check(ruled(unique(items), rule), value) == []


@pytest.mark.parametrize("rule", ["self == self || true", "size(self + self) > 0"])
def test_comparing_or_joining_sets_of_objects_fails_the_whole_rule(rule):
    (refusal,) = check(ruled(unique(fields(n=INT)), rule), [{"n": 1}])
    assert "unhashable" in refusal.complaint


@pytest.mark.parametrize("rule", ["!(self.n in [2, 3])", "self.n != 'a'", "has(self.n)"])
def test_a_ratcheted_value_of_the_wrong_type_fails_a_rule_however_often_it_runs(rule):
    schema = ruled(fields(n=INT), rule)
    for _ in range(20):
        (refusal,) = check(schema, {"n": []}, {"n": []})
        assert "invalid data" in refusal.complaint


def test_a_list_that_a_format_let_through_fails_the_rule_that_reads_it():
    (refusal,) = check(ruled({**TEXT, "format": "password"}, "size(self) < 4"), [1])
    assert "invalid data" in refusal.complaint


def test_joining_map_lists_does_not_read_a_key_of_the_wrong_type():
    assert check(ruled(MAP_LIST, "size(self + oldSelf) == 1"), [{"name": 1}], [{"name": 1}]) == []


@pytest.mark.parametrize(
    ("items", "rule"),
    [
        (DURATION, "self.sum() < duration('1h')"),
        (DURATION, "self.sum() + self.sum() == duration('0s')"),
        (DURATION, "self.sum().getHours() == 0 && timestamp(1) + self.sum() == timestamp(1)"),
        (NUMBER, "self.sum() + 1.0 == 1.0 && 2.0 * self.filter(x, x > 1.0).sum() == 0.0"),
        (INT, "self.sum() + 1 == 1"),
    ],
)
def test_the_sum_of_an_empty_list_is_the_zero_of_its_type(items, rule):
    for _ in range(20):
        assert [refusal.help for refusal in check(ruled(listed(items), rule, f"!({rule})"), [])] == [
            f"The rule is: !({rule})"
        ]


def refused_paths(schema, new, old=None):
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}}
    spec = {"group": "example.com", "scope": "Cluster", "names": {"kind": "Thing", "plural": "things"}}
    spec["versions"] = [{**version, "schema": {"openAPIV3Schema": schema}}]
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    crd = load_crd({**head, "metadata": {"name": "things.example.com"}, "spec": spec})
    thing = {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}}
    outcome = admit_custom({**thing, **new}, crd, crd.versions["v1"], KubeVersion(34), old and {**thing, **old})
    return [refusal.path for refusal in outcome.refusals if not refusal.ratcheted]


def test_a_stored_map_list_item_that_is_no_object_allows_repeats_elsewhere():
    schema = fields(x=MAP_LIST, y=SET)
    assert refused_paths(schema, {"x": [False], "y": [1, 1]}, {"x": [False]}).count(("y", 1)) == 0
    assert refused_paths(schema, {"x": [A], "y": [1, 1]}, {"x": [A]}) == [("y", 1)]


def test_an_embedded_kind_must_be_a_string_even_in_a_status_that_is_set_aside():
    schema = fields(status=fields(inner={**OPEN, "x-kubernetes-embedded-resource": True}))
    assert refused_paths(schema, {"status": {"inner": {"kind": 1}}}) == [("status", "inner", "kind")]


def test_a_value_of_the_wrong_type_inside_an_object_makes_it_differ():
    (refusal,) = check(ruled(fields(n=INT), "self != oldSelf", "self == oldSelf"), {"n": "a"}, {"n": "a"})
    assert refusal.help == "The rule is: self == oldSelf"
