"""Each form, through a pack's text and a real CRD."""

import json
from datetime import date

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from crdgate.admission.api_server import ApiServer
from crdgate.core.findings import format_path
from crdgate.core.kube_version import KubeVersion
from crdgate.policy.evaluator import PackEvaluator
from crdgate.policy.loading import load_pack
from crdgate.policy.subject import TargetContext
from crdgate.schemas.catalog import Catalog, Definition
from crdgate.source.manifests import parse
from crdgate.source.objects import Manifest

CRD = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: queues.shop.example.com}
spec:
  group: shop.example.com
  scope: Namespaced
  names: {kind: Queue, plural: queues}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                auth: {type: string, enum: [none, ssh, token]}
                mode: {type: string, default: durable}
                region: &text {type: string}
                size: &number {type: integer}
                endpoint: {type: object, properties: {host: *text, port: *number}}
                ref: {type: object, required: [name], properties: {name: *text, namespace: *text}}
                pools: {type: object, additionalProperties: {type: object, properties: {size: *number}}}
                extra: {type: object, x-kubernetes-preserve-unknown-fields: true}
                disks:
                  type: array
                  items: {type: object, properties: {name: *text, id: *text, kind: *text, size: *number}}
"""


def manifest(value, unknown=None):
    return Manifest(value, parse("in.yaml", json.dumps(value).encode()).documents[0], unknown=unknown or {})


CLUSTER = ApiServer(Catalog([[Definition(manifest(yaml.safe_load(CRD)))]]), KubeVersion())


def queue(namespace="shop", **spec):
    metadata = {"name": "a"} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": "shop.example.com/v1", "kind": "Queue", "metadata": metadata, "spec": spec}


def secret(name="a", namespace="shop", **data):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace}, "data": data}


def policies(rule, context, today=date(2030, 1, 1)):
    rule = {"id": "r", "match": {"group": "shop.example.com", "kind": "Queue"}} | yaml.safe_load(rule)
    return PackEvaluator(load_pack("p.yaml", json.dumps({"name": "p", "rules": [rule]}).encode()), context, today)


def check(rule, value, old=None, others=(), unknown=None, **options):
    subject = manifest(value, unknown)
    others = [other if isinstance(other, Manifest) else manifest(other) for other in others]
    context = TargetContext("prod", CLUSTER, [subject, *others])
    stored = old and CLUSTER.store(manifest(old))
    return policies(rule, context, **options).check(context.subject(subject, old=stored))


def found(*args, **options):
    return [f"{problem.severity} {format_path(problem.path)}" for problem in check(*args, **options)]


ONCE = "immutable: {paths: [spec.endpoint.host, spec.endpoint.port], onceSet: true}"


@pytest.mark.parametrize(
    ("old", "new", "fields"),
    [
        ({}, {"host": "a", "port": 1}, []),
        ({"host": "", "port": 0}, {"host": "a", "port": 1}, []),
        ({"host": "a", "port": 0}, {"host": "b", "port": 1}, ["host"]),
        ({"host": "a", "port": 1}, {"host": "a", "port": 0}, ["port"]),
        ({"host": "a", "port": 1}, None, ["host", "port"]),
        ({"host": "a", "port": 1}, {"host": "a", "port": "1"}, []),
        ({"host": "a", "port": 1}, "a:1", []),
    ],
)
def test_a_field_set_once_is_checked_path_by_path(old, new, fields):
    assert found(ONCE, queue(endpoint=new), queue(endpoint=old)) == [f"error spec.endpoint.{field}" for field in fields]


def test_an_immutable_field_is_free_on_creation_only():
    assert found("immutable: spec.region", queue(region="x")) == []
    assert found("immutable: spec.region", queue(region="x"), queue()) == ["error spec.region"]
    assert found("immutable: spec.region", queue(region=""), queue()) == []
    assert found("immutable: {paths: spec.region, default: x}", queue(region="x"), queue()) == []
    assert found("immutable: {paths: spec.region, allowClearing: true}", queue(), queue(region="x")) == []


def test_a_change_names_the_innermost_field_and_both_values():
    rule = "{immutable: spec.endpoint, message: It is refused.}"
    (problem,) = check(rule, queue(endpoint={"host": "b"}), queue(endpoint={"host": "a"}))
    assert problem.rule == "policy.p.r"
    assert problem.message == (
        'spec.endpoint cannot change, but spec.endpoint.host would change from "a" to "b". It is refused.'
    )


@pytest.mark.parametrize(("key", "option"), [("name", ""), ("id", ", keys: id")])
def test_list_items_are_paired_by_key(key, option):
    old = queue(disks=[{key: "a", "size": 1}, {key: "b", "size": 2}, {key: "gone", "size": 3}])
    new = queue(disks=[{key: "new", "size": 9}, {key: "b", "size": 2}, {key: "a", "size": 5}])
    assert found(f"immutable: {{paths: 'spec.disks[*].size'{option}}}", new, old) == ["error spec.disks[2].size"]


def test_map_values_are_paired_by_name():
    old, new = queue(pools={"a": {"size": 1}, "b": {"size": 1}}), queue(pools={"a": {"size": 2}, "c": {"size": 3}})
    assert found("immutable: spec.pools.*.size", new, old) == ["error spec.pools.a.size"]


def last_applied(**spec):
    return {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": json.dumps({"spec": spec})}}


def managed(manager, field):
    return {"managedFields": [{"manager": manager, "operation": "Apply", "fieldsV1": {"f:spec": {f"f:{field}": {}}}}]}


@pytest.mark.parametrize("path", ["spec.region", "spec"])
@pytest.mark.parametrize(
    ("metadata", "severities"),
    [
        ({}, ["warning"]),
        (last_applied(), []),
        (last_applied(region="x"), ["error"]),
        (managed("kubectl", "size"), []),
        (managed("kubectl", "region"), ["error"]),
        (managed("operator", "region"), ["warning"]),
    ],
)
def test_omitting_what_a_controller_filled_in_does_not_clear_it(path, metadata, severities):
    live = queue(region="x")
    live["metadata"] |= {"uid": "1"} | metadata
    assert [problem.severity for problem in check(f"immutable: {path}", queue(), live)] == severities
    assert found(f"immutable: {path}", queue(region="y"), live) == [f"error {path}"]


@pytest.mark.parametrize(
    ("own", "other", "severities"),
    [("shop", None, []), ("shop", "", []), ("shop", "shop", []), ("shop", "x", ["error"]), (None, "x", ["warning"])],
)
def test_a_reference_stays_in_its_namespace(own, other, severities):
    problems = check("sameNamespace: spec.ref.namespace", queue(own, ref={"name": "a", "namespace": other}))
    assert [problem.severity for problem in problems] == severities


def test_a_required_field_is_reported_with_its_condition():
    rule = "{when: {spec.auth: [ssh, token], spec.region: {in: x, default: x}}, requires: spec.ref.name}"
    (problem,) = check(rule, queue(auth="ssh"))
    assert problem.message == 'spec.ref.name must be set when spec.auth is "ssh" and spec.region is "x" by default.'
    assert not check(rule, queue(auth="none"))
    assert not check(rule, queue(auth="ssh", region="y"))
    assert not check(rule, queue(auth="ssh", ref={"name": "a"}))


def test_rules_are_silent_where_admission_refuses():
    assert not check("requires: spec.ref.name", queue(ref={}))
    assert not check("{when: {spec.auth: {notIn: ssh}}, unused: spec.region}", queue(auth="shh", region="x"))
    assert not check("cel: {expression: object.spec.size > 1}", queue(size="two"))


def test_a_condition_shares_its_wildcard_with_the_form():
    rule = "{when: {'spec.disks[*].kind': fixed}, requires: 'spec.disks[*].size'}"
    assert found(rule, queue(disks=[{"kind": "elastic"}, {"kind": "fixed"}])) == ["error spec.disks[1].size"]


def test_conditions_see_defaults_but_a_default_is_never_unused():
    assert found("{when: {spec.mode: durable}, unused: [spec.region, spec.mode]}", queue(region="x")) == [
        "error spec.region"
    ]


def test_setting_a_controllers_field_warns_once():
    rule = "cases: [{controllerOwned: spec.endpoint}, {" + ONCE + "}]"
    first, second = queue(endpoint={"host": "a"}), queue(endpoint={"host": "b"})
    assert found(rule, first) == ["warning spec.endpoint"]
    assert found(rule, queue(endpoint={"host": "", "port": 0})) == []
    assert found(rule, first, first) == []
    assert found(rule, second, first) == ["error spec.endpoint.host"]


@pytest.mark.parametrize(
    ("ref", "others", "severities"),
    [
        ({}, [secret("a")], []),
        ({}, [secret("b")], ["error"]),
        ({}, [], ["warning"]),
        ({}, [secret("a", "far")], ["warning"]),
        ({}, [secret("b"), secret("a", None)], ["warning"]),
        ({"namespace": "far"}, [secret("a", "far")], []),
        ({"namespace": "far"}, [secret("a"), secret("b", "far")], ["error"]),
    ],
)
def test_a_missing_object_fails_only_where_the_target_has_others_of_its_kind(ref, others, severities):
    rule = "references: {path: spec.ref.name, kind: Secret, namespacePath: spec.ref.namespace}"
    assert [problem.severity for problem in check(rule, queue(ref={"name": "a"} | ref), others=others)] == severities


def test_cel_runs_for_each_item_with_its_stored_counterpart():
    rule = """
    cel:
      forEach: spec.disks[*]
      field: size
      variables: {loss: "oldSelf == null ? 0 : oldSelf.size - self.size"}
      expression: variables.loss <= 0
      warnIf: variables.loss == 1
      messageExpression: self.name + ' shrinks'
    """
    old = queue(disks=[{"name": name, "size": 5} for name in "abc"])
    new = queue(disks=[{"name": name, "size": size} for name, size in zip("dcba", (1, 5, 4, 1), strict=True)])
    assert found(rule, new, old) == ["warning spec.disks[2].size", "error spec.disks[3].size"]
    assert check(rule, new, old)[0].message == "b shrinks."


@pytest.mark.parametrize("expression", ["object.spec.size > 1", "oldObject.spec.mode == ''", "object.kind"])
def test_cel_that_cannot_be_evaluated_is_no_pass(expression):
    (problem,) = check(f'cel: {{expression: "{expression}"}}', queue())
    assert (problem.rule, problem.severity, problem.once) == ("coverage.unresolved", "warning", True)
    assert "policy.p.r" in problem.message


def test_a_broken_message_does_not_lose_the_verdict():
    assert found("cel: {expression: 'false', messageExpression: object.spec.region, field: spec}", queue()) == [
        "error spec"
    ]


@pytest.mark.parametrize("read", ["object.metadata.?namespace.orValue('') == 'x'", "has(object.metadata.namespace)"])
def test_cel_warns_only_if_it_came_to_read_an_unknown_namespace(read):
    rule = f'cel: {{field: spec, expression: "object.spec.size > 1 && {read}"}}'
    for _ in range(20):  # often enough for the expression to be compiled
        assert found(rule, queue(None, size=2)) == ["warning spec"]
        assert found(rule, queue(None, size=1)) == ["error spec"]


def test_a_value_that_only_the_cluster_knows_fails_nothing():
    rule = "{when: {'spec.disks[*].kind': {notIn: elastic}}, requires: 'spec.disks[*].size'}"
    value, unknown = queue(disks=[{"kind": "${KIND}"}, {"kind": "x"}]), {("spec", "disks", 0, "kind"): "${KIND}"}
    assert found(rule, value, unknown=unknown) == ["warning spec.disks[0].size", "error spec.disks[1].size"]
    assert found("immutable: spec.region", queue(region="x"), queue(region="${REGION}")) == ["warning spec.region"]
    rule = "cel: {field: spec, others: {all: {kind: Secret}}, expression: size(others.all) == 0}"
    assert found(rule, queue(), others=[secret()]) == ["error spec"]
    assert found(rule, queue(), others=[manifest(secret("${N}"), {("metadata", "name"): "${N}"})]) == ["warning spec"]


@pytest.mark.parametrize(
    ("match", "namespace", "severities"),
    [
        ("{kind: [Topic, Queue], version: v1, target: prod, operation: create}", "shop", ["error"]),
        ("{group: '*.example.com', namespace: 'sh*', labels: {tier: [a, b]}}", "shop", ["error"]),
        ("{namespace: shop}", None, ["warning"]),
        ("{group: ''}", "shop", []),
        ("{kind: Topic}", "shop", []),
        ("{version: v2}", "shop", []),
        ("{target: dev}", "shop", []),
        ("{namespace: x}", "shop", []),
        ("{labels: {tier: b}}", "shop", []),
        ("{labels: {x: '*'}}", "shop", []),
        ("{operation: update}", "shop", []),
    ],
)
def test_a_rule_holds_only_for_what_it_matches(match, namespace, severities):
    value = queue(namespace)
    value["metadata"]["labels"] = {"tier": "a"}
    assert [problem.severity for problem in check(f"{{match: {match}, requires: spec.region}}", value)] == severities


def test_a_rule_warns_until_the_day_it_is_enforced():
    rule = "{enforceFrom: '2027-03-01', requires: spec.region}"
    (early,) = check(rule, queue(), today=date(2027, 2, 28))
    assert early.severity == "warning"
    assert "from 2027-03-01" in early.message
    assert found(rule, queue(), today=date(2027, 3, 1)) == ["error spec.region"]


@pytest.mark.parametrize(
    "form",
    [
        "immutable: data",
        "immutable: data.*",
        "sameNamespace: data.key",
        "when: {data.key: {set: true}}, requires: type",
        "references: {path: data.key, kind: ConfigMap}",
        "cel: {expression: 'false', messageExpression: object.data.key}",
        "cel: {expression: 'object.data[object.data.key] == 1'}",
    ],
)
def test_a_secrets_values_are_never_shown(form):
    problems = check(f"{{match: {{kind: Secret}}, {form}}}", secret(key="c2VjcmV0"), secret(key="aGlkZGVu"))
    assert problems
    assert "c2VjcmV0" not in repr(problems)
    assert "aGlkZGVu" not in repr(problems)


@pytest.mark.parametrize(
    "rule",
    [
        "immutable: spec.extra",
        "immutable: spec.extra.data.key",
        "cel: {expression: 'false', messageExpression: object.spec.extra.data.key}",
    ],
)
def test_nor_are_those_of_an_embedded_secret(rule):
    problems = check(rule, queue(extra=secret(key="c2VjcmV0")), queue(extra=secret(key="aGlkZGVu")))
    assert problems
    assert "c2VjcmV0" not in repr(problems)


@pytest.mark.parametrize(
    ("rule", "says"),
    [
        ("immutable: [spec.region, spec.regoin]", "Did you mean region?"),
        ("{when: {spec.autth: ssh}, requires: spec.region}", "spec.autth"),
        ("requires: spec.disks.size", "spec.disks[*].size"),
        ("requires: metadata.lables.team", "labels"),
        ("cel: {expression: 'object.spec.?sise.orValue(1) > 0'}", "spec.sise"),
        ("cel: {forEach: 'spec.disks[*]', expression: has(self.sise)}", "spec.disks[*].sise"),
        ("{match: {group: shop.example.com, kind: Queeu}, requires: spec.region}", "Did you mean Queue?"),
        ("{match: {kind: Queue, version: v9}, requires: spec.region}", "no version"),
        ("{match: {group: '', kind: Secret}, requires: tpye}", "tpye"),
        ("requires: [spec.extra.any.thing, spec.pools.*.size, spec.pools.a.size, 'metadata.labels[\"a.b/c\"]']", None),
        ("cel: {expression: 'object.spec.disks.all(d, d.size > 0) && object.metadata.name.size() > 0'}", None),
        ("{match: {group: other.example.com, kind: Topic}, requires: spec.anything}", None),
        ("{match: {group: shop.example.com, kind: [Queue, Queues]}, requires: spec.anything}", None),
        ("{match: {target: dev, kind: Queue}, requires: spec.anything}", None),
    ],
)
def test_a_rule_that_could_never_fire_is_reported(rule, says):
    findings = policies(rule, TargetContext("prod", CLUSTER, [manifest(secret())])).dead_rules()
    assert [(finding.rule, finding.severity, finding.file) for finding in findings] == [
        ("policy.dead-rule", "warning", "p.yaml")
    ] * bool(says)
    assert all(says in f"{finding.message} {finding.help}" for finding in findings)


EVERY_FORM = """
match: {}
cases:
  - immutable: {paths: [spec, "spec.disks[*].size", spec.pools.*, spec.pools.*.size, "spec.disks[0]"], keys: name}
  - {when: {spec.auth: {notIn: ssh}, "spec.disks[*].name": {set: false}}, requires: "spec.disks[*].size"}
  - {unused: spec.pools.*.size}
  - {controllerOwned: spec.ref}
  - {sameNamespace: spec.ref.namespace, match: {labels: {name: "*"}}}
  - references: {path: spec.ref.name, kind: Secret, namespacePath: spec.ref.namespace}
  - cel: {forEach: "spec.disks[*]", expression: self.size > oldSelf.size, messageExpression: self.name}
"""
NAMES = st.sampled_from("auth disks pools ref name namespace size labels uid managedFields annotations".split())
JUNK = st.recursive(
    st.sampled_from([None, True, 0, 1.5, "", "ssh"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=10,
)
RULES = load_pack("p.yaml", json.dumps({"name": "p", "rules": [{"id": "r"} | yaml.safe_load(EVERY_FORM)]}).encode())


@given(st.sampled_from(["Queue", "Unknown"]), JUNK, JUNK, JUNK)
def test_no_object_however_malformed_breaks_a_rule_or_differs_from_itself(kind, spec, old_spec, metadata):
    value = queue() | {"kind": kind, "spec": spec, "metadata": metadata}
    context = TargetContext(None, CLUSTER, [])
    engine, subject = PackEvaluator(RULES, context, date.max), manifest(value)
    engine.check(context.subject(subject, old=value | {"spec": old_spec}))
    unchanged = engine.check(context.subject(subject, old=CLUSTER.store(subject)))
    assert not [problem for problem in unchanged if "cannot change" in problem.message]
