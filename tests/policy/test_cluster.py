"""ValidatingAdmissionPolicies: what crdgate cannot know, where it points, and what it keeps to itself."""

import json

import pytest

from crdgate.admission.api_server import ApiServer
from crdgate.core.kube_version import KubeVersion
from crdgate.policy.admission_policies import AdmissionPolicies
from crdgate.policy.subject import TargetContext
from crdgate.schemas.catalog import Catalog, Definition
from crdgate.schemas.sources.snapshot.model import Snapshot
from crdgate.source.manifests import read_manifests
from crdgate.source.objects import Manifest
from tests.support.engine import INTEGER, TEXT, crd, resource, struct

EVERYTHING = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"]}
CONFIG_MAP = {"apiVersion": "v1", "kind": "ConfigMap"}
SIZES = {"name": "sizes", "parameterNotFoundAction": "Deny"}
QUEUES = crd(struct(replicas=INTEGER, region=TEXT, parts={"type": "array", "items": struct(size=INTEGER)}))
PASSED, DENIED, NOT_CHECKED = [], [("policy.cluster.p", "error")], [("coverage.unresolved", "warning")]


def manifest(value, unknown=()):
    [document] = read_manifests("all.json", json.dumps(value).encode()).objects
    return Manifest(document.value, document, unknown=dict.fromkeys(unknown, "${X}"))


def recorded(manifests):
    content = {"kubernetes": "v1.34.0", "taken_at": "2026-01-01T00:00:00Z", "definitions": []}
    return Snapshot(content | {"policies": [source.value for source in manifests]}, "the snapshot").policies


def builtin(kind, name="a", namespace="shop", api_version="v1", **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, **fields}


def queue(namespace="shop", **spec):
    return resource({"replicas": 1, **spec}, metadata={"name": "orders", "namespace": namespace})


def bound(expression, binding=None, version="v1", validation=None, **spec):
    head = {"apiVersion": f"admissionregistration.k8s.io/{version}", "metadata": {"name": "p"}}
    validations = [{"expression": expression, **(validation or {})}]
    spec = {"matchConstraints": {"resourceRules": [EVERYTHING]}, "validations": validations, **spec}
    binding = {"policyName": "p", "validationActions": ["Deny"], **(binding or {})}
    return [
        manifest({**head, "kind": "ValidatingAdmissionPolicy", "spec": spec}),
        manifest({**head, "kind": "ValidatingAdmissionPolicyBinding", "spec": binding}),
    ]


def context(manifests=(), has_snapshot=False, definition=QUEUES):
    cluster = ApiServer(Catalog([[Definition(manifest(definition), "--crds")]]), KubeVersion(34))
    return TargetContext("prod", cluster, list(manifests), has_snapshot)


def check(sources, value=None, around=None, unknown=()):
    around = around or context()
    return AdmissionPolicies(sources, around).check(around.subject(manifest(value or queue(), unknown)))


def verdict(*args, **options):
    return [(problem.rule, problem.severity) for problem in check(*args, **options)]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("request.userInfo.username == 'ann'", NOT_CHECKED),
        ("!request.dryRun", NOT_CHECKED),
        ("authorizer.group('').resource('pods').check('get').allowed()", NOT_CHECKED),
        ("authorizer.requestResource.check('get').allowed() || object.spec.replicas == 1", PASSED),
        ("'admins' in request.userInfo.groups && object.spec.replicas == 2", DENIED),
        ("object.spec.region == 'eu' || request.userInfo.username == 'ann'", NOT_CHECKED),
        ("namespaceObject.metadata.name == 'shop'", PASSED),
        ("has(namespaceObject.metadata.labels.tier)", NOT_CHECKED),
        ("namespaceObject.metadata.labels != {'a': 'b'}", NOT_CHECKED),
        ("namespaceObject.metadata.labels.exists(key, key == 'tier')", NOT_CHECKED),
        ("namespaceObject != null && null != object.metadata && oldObject == null", PASSED),
        ("object.metadata.uid != ''", NOT_CHECKED),
    ],
)
def test_only_a_verdict_that_depends_on_the_unknown_is_left_open(expression, expected):
    sources, around = bound(expression), context()
    policies, subject = AdmissionPolicies(sources, around), around.subject(manifest(queue()))
    for _ in range(20):  # long enough for the evaluator to switch to generated code
        assert [(problem.rule, problem.severity) for problem in policies.check(subject)] == expected


