"""ValidatingAdmissionPolicies get the same verdicts and messages from crdgate as from a real kube-apiserver."""

import copy
import json
import random
import re
from collections import Counter

import pytest

from crdgate.admission.api_server import ApiServer
from crdgate.core.kube_version import KubeVersion
from crdgate.policy.admission_policies import AdmissionPolicies
from crdgate.policy.admission_policies.request import AdmissionRequest
from crdgate.policy.admission_policies.unknown import PartialObject, Unknown, UnknownLog
from crdgate.policy.subject import TargetContext
from crdgate.schemas.catalog import Catalog, Definition
from crdgate.schemas.sources.snapshot.model import Snapshot
from crdgate.source.manifests import read_manifests
from crdgate.source.objects import Manifest
from tests.support.engine import INTEGER, TEXT, crd, struct
from tests.support.programs import wait_for

SEED, POLICIES, REQUESTS_EACH = 6, 110, 8
GROUP, CASE = "bound.example.com", "bound.example.com/case"
API = "admissionregistration.k8s.io/v1"
NAMESPACES = {"bound-prod": {"tier": "prod", "team": "a"}, "bound-dev": {"tier": "dev"}, "bound-bare": {}}
KINDS = {"Crate": f"{GROUP}/v1", "Depot": f"{GROUP}/v1", "Deployment": "apps/v1"}
GROUPS = {"Crate": GROUP, "Depot": GROUP, "Deployment": "apps"}

COMMON = [
    "object.spec.replicas >= 2",
    "object.spec.replicas % 2 == 1",
    "variables.twice < 6",
    "variables.owner == 'ann'",
    "object.spec.replicas > 1 || variables.owner == 'bob'",
    "oldObject == null || object.spec.replicas >= oldObject.spec.replicas",
    "object.spec.replicas != oldObject.spec.replicas",
    "request.operation == 'CREATE'",
    "request.name != 'b' && request.kind.version == 'v1'",
    "request.requestKind.version == request.resource.version && object.apiVersion.endsWith('/v1')",
    "request.namespace != 'bound-dev'",
    "namespaceObject.metadata.labels.tier == 'prod'",
    "namespaceObject == null || 'team' in namespaceObject.metadata.labels",
    "object.metadata.labels.?colour.orValue('') != 'red'",
    "object.spec.replicas.orValue(0) >= 2",
]
CUSTOM = ["object.spec.mode == 'durable'", "object.spec.note.size() > 1", "has(object.spec.note)"]
DEPLOYMENT = [
    "object.spec.template.spec.containers.all(c, c.imagePullPolicy == 'Always')",
    "object.spec.template.spec.containers.all(c, c.resources.limits.cpu in ['500m', '2'])",
    "object.spec.template.spec.containers.all(c, c.securityContext.privileged == false)",
    "!has(object.spec.template.spec.hostNetwork)",
    "object.spec.strategy.type == 'RollingUpdate'",
]
WITH_PARAMS = [
    "object.spec.replicas >= int(params.metadata.labels.least)",
    "params == null || params.metadata.name != 'high'",
]
CONDITIONS = [
    "object.spec.replicas != 3",
    "object.metadata.labels.colour != 'red'",
    "request.operation == 'CREATE' || object.spec.replicas > 1",
    "object.metadata.name != 'b'",
]
MESSAGES = [
    {},
    {"message": "  plain words "},
    {"messageExpression": "'got ' + string(variables.twice) + ' in ' + request.operation"},
    {"messageExpression": "'owner ' + string(variables.owner)", "message": "no owner"},
    {"messageExpression": "'two\\nlines'"},
    {"messageExpression": "' '", "message": "blank"},
]


def definition(kind, scope):
    made = crd(struct(replicas=INTEGER, note=TEXT, mode={**TEXT, "default": "durable"}), kind, scope)
    made["metadata"]["name"], made["spec"]["group"] = f"{kind.lower()}s.{GROUP}", GROUP
    made["spec"]["versions"].append({**made["spec"]["versions"][0], "name": "v2", "storage": False})
    return made


