"""Built-in kinds: versions, decoding, required fields and names. The tables are replayed on a real API server."""

import json

import pytest
import yaml

from crdgate.admission.builtin import admit_builtin
from crdgate.admission.merge import Method
from crdgate.admission.problems import describe
from crdgate.core.findings import format_path
from crdgate.core.kube_version import DEFAULT_MINOR, NEWEST_BUNDLED_MINOR, KubeVersion
from crdgate.core.lifecycle import LIFECYCLES
from crdgate.schemas.builtin import OLDEST_BUNDLED_MINOR, builtins_for
from crdgate.schemas.builtin.compact import compact, kind_key
from crdgate.source.objects import Manifest
from tests.support.builtin_schemas import bundled

BUNDLED = range(OLDEST_BUNDLED_MINOR, NEWEST_BUNDLED_MINOR + 1)


def make(what, body="", name="web"):
    api_version, kind = what.split()
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **yaml.safe_load(f"{{{body}}}")}


def deployment(container="", spec="", pod=""):
    pod_spec = f"containers: [{{name: c, image: i, {container}}}], {pod}"
    template = f"metadata: {{labels: {{a: b}}, creationTimestamp: null}}, spec: {{{pod_spec}}}"
    return make(
        "apps/v1 Deployment", f"spec: {{selector: {{matchLabels: {{a: b}}}}, template: {{{template}}}, {spec}}}"
    )


def memory(quantity):
    return deployment(f"resources: {{requests: {{memory: {quantity}}}}}")


def admit(obj, minor=DEFAULT_MINOR, old=None):
    kube_version = KubeVersion(minor)
    return admit_builtin(Manifest(obj, None), old, builtins_for(kube_version), kube_version, Method.UNKNOWN)


def problems_of(obj, minor=DEFAULT_MINOR, old=None):
    problems, outcome, kind = admit(obj, minor, old)
    return [*problems, *(describe(outcome, obj["kind"], kind.schema) if outcome else ())]


C, NAME = "spec.template.spec.containers[0]", "metadata.name"
JOB = "template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}"
CRON_JOB = f"spec: {{schedule: '@daily', jobTemplate: {{spec: {{{JOB}}}}}}}"
SERVICE = "spec: {ports: [{port: 80}]}"
API_SERVICE = "spec: {group: ex.io, version: v1, groupPriorityMinimum: 1, versionPriority: 1}"
ADDRESS = "spec: {parentRef: {resource: services, name: web}}"
LEASE = "coordination.k8s.io/v1 Lease"

