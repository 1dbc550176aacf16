"""Kyverno's ValidatingPolicies are run, and other policies that a cluster enforces are named."""

import json

import pytest

from crdgate.core.cache import MemoryCache
from tests.support.engine import check_files
from tests.support.malformed import JUNK, with_each_field_set

PODS = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["pods"]}
OWNED = "'owner' in object.metadata.?labels.orValue({})"
PASSED, NOT_RUN = [], [("coverage.unresolved", "warning")]
DENIED, WARNED = [("policy.cluster.p", "error")], [("policy.cluster.p", "warning")]


def make(api_version, kind, name="p", namespace=None, **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def kyverno(kind, namespace=None, **spec):
    return make("policies.kyverno.io/v1", kind, namespace=namespace, spec=spec)


def policy(expression=OWNED, namespace=None, match=None, **spec):
    kind = "NamespacedValidatingPolicy" if namespace else "ValidatingPolicy"
    constraints = {"resourceRules": [PODS], **(match or {})}
    return kyverno(kind, namespace, matchConstraints=constraints, validations=[{"expression": expression}], **spec)


def conditions(expression):
    return [{"name": "only", "expression": expression}]


def exception(expression="object.metadata.name == 'web'", kind="ValidatingPolicy", **spec):
    references = [{"name": "p", "kind": kind}]
    return kyverno("PolicyException", "shop", policyRefs=references, matchConditions=conditions(expression), **spec)


def workload(kind="Pod", namespace="shop", **labels):
    spec = {"containers": [{"name": "web", "image": "web:1"}]}
    template = {"metadata": {"labels": {"app": "web", **labels}}, "spec": spec}
    if kind == "Pod":
        pod = make("v1", kind, "web", namespace, spec=spec)
        return pod | {"metadata": pod["metadata"] | template["metadata"]}
    if kind == "CronJob":
        spec["restartPolicy"] = "Never"
        jobs = {"schedule": "0 * * * *", "jobTemplate": {"spec": {"template": template}}}
        return make("batch/v1", kind, "web", namespace, spec=jobs)
    return make(
        "apps/v1", kind, "web", namespace, spec={"selector": {"matchLabels": {"app": "web"}}, "template": template}
    )


def findings(*objects, **options):
    result = check_files({f"{index}.json": value for index, value in enumerate(objects)}, **options)
    return [finding for finding in result.findings if finding.rule != "coverage.no-schema"]


def verdict(*objects, **options):
    return [(finding.rule, finding.severity) for finding in findings(*objects, **options)]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (policy(), DENIED),
        (policy("object.metadata.labels.app == 'web'"), PASSED),
        (policy(validationActions=["Audit"]), WARNED),
        (policy(evaluation={"admission": {"enabled": False}}), PASSED),
        (policy(evaluation={"mode": "JSON"}), PASSED),
        (
            policy("variables.count > 1", variables=[{"name": "count", "expression": "size(object.spec.containers)"}]),
            DENIED,
        ),
        (policy("object.spec.containers.orValue([]).size() == 1"), PASSED),
        (policy("object.metadata.labels.owner != ''", failurePolicy="Ignore"), DENIED),
        (policy(matchConditions=conditions("object.metadata.labels.app == 'db'")), PASSED),
        (policy(matchConditions=conditions("namespaceObject.metadata.name == 'bank'")), PASSED),
        (policy("true", matchConditions=conditions("object.metadata.labels.owner != ''")), DENIED),
        (policy(matchConditions=conditions("object.metadata.labels.owner != ''"), failurePolicy="Ignore"), PASSED),
        (policy(namespace="shop"), DENIED),
        (policy(namespace="bank"), PASSED),
        (policy(namespace="shop") | {"metadata": {"name": "p"}}, NOT_RUN),
        (policy("request.userInfo.username == 'ann'"), NOT_RUN),
        (policy("resource.List('v1', 'pods', 'shop').items.size() < 9"), NOT_RUN),
        (policy("image(object.spec.containers[0].image).registry() == 'a'"), NOT_RUN),
        (policy("variables.a", variables=[{"name": name, "expression": "http.Get('a').b"} for name in "ab"]), NOT_RUN),
        (policy("globalContext.Get('a', '') == 1", validationActions=["Audit"]), PASSED),
    ],
)
@pytest.mark.parametrize("kind", ["Pod", "Deployment", "CronJob"])
def test_a_policy_on_pods_has_one_verdict_on_pods_and_their_controllers(given, expected, kind):
    assert verdict(given, workload(kind)) == expected