def make(api_version, kind, name, namespace=None, labels=None, **fields):
    metadata = {"name": name, "labels": labels or {}} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


CRDS = [definition("Crate", "Namespaced"), definition("Depot", "Cluster")]
# Params are of built-in kinds, since the server takes up to 30 s to accept a new CRD as a paramKind.
SURROUNDINGS = [
    *(make("v1", "Namespace", name, labels={**labels, "least": "2"}) for name, labels in NAMESPACES.items()),
    *(
        make("coordination.k8s.io/v1", "Lease", name, namespace, {"least": least, "set": "sizes"})
        for name, namespace, least in (
            ("low", "bound-prod", "2"),
            ("high", "bound-prod", "4"),
            ("low", "bound-dev", "3"),
        )
    ),
]
LEASE, NAMESPACE = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}, {"apiVersion": "v1", "kind": "Namespace"}


def sometimes(rng, chance, **fields):
    return fields if rng.random() < chance else {}


def selector(rng, key, values):
    operator = rng.choice(["In", "NotIn", "NotIn", "Exists", "DoesNotExist"])
    term = {"key": key, "operator": operator} | ({"values": [rng.choice(values)]} if "In" in operator else {})
    return {"matchExpressions": [term]}


def rule(rng, kind):
    plural = f"{kind.lower()}s"
    return {
        "apiGroups": [rng.choice([GROUPS[kind], "*"])],
        "apiVersions": [rng.choice(["*", "v1"] if kind == "Deployment" else ["*", "v1", "v2"])],
        "operations": rng.choice([["*"]] * 4 + [["CREATE", "UPDATE"]] * 4 + [["CREATE"], ["UPDATE", "DELETE"]]),
        "resources": [rng.choice([plural] * 12 + [f"{plural}/*", f"{plural}/status"])],
        **sometimes(rng, 0.1, resourceNames=["a"]),
        **sometimes(rng, 0.1, scope=rng.choice(["Cluster", "Namespaced", "*"])),
    }


def criteria(rng, kind):
    key, values = rng.choice([("tier", ["prod", "dev"]), ("kubernetes.io/metadata.name", list(NAMESPACES))])
    return {
        **sometimes(rng, 0.12, namespaceSelector=selector(rng, key, values)),
        **sometimes(rng, 0.08, objectSelector=selector(rng, "colour", ["red", "blue"])),
        **sometimes(rng, 0.1, excludeResourceRules=[{**rule(rng, kind), "resourceNames": ["b"]}]),
        **sometimes(rng, 0.15, matchPolicy="Exact"),
    }


def bound_policy(name, policy, binding):
    """Whatever else it says, the policy applies only to objects labelled with its name."""
    policy["matchConstraints"].setdefault("objectSelector", {})["matchLabels"] = {CASE: name}
    return [
        make(API, "ValidatingAdmissionPolicy", name, labels={CASE: name}, spec=policy),
        make(API, "ValidatingAdmissionPolicyBinding", name, labels={CASE: name}, spec={"policyName": name, **binding}),
    ]