@pytest.mark.parametrize(("expression", "expected"), [("true", PASSED), ("false", NOT_CHECKED)])
@pytest.mark.parametrize(
    "options",
    [
        {"matchConditions": [{"name": "who", "expression": "request.userInfo.username != 'ann'"}]},
        {"binding": {"matchResources": {"namespaceSelector": {"matchLabels": {"tier": "prod"}}}}},
        {"paramKind": CONFIG_MAP, "binding": {"paramRef": SIZES | {"parameterNotFoundAction": "Allow"}}},
    ],
)
def test_a_policy_that_may_not_apply_matters_only_if_it_would_fail(options, expression, expected):
    assert verdict(bound(expression, **options)) == expected


def test_a_namespace_is_selected_by_name_without_being_known():
    selector = {"matchLabels": {"kubernetes.io/metadata.name": "shop"}}
    sources = bound("false", {"matchResources": {"namespaceSelector": selector}})
    assert [verdict(sources, queue(name)) for name in ("shop", "other", None)] == [DENIED, PASSED, NOT_CHECKED]


def test_a_value_set_at_apply_time_is_not_checked():
    options = {"value": queue(region="${X}"), "unknown": [("spec", "region")]}
    assert verdict(bound("object.spec.region == 'eu'"), **options) == NOT_CHECKED
    assert verdict(bound("object.spec.replicas == 2"), **options) == DENIED


def test_a_param_is_missing_only_if_a_snapshot_would_have_held_it():
    sources = bound("true", {"paramRef": SIZES}, paramKind=CONFIG_MAP)
    assert verdict(sources) == NOT_CHECKED
    assert verdict(recorded(sources), around=context(has_snapshot=True)) == DENIED
    assert verdict(sources, around=context(sources, has_snapshot=True)) == NOT_CHECKED
    secret = bound("true", {"paramRef": SIZES}, paramKind=CONFIG_MAP | {"kind": "Secret"})
    assert verdict(recorded(secret), around=context(has_snapshot=True)) == NOT_CHECKED


def test_the_first_source_of_a_name_wins():
    assert verdict(bound("true") + bound("false")) == PASSED
    low, high = (manifest(builtin("ConfigMap", "sizes", data={"least": least})) for least in "13")
    sources = bound("object.spec.replicas >= int(params.data.least)", {"paramRef": SIZES}, paramKind=CONFIG_MAP)
    assert verdict([*sources, high], around=context([low])) == DENIED
    assert verdict([*sources, *recorded([high])], around=context([low])) == PASSED
    assert verdict([*sources, *recorded([high])]) == DENIED
    assert verdict(sources, around=context([low, high])) == NOT_CHECKED


def test_a_version_that_a_webhook_converts_to_is_not_guessed():
    definition = crd()
    definition["spec"]["versions"].append({**definition["spec"]["versions"][0], "name": "v2", "storage": False})
    definition["spec"]["conversion"] = {"strategy": "Webhook"}
    options = {"matchConstraints": {"resourceRules": [EVERYTHING | {"apiVersions": ["v2"]}]}}
    around = context(definition=definition)
    assert verdict(bound("object.spec.replicas == 2", **options), around=around) == NOT_CHECKED
    assert verdict(bound("object.metadata.name == 'other'", **options), around=around) == DENIED


def test_a_missing_field_that_the_server_may_default_is_not_a_denial():
    driver = builtin("CSIDriver", api_version="storage.k8s.io/v1", spec={})
    assert verdict(bound("object.spec.attachRequired == false"), driver) == DENIED
    assert verdict(bound("object.spec.nodeAllocatableUpdatePeriodSeconds == 10"), driver) == NOT_CHECKED
    assert verdict(bound("object.metadata.labels.team == 'a'"), driver) == DENIED
    pod = builtin("Pod", spec={"containers": [{"name": "a", "image": "a"}]})
    assert verdict(bound("object.spec.securityContext.runAsNonRoot == true"), pod) == DENIED


