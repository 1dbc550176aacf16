import pytest

from crdgate.core.kube_version import KubeVersion
from crdgate.engine.scenario import Revision
from crdgate.source.inputs import Input
from tests.support.engine import INTEGER, TEXT, check_files, crd, resource, struct, tree

FIXED = {**TEXT, "maxLength": 9, "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "is fixed"}]}
RISING = {**INTEGER, "x-kubernetes-validations": [{"rule": "self > oldSelf"}]}
PORTS = {
    "type": "array",
    "items": struct(["port"], port=INTEGER, weight={**INTEGER, "minimum": 1}),
    "x-kubernetes-list-type": "map",
    "x-kubernetes-list-map-keys": ["port"],
}
SPEC = struct(size={**INTEGER, "minimum": 1}, mode={**FIXED, "default": "a"}, note=TEXT, serial=RISING, ports=PORTS)
CRD = {"crd.json": crd(SPEC)}


def verdicts(base, head, **options):
    result = check_files(CRD | head, base=tree(CRD | base), **options)
    return [(finding.rule, finding.field, finding.new) for finding in result.findings]


def test_a_finding_is_inherited_wherever_its_file_moved():
    bad = resource({"typo": 1})
    assert verdicts({"a.json": bad}, {"apps/b.json": bad}) == [("admission.unknown-field", "spec.typo", False)]


@pytest.mark.parametrize("head", [resource({"size": -1}), resource({"size": 0}, name="other")])
def test_another_value_or_another_object_is_new(head):
    assert verdicts({"a.json": resource({"size": 0})}, {"a.json": head}) == [("admission.schema", "spec.size", True)]


def test_list_items_are_followed_by_their_keys():
    base = {"a.json": resource({"ports": [{"port": 1, "weight": 0}]})}
    head = {"a.json": resource({"ports": [{"port": 2, "weight": 0}, {"port": 1, "weight": 0}]})}
    for kube_version in (KubeVersion(29), KubeVersion(34)):
        assert [new for _, _, new in verdicts(base, head, kube_version=kube_version)] == [True, False]


def test_a_transition_rule_sees_the_old_default():
    assert verdicts({"a.json": resource()}, {"a.json": resource({"mode": "b"})}) == [
        ("admission.cel", "spec.mode", True)
    ]


def test_an_object_that_did_not_change_is_no_update():
    same = {"a.json": resource({"serial": 1})}
    assert verdicts(same, same) == []
    assert verdicts(same, {"a.json": resource({"serial": 1, "note": "x"})}) == [("admission.cel", "spec.serial", True)]


def test_a_branch_inherits_a_refused_change_and_reverting_it_passes():
    stored, red = ({"a.json": resource({"mode": mode})} for mode in "ab")
    assert verdicts(red, red, stored=tree(CRD | stored)) == [("admission.cel", "spec.mode", False)]
    assert verdicts(red, stored, stored=tree(CRD | stored)) == []


def test_objects_of_one_name_are_paired_by_file():
    base = {"dev.json": resource({"mode": "dev"}), "prod.json": resource({"mode": "prod"})}
    head = {"dev.json": resource({"mode": "dev", "size": 2}), "prod.json": resource({"mode": "prod", "size": 2})}
    assert verdicts(base, head | {"test.json": resource({"mode": "test"})}) == []


def test_what_stays_ambiguous_is_reported_and_not_guessed():
    base = {"dev.json": resource({"mode": "dev"}), "prod.json": resource({"mode": "prod"})}
    assert verdicts(base, {"new.json": resource({"mode": "x"})}) == [("coverage.ambiguous", "metadata.name", True)]


def test_namespaces_keep_objects_apart():
    def inside(namespace, mode):
        return {"a.json": resource({"mode": mode}, metadata={"name": "q", "namespace": namespace})}

    assert verdicts(inside("dev", "a"), inside("prod", "b")) == []


def test_a_repeated_key_is_inherited_though_its_line_moved():
    text = "apiVersion: shop.example.com/v1\nkind: Queue\nmetadata: {name: a}\nspec:\n  size: 1\n  size: 2\n"
    assert verdicts({"a.yaml": text}, {"b.yaml": "# Moved.\n" + text}) == [("yaml.duplicate-key", "spec.size", False)]


def test_an_object_that_lost_its_schema_fails():
    files = {"a.json": resource()}
    result = check_files(files, base=Revision([Input(tree(files))], [Input(tree(CRD))]))
    assert [(finding.rule, finding.fails) for finding in result.findings] == [("coverage.lost", True)]


def test_a_run_that_checked_nothing_is_never_excused():
    assert not check_files({}, base=tree({})).passed


@pytest.mark.parametrize(("minor", "new"), [(29, True), (30, False)])
def test_a_stored_error_is_let_through_where_the_release_ratchets(minor, new):
    live = [Input(tree({"dump.json": resource({"size": 0}, metadata={"name": "orders", "namespace": "shop"})}))]
    result = check_files(
        CRD | {"a.json": resource({"size": 0, "note": "x"})}, live=live, kube_version=KubeVersion(minor)
    )
    assert [(each.new, each.severity) for each in result.findings] == [(new, "error" if new else "warning")]


def test_a_release_without_cel_says_that_rules_were_not_run():
    result = check_files(CRD | {"a.json": resource({"mode": "b"})}, kube_version=KubeVersion(24))
    assert any("validation rules" in note for note in result.notes)


def deployment(selector, label, **metadata):
    pod = {"metadata": {"labels": {"app": label}}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
    spec = {"selector": {"matchLabels": {"app": selector}}, "template": pod}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a", **metadata}, "spec": spec}


def test_writing_out_the_default_namespace_hides_no_change():
    head = {"a.json": deployment("b", "b", namespace="default")}
    assert verdicts({"a.json": deployment("a", "a")}, head) == [("admission.builtin", "spec.selector", True)]


def test_mending_a_manifest_that_could_never_be_stored_passes():
    assert check_files({"a.json": deployment("z", "z")}, base=tree({"a.json": deployment("a", "z")})).passed


def test_a_misspelt_group_does_not_turn_the_check_off():
    head = {"a.json": resource(apiVersion="shpo.example.com/v1")}
    assert verdicts({"a.json": resource()}, head) == [("coverage.lost", "kind", True)]
    dotless = {"a.json": deployment("a", "a") | {"apiVersion": "app/v1"}}
    assert verdicts({}, dotless) == [("admission.unknown-kind", "apiVersion", True)]


def test_one_rule_does_not_excuse_another():
    def files(rule):
        spec = struct(a=INTEGER, b=INTEGER) | {"x-kubernetes-validations": [{"rule": rule}]}
        return {"crd.json": crd(spec), "a.json": resource({"a": 9, "b": 9})}

    assert not check_files(files("self.b < 5"), base=tree(files("self.a < 5"))).passed


@pytest.mark.parametrize("body", ["stringData: {p: ab,HUNTER5!}", "stringData:\n  p: |\nHUNTERpw: abc"])
def test_part_of_a_secret_that_slipped_into_a_key_is_not_shown(body):
    result = check_files({"a.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n" + body})
    assert not result.passed
    assert "HUNTER" not in str(result.to_json())