def random_policy(rng, name, kind):
    params = sometimes(rng, 0.4, paramKind=rng.choice([LEASE, LEASE, LEASE, NAMESPACE]))
    pool = COMMON + (DEPLOYMENT * 3 if kind == "Deployment" else CUSTOM) + WITH_PARAMS * 5 * len(params)
    conditions = [{"name": f"c{i}", "expression": condition} for i, condition in enumerate(rng.sample(CONDITIONS, 2))]
    policy = {
        "matchConstraints": {"resourceRules": [rule(rng, kind)], **criteria(rng, kind)},
        "variables": [
            {"name": "count", "expression": "object.spec.replicas"},
            {"name": "twice", "expression": "variables.count * 2"},
            {"name": "owner", "expression": "object.metadata.annotations.owner"},
        ],
        "validations": [
            {"expression": expression, **rng.choice(MESSAGES)} for expression in rng.sample(pool, rng.randint(1, 3))
        ],
        **params,
        **sometimes(rng, 0.25, matchConditions=conditions),
        **sometimes(rng, 0.3, failurePolicy="Ignore"),
        **sometimes(rng, 0.1, auditAnnotations=[{"key": "owner", "valueExpression": "string(variables.owner)"}]),
    }
    names = ["bound-prod", "bound-none"] if params.get("paramKind") == NAMESPACE else ["low", "high"]
    reference = {
        **rng.choice([{"name": rng.choice(names)}, {"selector": {"matchLabels": {"set": "sizes"}}}]),
        **sometimes(rng, 0.4, namespace="bound-prod"),
        "parameterNotFoundAction": rng.choice(["Allow", "Deny"]),
    }
    binding = {
        "validationActions": rng.choice([["Deny"], ["Warn"], ["Deny", "Audit"], ["Warn", "Audit"]]),
        "matchResources": criteria(rng, kind) | sometimes(rng, 0.15, resourceRules=[rule(rng, kind)]),
        **sometimes(rng, 0.9 * len(params), paramRef=reference),
    }
    return bound_policy(name, policy, binding)


def workload_spec(containers, **pod):
    template = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": containers, **pod}}
    return {"selector": {"matchLabels": {"app": "a"}}, "template": template}


def random_object(rng, kind, name, namespace):
    spec, api_version = {"replicas": rng.randint(1, 4)}, KINDS[kind]
    if kind == "Deployment":
        container = {
            "name": "main",
            "image": rng.choice(["web", "web:latest", "web:1", "registry.example.com:5000/web"]),
            **sometimes(rng, 0.7, resources={"limits": {"cpu": rng.choice([0.5, 1, "2000m"])}}),
            **sometimes(rng, 0.6, securityContext={"privileged": rng.random() < 0.3}),
        }
        spec = workload_spec([container], hostNetwork=rng.random() < 0.3) | (spec if rng.random() < 0.7 else {})
        spec |= sometimes(rng, 0.3, strategy={"type": "Recreate"})
    else:
        spec |= sometimes(rng, 0.3, mode="fast") | sometimes(rng, 0.6, note=rng.choice(["x", "long"]))
        api_version = f"{GROUP}/{rng.choice(['v1', 'v2'])}"
    labels = sometimes(rng, 0.7, colour=rng.choice(["red", "blue"]))
    made = make(api_version, kind, name, None if kind == "Depot" else namespace, labels, spec=spec)
    made["metadata"] |= sometimes(rng, 0.7, annotations={"owner": rng.choice(["ann", "bob"])})
    return made


def manifest(value):
    [document] = read_manifests("objects.json", json.dumps(value).encode()).objects
    return Manifest(document.value, document)


def recorded(objects):
    content = {"kubernetes": "v1.34.0", "taken_at": "2026-01-01T00:00:00Z", "definitions": [], "policies": objects}
    return Snapshot(content, "the snapshot").policies


def context_of(objects):
    cluster = ApiServer(Catalog([[Definition(manifest(crd), "--crds") for crd in CRDS]]), KubeVersion(34))
    return TargetContext(None, cluster, list(map(manifest, objects)), has_snapshot=True)


def labelled(value, case):
    value = copy.deepcopy(value)
    value["metadata"]["labels"][CASE] = case
    return value


@pytest.fixture
def server(apiserver):
    """Gives `store`, whose objects are removed afterwards."""
    apiserver.install_crd(*CRDS)
    with apiserver.storing() as store:
        yield store


