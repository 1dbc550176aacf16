"""The chart's values in each mode, real helm, and a stand-in for the kubelet's part in starting a pod."""

import json
import subprocess
from functools import cache

import yaml

from tests.support import PATIENCE, ROOT, require

CHART = ROOT / "charts/crdgate"
NAMESPACE = "deploy-restricted"
PACK = """name: shop
rules:
  - {id: fixed, summary: It stays., match: {kind: Queue}, immutable: spec.region, message: No., help: Keep it.}
"""


def key(name):
    return {"name": "mine", "key": name}


FORGE = {"type": "gitea", "url": "http://127.0.0.1:1", "repositories": ["platform/*"]}
FORGE_SECRETS = {"forges": {"main": {"token": key("token"), "webhook_secret": key("hook")}}}
SERVERS = {"database_url": key("database"), "broker_url": key("broker")}
SNAPSHOT = {"enabled": True, "name": "production", "token": key("snapshot")}
OPTIONS = {
    "image": {"digest": "sha256:" + "0" * 64},
    "imagePullSecrets": [{"name": "registry"}],
    "settings": {"forges": {"main": FORGE}, "limits": {"repository_bytes": 8 * 1024**3}},
    "secrets": FORGE_SECRETS | {"signing_key": key("signing")},
    "policy": {"files": {"shop.yaml": PACK}},
    "persistence": {"storageClass": "fast"},
    "service": {"port": 80, "annotations": {"team": "platform"}},
    "ingress": {"enabled": True, "host": "crdgate.example.com", "className": "public", "tlsSecret": "tls"},
    "httpRoute": {"enabled": True, "host": "crdgate.example.com", "parentRefs": [{"name": "public"}]},
    "networkPolicy": {"enabled": True, "from": [{"namespaceSelector": {}}], "egress": [{"ports": [{"port": 443}]}]},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "snapshot": SNAPSHOT | {"params": [{"apiGroups": [""], "resources": ["configmaps"]}]},
    "serviceAccount": {"annotations": {"team": "platform"}},
    "podAnnotations": {"team": "platform"},
    "podLabels": {"team": "platform", "app.kubernetes.io/component": "not-allowed-to-win"},
    "nodeSelector": {"kubernetes.io/os": "linux"},
    "tolerations": [{"key": "tools", "operator": "Exists"}],
    "affinity": {
        "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": {}}]}
    },
    "priorityClassName": "system-cluster-critical",
    "extraEnv": [{"name": "TZ", "value": "UTC"}, {"name": "CRDGATE_FORGES__MAIN__MODE", "value": "report"}],
    "extraVolumes": [{"name": "more", "emptyDir": {}}],
    "extraVolumeMounts": [{"name": "more", "mountPath": "/etc/crdgate/more"}],
}
AUTOSCALED = {"autoscaling": {"enabled": True}}
MODES = {
    "default": {},
    "one pod": OPTIONS,
    "scaled out": OPTIONS | {"secrets": OPTIONS["secrets"] | SERVERS, "web": AUTOSCALED, "worker": AUTOSCALED},
    "snapshot only": {"snapshot": SNAPSHOT | {"only": True, "url": "https://crdgate.example.com"}},
}


def helm(*words, values):
    command = [require("helm"), *map(str, words), "--namespace", NAMESPACE, "--values", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, timeout=PATIENCE)


def render(values, release="crdgate"):
    return list(filter(None, yaml.load_all(_template(json.dumps(values), release), yaml.CSafeLoader)))


@cache
def _template(values, release):
    done = helm("template", release, CHART, values=json.loads(values))
    assert done.returncode == 0, done.stderr
    return done.stdout


def find(objects, kind, name="crdgate"):
    return next(each for each in objects if (each["kind"], each["metadata"]["name"]) == (kind, name))


def pods(objects):
    """Each workload's template as a Pod, by its role."""
    found = {}
    for each in objects:
        spec = each.get("spec", {})
        if template := spec.get("jobTemplate", {}).get("spec", spec).get("template"):
            metadata = template["metadata"] | {"name": each["metadata"]["name"], "namespace": NAMESPACE}
            role = metadata["labels"]["app.kubernetes.io/component"]
            found[role] = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
    return found


def stage(objects, role, root, secrets):
    """Lays a pod's volumes out under `root` as the kubelet does. Returns its arguments and variables, for there."""
    spec = pods(objects)[role]["spec"]
    container, volumes = spec["containers"][0], {volume["name"]: volume for volume in spec["volumes"]}
    mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}

    def moved(text):
        for path in sorted(mounts, key=lambda path: path != "/tmp"):  # /tmp first, since `root` is below it
            text = text.replace(path, f"{root}{path}")
        return text

    for path, volume in mounts.items():
        folder, files = root / path.lstrip("/"), {}
        folder.mkdir(parents=True)
        if "configMap" in volume:
            data = find(objects, "ConfigMap", volume["configMap"]["name"])["data"]
            files = {name: moved(text) for name, text in data.items()}
        for source in volume.get("projected", {}).get("sources", [volume]):
            files |= {item["path"]: secrets[item["key"]] for item in source.get("secret", {}).get("items", [])}
        if files:
            (folder / "..2026_01_01").mkdir()
            (folder / "..data").symlink_to("..2026_01_01")
        for name, text in files.items():
            (folder / "..data" / name).write_text(text)
            (folder / name).symlink_to(f"..data/{name}")
    variables = {each["name"]: moved(each["value"]) for each in container.get("env", [])}
    return [moved(word) for word in container["args"]], variables