# An object, and the one field that is refused or dropped, if any.
CASES = {
    "a plain Deployment": (deployment(), None),
    "nulls": (deployment("env: null, args: [null]", "replicas: null", "volumes: null"), None),
    "an empty status": (deployment() | {"status": {}}, None),
    "a status that is incomplete": (deployment() | {"status": {"conditions": [{}]}}, None),
    "a status of the wrong type": (deployment() | {"status": {"replicas": "1"}}, "status.replicas"),
    "null template metadata": (
        make("v1 PodTemplate", "template: {metadata: null, spec: {containers: [{name: c, image: i}]}}"),
        None,
    ),
    "an unknown field": (deployment("imagePolicy: x"), f"{C}.imagePolicy"),
    "a field in the wrong case": (deployment(spec="Replicas: 1"), "spec.Replicas"),
    "a number for a string": (deployment("env: [{name: A, value: 80}]"), f"{C}.env[0].value"),
    "a string for a number": (deployment(spec="replicas: '1'"), "spec.replicas"),
    "a fraction for an integer": (deployment(spec="replicas: 1.5"), "spec.replicas"),
    "the largest int32": (deployment(spec="replicas: 2147483647"), None),
    "more than an int32": (deployment(spec="replicas: 2147483648"), "spec.replicas"),
    "a port by name": (deployment("readinessProbe: {tcpSocket: {port: http}}"), None),
    "a boolean port": (deployment("readinessProbe: {tcpSocket: {port: true}}"), f"{C}.readinessProbe.tcpSocket.port"),
    "a huge surge": (
        deployment(spec="strategy: {rollingUpdate: {maxSurge: 4294967296}}"),
        "spec.strategy.rollingUpdate.maxSurge",
    ),
    **{f"the quantity {text}": (memory(text), None) for text in ("1Gi", "0.5", "129e6", "' 1Gi '", "null", "1E", "5.")},
    **{
        f"the quantity {text}": (memory(text), f"{C}.resources.requests.memory")
        for text in ("1GB", "1gi", "1K", "1 Gi", "''", "true", "[1]", '"1Gi\\n"')
    },
    "base64 over several lines": (make("v1 Secret", 'data: {a: "YW\\nJj\\n", b: "", c: null}'), None),
    "base64 without padding": (make("v1 Secret", "data: {a: YQ}"), "data.a"),
    "base64 with a space": (make("v1 Secret", "data: {a: YW Jj}"), "data.a"),
    "base64 for URLs": (make("v1 ConfigMap", "binaryData: {a: a-_a}"), "binaryData.a"),
    "a time in microseconds": (make(LEASE, "spec: {renewTime: '2026-01-31T09:00:00.000000Z'}"), None),
    "a time that lacks microseconds": (make(LEASE, "spec: {renewTime: '2026-01-31T09:00:00Z'}"), "spec.renewTime"),
    "a date for a time": (
        make("v1 Node", "spec: {taints: [{key: a, effect: NoExecute, timeAdded: '2026-01-31'}]}"),
        "spec.taints[0].timeAdded",
    ),
    "anything in a raw extension": (make("apps/v1 ControllerRevision", "revision: 1, data: {a: [{b: 1}]}"), None),
    "a container with no image": (make("v1 Pod", "spec: {containers: [{name: c}]}"), "spec.containers[0].image"),
    "an empty image": (make("v1 Pod", "spec: {containers: [{name: c, image: ''}]}"), "spec.containers[0].image"),
    "a pod with no spec": (make("v1 Pod"), "spec.containers"),
    "a reference with no key": (
        deployment("env: [{name: A, valueFrom: {secretKeyRef: {name: s}}}]"),
        f"{C}.env[0].valueFrom.secretKeyRef.key",
    ),
    "a value published as required": (make("scheduling.k8s.io/v1 PriorityClass"), None),
    "a header published as needing a value": (
        deployment("livenessProbe: {httpGet: {port: 80, httpHeaders: [{name: a}]}}"),
        None,
    ),
    "an apiGroup published as required": (
        make("rbac.authorization.k8s.io/v1 RoleBinding", "roleRef: {kind: Role, name: r}"),
        None,
    ),
    "a value that is not allowed": (deployment("imagePullPolicy: always"), f"{C}.imagePullPolicy"),
    "an empty value that is defaulted": (deployment("imagePullPolicy: ''"), None),
    "a role with a colon": (make("rbac.authorization.k8s.io/v1 ClusterRole", name="system:Reader"), None),
    "a role with a slash": (make("rbac.authorization.k8s.io/v1 Role", name="a/b"), NAME),
    "a ConfigMap with a dot": (make("v1 ConfigMap", name="a.b"), None),
    "a ConfigMap with no name": (make("v1 ConfigMap", name=None), NAME),
    "a LimitRange with capitals": (make("v1 LimitRange", name="Limits"), NAME),
    "a Namespace with a dot": (make("v1 Namespace", name="a.b"), NAME),
    "a Namespace that starts with a digit": (make("v1 Namespace", name="1a"), None),
    "a Service that starts with a digit": (make("v1 Service", SERVICE, "1a"), NAME),
    "the longest CronJob name": (make("batch/v1 CronJob", CRON_JOB, "a" * 52), None),
    "a longer CronJob name": (make("batch/v1 CronJob", CRON_JOB, "a" * 53), NAME),
    "the longest Job name": (make("batch/v1 Job", f"spec: {{{JOB}}}", "a" * 63), None),
    "a longer Job name": (make("batch/v1 Job", f"spec: {{{JOB}}}", "a" * 64), NAME),
    "a reserved priority": (make("scheduling.k8s.io/v1 PriorityClass", name="system-mine"), NAME),
    "an APIService named for its API": (make("apiregistration.k8s.io/v1 APIService", API_SERVICE, "v1.ex.io"), None),
    "an APIService named otherwise": (make("apiregistration.k8s.io/v1 APIService", API_SERVICE), NAME),
    "an IPv6 address": (make("networking.k8s.io/v1 IPAddress", ADDRESS, "2001:db8::1"), None),
    "an IPv6 address written at length": (make("networking.k8s.io/v1 IPAddress", ADDRESS, "2001:db8:0::1"), NAME),
    "a CSIDriver with capitals": (make("storage.k8s.io/v1 CSIDriver", name="Disk.ex.io"), NAME),
    "a CSIDriver with a long name": (make("storage.k8s.io/v1 CSIDriver", name="a" * 64), None),
    "a review with no name": (make("authentication.k8s.io/v1 SelfSubjectReview", name=None), None),
    "metadata that is no object": (make("v1 ConfigMap", "metadata: [a]"), "metadata"),
    "a bad label": (make("v1 ConfigMap", "metadata: {name: a, labels: {a: b c}}"), "metadata.labels.a"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_fault_is_named_once_at_its_field(case):
    obj, field = CASES[case]
    before = json.dumps(obj)
    assert [format_path(problem.path) for problem in problems_of(obj)] == ([field] if field else [])
    assert json.dumps(obj) == before


@pytest.mark.parametrize("case", CASES)
def test_the_real_server_gives_the_same_verdict(case, apiserver):
    obj, field = CASES[case]
    url = apiserver.collection(obj | {"metadata": {}})
    reply = apiserver.client.post(url, json=obj, params={"dryRun": "All", "fieldValidation": "Strict"})
    assert reply.status_code in ((400, 422) if field else (201,)), reply.text


def test_the_bundle_is_what_the_real_server_publishes(apiserver):
    minor = int(apiserver.client.get("/version").json()["minor"].rstrip("+"))
    paths = ("api/v1", "apis/apps/v1", "apis/apiextensions.k8s.io/v1")
    live = compact(*([apiserver.client.get(root + path).json() for path in paths] for root in ("/", "/openapi/v3/")))
    shipped = bundled(minor)
    assert live["kinds"]["apps/v1 Deployment"]["plural"] == "deployments"
    assert all(kind.items() <= shipped["kinds"][key].items() for key, kind in live["kinds"].items())
    assert all(schema == shipped["definitions"][name] for name, schema in live["definitions"].items())


@pytest.mark.parametrize("minor", BUNDLED)
def test_the_lifecycle_table_agrees_with_what_each_server_served(minor):
    table = {kind_key(*key): lifecycle for key, lifecycle in LIFECYCLES.items() if lifecycle.is_served(minor)}
    served = bundled(minor)["kinds"]
    assert table.keys() == served.keys()
    for key, lifecycle in table.items():
        assert lifecycle.off_by_default == ("off_by_default" in served[key]), key
        assert lifecycle.off_by_default or lifecycle.is_deprecated(minor) == ("deprecated" in served[key]), key


@pytest.mark.parametrize("minor", [11, 16, 22, 28, *BUNDLED, 40])
def test_every_kind_can_be_validated_in_every_kube_version(minor):
    for key, lifecycle in LIFECYCLES.items():
        problems = problems_of(make(kind_key(*key), "nonsense: 1"), minor)
        assert all(problem.help for problem in problems), key
        refused = any(
            problem.rule == "admission.version-unserved" and problem.severity == "error" for problem in problems
        )
        assert refused != lifecycle.is_served(minor), key


UNSERVED, DEPRECATED, UNKNOWN = "admission.version-unserved", "admission.version-deprecated", "admission.unknown-kind"


@pytest.mark.parametrize(
    ("what", "minor", "rule", "severity", "words"),
    [
        ("policy/v1beta1 PodDisruptionBudget", 25, UNSERVED, "error", "Use policy/v1,"),
        ("policy/v1beta1 PodDisruptionBudget", 24, DEPRECATED, "warning", "1.25 no longer"),
        ("policy/v1beta1 PodSecurityPolicy", 34, UNSERVED, "error", "Pod Security admission"),
        ("extensions/v1beta1 Ingress", 40, UNSERVED, "error", "Use networking.k8s.io/v1,"),
        ("extensions/v1beta1 Ingress", 15, DEPRECATED, "warning", "Use networking.k8s.io/v1beta1,"),
        ("extensions/v1beta1 Deployment", 15, DEPRECATED, "warning", "Use apps/v1,"),
        ("autoscaling/v2beta2 HorizontalPodAutoscaler", 26, UNSERVED, "error", "Use autoscaling/v2,"),
        ("batch/v1 CronJob", 20, UNSERVED, "error", "Use batch/v1beta1,"),
        ("v1 Endpoints", 33, DEPRECATED, "warning", "EndpointSlice"),
        ("resource.k8s.io/v1beta1 DeviceClass", 32, UNSERVED, "warning", "off by default"),
        ("apps/v2 Deployment", 34, UNSERVED, "error", "Use apps/v1,"),
        ("apps/v2 Deployment", 37, UNSERVED, "error", "Use apps/v1,"),
        ("apps/v2 Deployment", 38, UNSERVED, "warning", "Unless 1.38 added it"),
        ("storagemigration.k8s.io/v1alpha1 StorageVersionMigration", 35, UNSERVED, "error", "v1beta1"),
        ("admissionregistration.k8s.io/v1 MutatingAdmissionPolicy", 35, UNSERVED, "error", "came in Kubernetes 1.36"),
        ("v1 Deployment", 38, UNKNOWN, "error", "Use apps/v1,"),
        ("apps/v1 Service", 34, UNKNOWN, "error", "Use v1,"),
        ("apps/v1 deployment", 34, UNKNOWN, "error", "Did you mean Deployment?"),
        ("apps Deployment", 34, UNKNOWN, "error", "lacks a version"),
        ("ex.io Queue", 34, UNKNOWN, "error", "lacks a version"),
        ("ex.io/shop/v1 Queue", 34, UNKNOWN, "error", "more than one '/'"),
    ],
)
def test_a_wrong_version_or_kind_names_the_right_one(what, minor, rule, severity, words):
    [problem] = problems_of(make(what), minor)
    assert (problem.rule, problem.severity) == (rule, severity)
    assert words in f"{problem.message} {problem.help}"


@pytest.mark.parametrize(
    "group", ["gateway.networking.k8s.io", "snapshot.storage.k8s.io", "autoscaling.k8s.io", "ex.io"]
)
def test_the_groups_of_crds_are_not_built_in(group):
    assert admit(make(f"{group}/v1 Thing")) is None


def test_a_version_older_than_the_bundle_has_its_metadata_checked_and_no_outcome():
    problems, outcome, _ = admit(make("batch/v1beta1 CronJob", "metadata: {name: a, labels: {a: 1}}, spec: 1"), 20)
    assert ([problem.path for problem in problems], outcome) == ([("metadata", "labels", "a")], None)


def test_fields_follow_the_kube_version():
    obj = deployment(pod="hostnameOverride: a")
    assert [problem.rule for problem in problems_of(obj, 33)] == ["admission.unknown-field"]
    assert problems_of(obj, 34) == []


def test_a_stand_in_is_named_outside_the_bundled_range():
    assert builtins_for(KubeVersion(31)).stand_in is None
    assert "Kubernetes 1.29 stood in for those of 1.20" in builtins_for(KubeVersion(20)).stand_in
    assert "Kubernetes 1.37 stood in for those of 1.39" in builtins_for(KubeVersion(39)).stand_in


def test_schemas_keep_list_keys_and_defaults():
    ports = builtins_for(KubeVersion()).find("", "v1", "Service").schema.child("spec").child("ports")
    assert (ports.list_type, ports.list_keys, ports.items.child("protocol").default) == (
        "map",
        ["port", "protocol"],
        "TCP",
    )


@pytest.mark.parametrize(
    ("quantity", "advice"),
    [("1GB", "1Gi, or 1G "), ("512mi", "512Mi?"), ("4K", "4Ki, or 4k "), ("2 cores", "2, with no unit")],
)
def test_a_bad_quantity_is_shown_with_the_right_unit(quantity, advice):
    [problem] = problems_of(memory(quantity))
    assert quantity in problem.message
    assert advice in problem.help


@pytest.mark.parametrize(
    "body",
    ["data: {a: no-7654321}", "stringData: {a: 7654321}", "data: [a7654321]", "date: {a: a7654321}", "data: a7654321"],
)
def test_a_secrets_values_are_never_shown(body):
    problems = problems_of(make("v1 Secret", body))
    assert problems
    assert "7654321" not in repr(problems)


def test_an_update_is_validated_against_an_old_object_that_could_have_been_stored():
    old = deployment()
    old["spec"]["selector"] = {"matchLabels": {"a": "c"}}
    assert [problem.path for problem in problems_of(deployment(), old=old)] == [("spec", "selector")]
    assert problems_of(deployment(), old=old | {"spec": {"selector": "a=c"}}) == []