def wait_until_loaded(apiserver, store):
    """The server loads policies in order, so one that is made last, and reads a param, speaks for all."""
    rules = [{"apiGroups": [GROUP], "apiVersions": ["*"], "operations": ["*"], "resources": ["crates"]}]
    validations = [{"expression": "false", "messageExpression": "'loaded ' + params.metadata.name"}]
    reference = {"name": "low", "parameterNotFoundAction": "Deny"}
    policy = {"paramKind": LEASE, "matchConstraints": {"resourceRules": rules}, "validations": validations}
    for source in bound_policy("bound-last", policy, {"validationActions": ["Deny"], "paramRef": reference}):
        store(source)
    probe = make(KINDS["Crate"], "Crate", "probe", "bound-dev", {CASE: "bound-last"})
    wait_for("the policies", lambda: "loaded low" in apiserver.dry_run(probe).text)


def server_verdict(reply):
    """The first reason for a denial, and every warning."""
    warnings = [re.search(r"with binding '.*?': (.*)\"$", header) for header in reply.headers.get_list("warning")]
    warned = {re.sub(r"\\(.)", r"\1", found[1]) for found in warnings if found}
    if reply.is_success:
        return None, warned
    assert "denied request: " in reply.text, reply.text
    return reply.json()["message"].partition("denied request: ")[2], warned


def without_cause(message):
    """The evaluators word their errors differently."""
    return re.sub(r"resulted in error: .*", "resulted in error", message)


def test_generated_policies_deny_and_warn_as_on_the_server(apiserver, server):
    rng = random.Random(SEED)
    for source in SURROUNDINGS:
        server(source)
    places = {
        kind: [(name, space) for name in "ab" for space in list(NAMESPACES)[: 1 if kind == "Depot" else 3]]
        for kind in KINDS
    }
    cases = {f"bound-{number}": rng.choice(["Crate", *KINDS]) for number in range(POLICIES)}
    sources = [source for name, kind in cases.items() for source in random_policy(rng, name, kind)]
    requests = []
    for case, kind in cases.items():
        for _ in range(REQUESTS_EACH):
            place = rng.choice(places[kind])
            requests.append((labelled(random_object(rng, kind, *place), case), place, rng.random() < 0.4))
    stored = {}
    for kind in KINDS:
        for place in places[kind]:
            old = random_object(rng, kind, *place)
            stored[kind, place] = (old, *server(old))
    for source in sources:
        server(source)
    wait_until_loaded(apiserver, server)

    context = context_of(SURROUNDINGS)
    policies = AdmissionPolicies(recorded(sources), context)
    assert policies.findings() == []
    counts, differences = Counter(), []
    for value, place, is_update in requests:
        old, path, revision = stored[value["kind"], place]
        path = path.replace(old["apiVersion"], value["apiVersion"])
        if is_update:
            body = {**value, "metadata": {**value["metadata"], "resourceVersion": revision}}
            reply = apiserver.client.put(path, json=body, params={"dryRun": "All"})
        else:
            reply = apiserver.client.post(path.rpartition("/")[0], json=value, params={"dryRun": "All"})
            if reply.status_code == 409:  # admission let it through, and only then was its name found taken
                reply.status_code = 201
        denied, warned = server_verdict(reply)

        subject = context.subject(manifest(value), old=context.server.store(manifest(old)) if is_update else None)
        said = {"error": set(), "warning": set()}
        for problem in policies.check(subject):
            said[problem.severity].add(without_cause(problem.message.split("this object: ", 1)[-1]))
        agrees = without_cause(denied) in said["error"] if denied else not said["error"]
        if not agrees or said["warning"] != set(map(without_cause, warned)):
            differences.append((value, is_update, denied, warned, said))
        counts[value["kind"], is_update, "denied" if denied else "warned" if warned else "passed"] += 1
        counts.update(cause for cause in CAUSES if cause in f"{denied} {warned}")

    assert not differences, f"{len(differences)} of {len(requests)} differ: {differences[:3]}"
    expected = [(k, update, end) for k in KINDS for update in (False, True) for end in ("denied", "warned", "passed")]
    assert min(counts[key] for key in (*expected, *CAUSES)) >= 3, f"the cases are lopsided: {counts}"
    assert sum(counts[key] for key in expected if key[2] == "passed") < 0.75 * len(requests), counts