@pytest.mark.parametrize(
    ("expression", "path"),
    [
        ("has(object.spec) && object.spec.replicas > 1", ("spec", "replicas")),
        ("variables.spec.replicas > 1", ("spec", "replicas")),
        ("object.spec.replicas > size(object.spec.parts)", ("spec",)),
        ("object.spec.parts.all(part, part.size < 5)", ("spec", "parts", 1, "size")),
        ("object.spec.parts.exists(part, part.size == 0)", ("spec", "parts")),
        ("object.metadata.?labels[?'a/b'].hasValue()", ("metadata", "labels", "a/b")),
        ("request.name == 'other'", ()),
    ],
)
def test_a_problem_points_at_the_field_that_was_read(expression, path):
    sources = bound(expression, variables=[{"name": "spec", "expression": "object.spec"}])
    assert [problem.path for problem in check(sources, queue(parts=[{"size": 1}, {"size": 9}]))] == [path]


@pytest.mark.parametrize("expression", ["false", "{'a': true}[object.data.key] == true"])
def test_no_message_shows_a_secret(expression):
    secret = builtin("Secret", "sizes", data={"key": "aHVudGVy"})
    [problem] = check(bound(expression, validation={"messageExpression": "'is ' + object.data.key"}), secret)
    assert "aHVudGVy" not in repr(problem)
    assert problem.secret
    options = {
        "validation": {"messageExpression": "'is ' + params.data.key"},
        "paramKind": CONFIG_MAP | {"kind": "Secret"},
    }
    sources = bound(expression.replace("object", "params"), {"paramRef": SIZES}, **options)
    [problem] = check(sources, around=context([manifest(secret)]))
    assert (problem.severity, "aHVudGVy" in repr(problem)) == ("error", False)


def test_an_expression_past_the_cost_limit_fails_by_the_failure_policy():
    costly = "object.spec.parts.all(a, object.spec.region.matches(object.spec.region + 'b') || true)"
    value = queue(parts=[{}] * 50, region="a" * 2000)
    assert verdict(bound(costly), value) == DENIED
    assert verdict(bound(costly, failurePolicy="Ignore"), value) == PASSED


def test_v1beta1_and_audit_are_understood_and_policies_are_exempt():
    sources = bound("false", {"validationActions": ["Audit"]}, version="v1beta1")
    assert verdict(sources) == [("policy.cluster.p", "warning")]
    assert verdict(sources, sources[0].value) == PASSED


@pytest.mark.parametrize("expression", ["object.spec.", "params.a == 1", "variables.nope", "'a'.startWith('a')"])
def test_a_policy_that_does_not_compile_is_reported_once_and_not_run(expression):
    [finding] = AdmissionPolicies(bound(expression), context()).findings()
    assert (finding.rule, finding.severity) == DENIED[0]
    assert finding.field == "spec.validations[0].expression"
    assert verdict(bound(expression)) == PASSED


def test_a_binding_without_its_policy_is_a_warning():
    [finding] = AdmissionPolicies(bound("false")[1:], context()).findings()
    assert (finding.rule, finding.severity, finding.field) == (*NOT_CHECKED[0], "spec.policyName")


@pytest.mark.parametrize("junk", [None, 1, "a", [None, 1, []], {"a": []}])
def test_fields_of_the_wrong_type_break_nothing(junk):
    match = dict.fromkeys(("resourceRules", "objectSelector", "namespaceSelector", "matchPolicy"), junk)
    sources = bound("object.kind == ''", {"matchResources": match | {"resourceRules": []}, "paramRef": junk})
    kinds = [("v1", "Pod"), ("v1", "Service"), ("v1", "Secret"), ("batch/v1", "CronJob"), ("apps/v1", "Deployment")]
    for api_version, kind in kinds:
        value = builtin(kind, api_version=api_version, spec=junk, stringData=junk, metadata=junk)
        assert verdict(sources, value) in (DENIED, NOT_CHECKED)