def test_a_denial_names_kyverno_and_points_into_the_template():
    given = policy("object.spec.containers.all(c, c.image.startsWith('registry/'))")
    given["spec"]["validations"][0]["messageExpression"] = "'no ' + object.spec.containers[0].image"
    [finding] = findings(given, workload("Deployment"))
    assert finding.message == "Kyverno would deny this object: no web:1"
    assert (finding.file, finding.field) == ("1.json", "spec.template.spec.containers[0].image")


def test_an_expression_that_is_not_cel_is_an_error_in_the_policy():
    [finding] = findings(policy("object.spec ==", validationActions=["Audit"]), workload())
    assert (finding.severity, finding.file, finding.field) == ("error", "0.json", "spec.validations[0].expression")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (policy(autogen={"podControllers": {"controllers": []}}), PASSED),
        (policy(autogen={"podControllers": {"controllers": ["cronjobs"]}}), PASSED),
        (policy(autogen={"podControllers": {"controllers": ["deployments"]}}), DENIED),
        (policy(match={"objectSelector": {"matchLabels": {"app": "web"}}}), PASSED),
        (policy(match={"resourceRules": [PODS, PODS]}), PASSED),
        (policy(match={"resourceRules": [PODS | {"resourceNames": ["web"]}]}), PASSED),
        (policy(match={"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "bank"}}}), PASSED),
        (policy("object.metadata.namespace == 'shop'"), PASSED),
    ],
)
def test_autogen_follows_the_policy(given, expected):
    assert verdict(given, workload("Deployment")) == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (exception(), PASSED),
        (exception("object.metadata.name == 'db'"), DENIED),
        (exception(kind="ImageValidatingPolicy"), DENIED),
        (exception(expiresAt="2020-01-01T00:00:00Z"), DENIED),
        (exception(expiresAt="2999-01-01T00:00:00Z"), PASSED),
        (exception(images=["web:1"]), PASSED),
        (exception(images=["web:2"]), DENIED),
        (exception("request.userInfo.username == 'ann'"), NOT_RUN),
        (exception("resource.Get('v1', 'pods', 'a', 'b') != null"), NOT_RUN),
    ],
)
def test_an_exception_exempts_what_it_matches(given, expected):
    allowed = policy("object.spec.containers.all(c, c.image in exceptions.allowedImages)")
    assert verdict(allowed, given, workload("Deployment")) == expected


def config(filters="[Event,*,*]", **data):
    return make("v1", "ConfigMap", "kyverno", "security", data={"resourceFilters": filters, **data})


ONLY_BANK = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "bank"}}}


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([workload(namespace="kube-system")], PASSED),
        ([workload(namespace="kyverno")], PASSED),
        ([workload("ReplicaSet")], PASSED),
        ([workload(namespace=None)], DENIED),
        ([workload(namespace="kube-system"), config()], DENIED),
        ([workload(), config("[*/*,sh*,*]")], PASSED),
        ([workload(), config("[Event,*,*] [v1/Pod,shop,web]")], PASSED),
        ([workload(), config("[Pod/binding,*,*][Pod/?*,*,*][Pod,shop,db]")], DENIED),
        ([workload("Deployment"), config("[apps/v1/Deployment,*,*]")], PASSED),
        ([workload(), config(webhooks=json.dumps(ONLY_BANK))], PASSED),
        ([workload(), config(webhooks=json.dumps([ONLY_BANK]))], PASSED),
        ([workload(), config(webhooks="{")], DENIED),
    ],
)
def test_kyvernos_settings_exclude_objects(objects, expected):
    assert verdict(policy(), *objects) == expected


def cluster_policy(*rules, **spec):
    return make("kyverno.io/v1", "ClusterPolicy", spec={"rules": list(rules), **spec})


def mutation(kind):
    return {"match": {"any": [{"resources": {"kinds": [kind]}}]}, "mutate": {"patchStrategicMerge": {}}}


