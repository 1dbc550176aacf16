"""Pod Security: the verdicts of a real kube-apiserver, and which Namespace counts."""

import copy
import random
from collections import Counter

import pytest

from crdgate.core.kube_version import KubeVersion
from crdgate.sync.pod_security import ENFORCE, Standard, refused_labels
from tests.sync.test_ownership import application, found

CONTEXT = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
POD = {
    "metadata": {"labels": {"app": "web"}},
    "spec": {
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "initContainers": [{"name": "init", "image": "web:1", "securityContext": copy.deepcopy(CONTEXT)}],
        "containers": [{"name": "web", "image": "web:1", "securityContext": copy.deepcopy(CONTEXT)}],
    },
}
PROFILES = [None, {"type": "Unconfined"}, {"type": "RuntimeDefault"}, {"type": "Localhost", "localhostProfile": "a"}]
SHARED = {
    "runAsNonRoot": [None, True, False],
    "runAsUser": [0, 1000],
    "seccompProfile": PROFILES,
    "appArmorProfile": PROFILES,
    "seLinuxOptions": [
        {"type": "container_engine_t"},
        {"type": "spc_t"},
        {"user": "a"},
        {"role": "a"},
        {"level": "s0"},
    ],
}
ADDED = [{"drop": ["ALL"], "add": [name]} for name in ("NET_BIND_SERVICE", "CHOWN", "NET_RAW")]
OWN = {
    "privileged": [False, True],
    "allowPrivilegeEscalation": [None, True],
    "procMount": ["Default", "Unmasked"],
    "capabilities": [None, {"drop": ["all"]}, *ADDED],
}
SYSCTLS = ("kernel.shm_rmid_forced", "net.ipv4.tcp_rmem", "net.ipv4.tcp_keepalive_time", "net.core.somaxconn")
SOURCES = [{"hostPath": {"path": "/"}}, {"nfs": {"server": "a", "path": "/"}}, {}, {"csi": {"driver": "a"}}]
APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/web"
EDITS = [
    *((("spec", name), [True, False]) for name in ("hostNetwork", "hostPID", "hostIPC", "hostUsers")),
    (("spec", "volumes"), [[{"name": "data", **source}] for source in SOURCES]),
    (("spec", "securityContext", "sysctls"), [[{"name": name, "value": "1"}] for name in SYSCTLS]),
    (("metadata", "annotations"), [{APP_ARMOR: "unconfined"}, {APP_ARMOR: "runtime/default"}]),
    *((("spec", "securityContext", name), values) for name, values in SHARED.items()),
    *(
        (("spec", section, 0, "securityContext", name), values)
        for section in ("containers", "initContainers")
        for name, values in (SHARED | OWN).items()
    ),
    (("spec", "containers", 0, "ports"), [[{"containerPort": 80, "hostPort": port}] for port in (0, 80)]),
    (("spec", "containers", 0, "livenessProbe"), [{"tcpSocket": {"port": 80, "host": host}} for host in ("", "a")]),
    (("spec", "containers", 0, "lifecycle"), [{"preStop": {"httpGet": {"port": 80, "host": "a"}}}]),
]


def edited(rng):
    pod = copy.deepcopy(POD)
    for (*steps, last), values in rng.sample(EDITS, rng.randint(1, 3)):
        holder = pod
        for step in steps:
            holder = holder[step]
        holder[last] = rng.choice(values)
    return pod


def namespace(level=None, name="shop", **labels):
    labels |= {ENFORCE: level} if level else {}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


@pytest.mark.parametrize("version", ["latest", "v1.30", "v1.21"])
@pytest.mark.parametrize("level", ["baseline", "restricted"])
def test_the_server_refuses_the_same_pods(apiserver, level, version):
    rng, verdicts = random.Random(level + version), Counter()
    home = namespace(level, f"{level}-{version.replace('.', '-')}", **{f"{ENFORCE}-version": version})
    with apiserver.storing() as store:
        store(home)
        for pod in (edited(rng) for _ in range(150)):
            metadata = pod["metadata"] | {"name": "web", "namespace": home["metadata"]["name"]}
            reply = apiserver.dry_run(pod | {"apiVersion": "v1", "kind": "Pod", "metadata": metadata})
            if reply.status_code != 422:  # invalid for another reason
                is_refused = bool(Standard.of(home["metadata"]["labels"]).violations(pod, 34))
                assert is_refused == ("violates PodSecurity" in reply.text), (pod, reply.text)
                verdicts[is_refused] += 1
    assert min(verdicts[True], verdicts[False]) > 15