CAUSES = ("resulted in error", "no params found", "failed expression", "plain words", "got ", "owner ")
CONTAINER = {
    "name": "main",
    "image": "web",
    "args": [],
    "tty": False,
    "workingDir": "",
    "ports": [{"containerPort": 80, "hostPort": 0}],
    "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}, {"name": "E", "value": ""}],
    "readinessProbe": {"httpGet": {"port": 80}, "initialDelaySeconds": 0},
    "resources": {"limits": {"cpu": 1.5, "memory": "1024Mi", "ephemeral-storage": "1.5Gi"}, "requests": {"cpu": 1}},
    "securityContext": {"privileged": False, "runAsUser": 0},
    "volumeMounts": [{"name": "a", "mountPath": "/a", "readOnly": False}],
}
VOLUMES = [{"name": "a"}, {"name": "b", "configMap": {"name": "b"}}, {"name": "c", "hostPath": {"path": "/c"}}]
WORKLOAD = workload_spec([CONTAINER], volumes=VOLUMES, nodeSelector={}, hostPID=False, serviceAccountName="web")
JOB = {"template": workload_spec([CONTAINER], volumes=VOLUMES, restartPolicy="Never")["template"]}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1000M"}}}
ROLE = {
    "roleRef": {"kind": "Role", "name": "r"},
    "subjects": [{"kind": k, "name": "s"} for k in ("User", "ServiceAccount")],
}


def known_part(seen, answer):
    """`seen` as JSON, with the server's own value wherever it is unknown."""
    if isinstance(seen, Unknown):
        return answer
    if isinstance(seen, list):
        return [known_part(*pair) for pair in zip(seen, answer, strict=True)]
    if isinstance(seen, dict | PartialObject):
        fields = seen.fields if isinstance(seen, PartialObject) else seen
        known = {key: known_part(item, (answer or {}).get(key)) for key, item in fields.items()}
        return {key: item for key, item in known.items() if item is not None}
    return seen


@pytest.mark.parametrize(
    ("api_version", "kind", "fields"),
    [
        ("v1", "Pod", {"spec": WORKLOAD["template"]["spec"]}),
        ("v1", "Service", {"spec": {"ports": [{"port": 80}], "sessionAffinity": "ClientIP"}}),
        ("v1", "Service", {"spec": {"ports": [{"port": 80}], "type": "LoadBalancer"}}),
        ("v1", "Secret", {"stringData": {"a": "b"}}),
        ("v1", "ConfigMap", {"data": {"a": ""}, "binaryData": {}}),
        ("v1", "Namespace", {}),
        ("v1", "PersistentVolumeClaim", {"spec": CLAIM}),
        ("apps/v1", "Deployment", {"spec": WORKLOAD | {"paused": False}}),
        ("apps/v1", "DaemonSet", {"spec": WORKLOAD}),
        ("apps/v1", "ReplicaSet", {"spec": WORKLOAD | {"replicas": 0}}),
        ("apps/v1", "StatefulSet", {"spec": WORKLOAD}),
        ("batch/v1", "Job", {"spec": JOB}),
        ("batch/v1", "CronJob", {"spec": {"schedule": "@daily", "jobTemplate": {"spec": JOB}}}),
        ("networking.k8s.io/v1", "NetworkPolicy", {"spec": {"podSelector": {}, "egress": [{"ports": [{"port": 1}]}]}}),
        ("rbac.authorization.k8s.io/v1", "RoleBinding", ROLE),
    ],
)
def test_a_policy_sees_a_built_in_object_as_the_server_defaults_it(apiserver, api_version, kind, fields):
    value = make(api_version, kind, "defaulted", None if kind == "Namespace" else "default", **fields)
    reply = apiserver.dry_run(value)
    assert reply.is_success, reply.text
    context = context_of([])
    seen = AdmissionRequest(context.subject(manifest(value)), context, UnknownLog()).object
    assert known_part(seen, reply.json()) == reply.json()