@pytest.mark.parametrize(
    ("mutator", "expected"),
    [
        (kyverno("MutatingPolicy", matchConstraints={"resourceRules": [PODS]}), WARNED),
        (kyverno("MutatingPolicy", matchConstraints={"resourceRules": [PODS | {"resources": ["secrets"]}]}), DENIED),
        (cluster_policy(mutation("Pod")), WARNED),
        (cluster_policy(mutation("Secret")), DENIED),
    ],
)
def test_a_denial_only_warns_if_kyverno_may_mutate_the_object(mutator, expected):
    assert verdict(policy(), mutator, workload("Deployment")) == expected


def test_a_cached_verdict_follows_the_exceptions_and_settings():
    cache, objects = MemoryCache(), (workload(), policy())
    for more, expected in (
        ([], DENIED),
        ([exception()], PASSED),
        ([config()], DENIED),
        ([config("[Pod,*,*]")], PASSED),
    ):
        assert verdict(*objects, *more, cache=cache) == expected


VALIDATE, ENFORCE = {"validate": {"message": "a"}}, [{"action": "Enforce", "namespaces": ["shop"]}]


def constraint(**spec):
    return make("constraints.gatekeeper.sh/v1beta1", "K8sRequiredLabels", spec=spec)


def scoped(point):
    actions = [{"action": "deny", "enforcementPoints": [{"name": point}]}]
    return constraint(enforcementAction="scoped", scopedEnforcementActions=actions)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (cluster_policy(VALIDATE), PASSED),
        (cluster_policy(VALIDATE, validationFailureAction="enforce"), NOT_RUN),
        (cluster_policy(VALIDATE, validationFailureAction="Enforce", admission=False), PASSED),
        (cluster_policy(VALIDATE, validationFailureActionOverrides=ENFORCE), NOT_RUN),
        (cluster_policy({"validate": {"failureAction": "Enforce"}}), NOT_RUN),
        (cluster_policy({"validate": {"failureAction": "Audit"}}, validationFailureAction="Enforce"), PASSED),
        (cluster_policy({"validate": {"failureAction": "Audit", "failureActionOverrides": ENFORCE}}), NOT_RUN),
        (cluster_policy({"verifyImages": [{"failureAction": "Enforce"}]}), NOT_RUN),
        (cluster_policy(mutation("Pod"), {"generate": {"kind": "Secret"}}, validationFailureAction="Enforce"), PASSED),
        (kyverno("ImageValidatingPolicy"), NOT_RUN),
        (kyverno("ImageValidatingPolicy", validationActions=["Audit", "Warn"]), PASSED),
        (kyverno("GeneratingPolicy"), PASSED),
        (constraint(), NOT_RUN),
        (constraint(enforcementAction="dryrun"), PASSED),
        (scoped("*"), NOT_RUN),
        (scoped("audit.gatekeeper.sh"), PASSED),
        (make("policies.kubewarden.io/v1", "ClusterAdmissionPolicy", spec={}), NOT_RUN),
        (make("policies.kubewarden.io/v1", "ClusterAdmissionPolicy", spec={"mode": "monitor"}), PASSED),
    ],
)
def test_another_policy_is_named_if_it_denies(given, expected):
    assert verdict(given, workload()) == expected


@pytest.mark.parametrize("junk", JUNK)
def test_no_value_of_the_wrong_type_crashes_the_check(junk):
    autogen = {"podControllers": {"controllers": ["deployments"]}}
    sound = [
        policy(match=ONLY_BANK | {"objectSelector": {}}, autogen=autogen, validationActions=["Deny"]),
        exception(images=["a"], expiresAt="2999-01-01T00:00:00Z"),
        cluster_policy(mutation("Pod"), {"verifyImages": [{"failureAction": "Enforce"}]}),
        kyverno("MutatingPolicy", matchConstraints={"resourceRules": [PODS]}),
        scoped("*"),
    ]
    for index, value in enumerate(sound):
        for broken in with_each_field_set(value, junk):
            objects = (*sound[:index], broken, *sound[index + 1 :], workload("Deployment", "bank"))
            assert all(finding.file for finding in findings(*objects))