@pytest.mark.parametrize(
    ("key", "value"),
    [("enforce", "restriced"), ("warn", "baseline"), ("audit-version", "1.30"), ("warn-version", "v1.30")],
)
def test_the_server_refuses_the_same_labels(apiserver, key, value):
    labelled = namespace(name="pod-security-labels", **{f"pod-security.kubernetes.io/{key}": value})
    assert apiserver.dry_run(labelled).is_success != bool(list(refused_labels(labelled["metadata"]["labels"])))


def deployment(**spec):
    template = {"metadata": POD["metadata"], "spec": {"containers": [{"name": "web", "image": "web:1"}], **spec}}
    spec = {"selector": {"matchLabels": {"app": "web"}}, "template": template}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web", "namespace": "shop"},
        "spec": spec,
    }


def refused(files, **options):
    return [(finding.kind, finding.fails) for finding in found(files, "sync.forbidden", **options)]


def test_raising_the_level_fails_for_the_workloads_that_it_stops():
    low, high = ({"web.yaml": deployment(), "ns.yaml": namespace(level)} for level in ("baseline", "restricted"))
    assert refused(low) == []
    assert refused(high, base=low) == [("Deployment", True)]
    mended = high | {"web.yaml": deployment(securityContext={"runAsNonRoot": True})}
    assert refused(mended, base=high) == [("Deployment", False)]


def test_the_finding_points_at_the_field_and_says_what_to_do():
    (finding,) = found({"web.yaml": deployment(hostPID=True), "ns.yaml": namespace("baseline")}, "sync.forbidden")
    assert finding.field == "spec.template.spec.hostPID"
    assert "never gets a pod" in finding.message
    assert "remove hostPID" in finding.help


def test_argo_cd_may_label_the_namespace():
    app = application("web")
    labels = {"managedNamespaceMetadata": {"labels": {ENFORCE: "restricted"}}}
    files = {"argo/web.yaml": app, "web/web.yaml": deployment()}
    assert refused(files | {"argo/ns.yaml": namespace("restricted")}) == [("Deployment", True)]
    app["spec"]["syncPolicy"] = labels
    assert refused(files) == []
    app["spec"]["syncPolicy"] = labels | {"syncOptions": ["CreateNamespace=true"]}
    assert refused(files) == [("Deployment", True)]


def test_each_overlay_has_its_own_namespace():
    files = {"a/ns.yaml": namespace("restricted"), "b/ns.yaml": namespace()}
    for name in "ab":
        files |= {f"{name}/kustomization.yaml": "resources: [ns.yaml, web.yaml]", f"{name}/web.yaml": deployment()}
    assert [finding.file for finding in found(files, "sync.forbidden")] == ["a/web.yaml"]


def test_a_missing_field_only_warns_where_a_policy_may_add_it():
    policy = {"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "spec": {"rules": [{"mutate": {}}]}}
    files = {"ns.yaml": namespace("restricted"), "policy.yaml": policy}
    assert refused(files | {"web.yaml": deployment()}) == [("Deployment", False)]
    assert refused(files | {"web.yaml": deployment(hostPID=True)}) == [("Deployment", True)]


@pytest.mark.parametrize(("version", "verdict"), [(None, [False]), (KubeVersion(34), [True]), (KubeVersion(33), [])])
def test_a_newer_rule_needs_a_version(version, verdict):
    container = {"name": "web", "image": "web:1", "livenessProbe": {"tcpSocket": {"port": 80, "host": "a"}}}
    files = {"web.yaml": deployment(containers=[container]), "ns.yaml": namespace("baseline")}
    assert [fails for _, fails in refused(files, kube_version=version)] == verdict


def test_a_misspelt_level_fails_on_the_namespace_alone():
    assert refused({"web.yaml": deployment(), "ns.yaml": namespace("restriced")}) == [("Namespace", True)]


@pytest.mark.parametrize(
    ("annotations", "count"), [({}, 1), ({"argocd.argoproj.io/hook": "Skip"}, 0), ({"helm.sh/hook": "test"}, 0)]
)
def test_a_workload_that_is_never_applied_is_not_refused(annotations, count):
    web = deployment()
    web["metadata"]["annotations"] = annotations
    files = {"app.yaml": application("web"), "web/namespace.yaml": namespace("restricted"), "web/web.yaml": web}
    assert len(refused(files)) == count
