"""A real kube-apiserver and its etcd on loopback: the specification that crdgate is compared with.

From a script, with any release of the server:

    with ApiServer(folder, binary="/path/to/kube-apiserver") as server:
        server.install_crd(crd)
        print(server.dry_run(manifest).json())
"""

import contextlib
import json
import secrets
import signal
from pathlib import Path

import httpx

from tests.support.programs import free_port, require, run, running, wait_for
from tests.support.web import answers

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
# These wait for controllers or webhook servers, and none run here.
DISABLED_PLUGINS = "ServiceAccount,NamespaceLifecycle,MutatingAdmissionWebhook,ValidatingAdmissionWebhook"


class ApiServer:
    """Inside its `with` block it offers `url`, `token`, `kubeconfig`, and `client`, an administrator's httpx client."""

    def __init__(self, folder, binary=None, flags=()):
        self.folder = Path(folder).resolve()
        self.binary, self.flags = binary or require("kube-apiserver"), flags
        self.port, self.token = free_port(), secrets.token_hex(16)
        self.url = f"https://127.0.0.1:{self.port}"
        self.kubeconfig = self.folder / "kubeconfig"

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        headers = {"Authorization": f"Bearer {self.token}"}
        with contextlib.ExitStack() as stack:
            server = self._start_server(stack, self._start_etcd(stack))
            client = httpx.Client(base_url=self.url, headers=headers, verify=False, trust_env=False, timeout=60)
            self.client = stack.enter_context(client)
            server.wait_until("kube-apiserver", lambda: answers("/readyz", self.client), 180)
            self._write_kubeconfig()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def install_crd(self, crd):
        """Installs a CRD and waits until it is served. One of the same name is removed first, with its objects."""
        self.remove_crd(crd["metadata"]["name"])
        reply = self.client.post(CRDS, json=crd)
        assert reply.is_success, f"the server refused the CRD: {reply.text}"
        spec = crd["spec"]
        for version in (version["name"] for version in spec["versions"] if version["served"]):
            api_version = f"{spec['group']}/{version}"
            wait_for(f"discovery of {api_version}", lambda v=api_version: self._resource(v, spec["names"]["kind"]))
            path = f"/apis/{api_version}/{spec['names']['plural']}"
            wait_for(path, lambda path=path: answers(path, self.client))

    def remove_crd(self, name):
        if self.client.delete(f"{CRDS}/{name}").status_code != 404:
            wait_for(f"the removal of {name}", lambda: self.client.get(f"{CRDS}/{name}").status_code == 404)

    def dry_run(self, obj, field_validation="Warn"):
        """The response to creating `obj`, storing nothing. Dropped fields are named in its Warning headers."""
        params = {"dryRun": "All", "fieldValidation": field_validation}
        return self.client.post(self.collection(obj), json=obj, params=params)

    def create(self, obj):
        return self.client.post(self.collection(obj), json=obj)

    def collection(self, obj):
        """The path at which objects like `obj` are created."""
        resource = self._resource(obj["apiVersion"], obj["kind"])
        assert resource, f"the server does not serve {obj['kind']} in {obj['apiVersion']}"
        namespace = (obj.get("metadata") or {}).get("namespace") or "default"
        scope = f"/namespaces/{namespace}" if resource["namespaced"] else ""
        return f"{_api_path(obj['apiVersion'])}{scope}/{resource['name']}"

    def _resource(self, api_version, kind):
        reply = self.client.get(_api_path(api_version))
        resources = reply.json()["resources"] if reply.is_success else []
        return next((each for each in resources if each["kind"] == kind and "/" not in each["name"]), None)

    def _start_etcd(self, stack):
        clients, peers = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        flags = {
            "data-dir": self.folder / "etcd",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
        }
        etcd = self._start(stack, [require("etcd")], flags, "etcd.log")
        etcd.wait_until("etcd", lambda: answers(f"{clients}/health"))
        return clients

    def _start_server(self, stack, etcd_url):
        key, tokens = self.folder / "service-account.key", self.folder / "tokens.csv"
        run(require("openssl"), "genrsa", "-out", key, "2048")
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        flags = {
            "etcd-servers": etcd_url,
            "cert-dir": self.folder / "certs",
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self.port,
            "endpoint-reconciler-type": "none",
            "token-auth-file": tokens,
            "authorization-mode": "RBAC",
            "allow-privileged": "true",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-account-issuer": "https://localhost",
            "service-cluster-ip-range": "10.96.0.0/16",
            "disable-admission-plugins": DISABLED_PLUGINS,
        }
        return self._start(stack, [self.binary], flags, "apiserver.log", self.flags)

    def _start(self, stack, command, flags, log, extra=()):
        command = [*command, *(f"--{name}={value}" for name, value in flags.items()), *extra]
        # Their data is thrown away, so a slow, graceful stop would buy nothing.
        return stack.enter_context(running(command, log=self.folder / log, stop=signal.SIGKILL))

    def _write_kubeconfig(self):
        cluster = {"server": self.url, "certificate-authority": str(self.folder / "certs/apiserver.crt")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin", "namespace": "default"}}],
        }
        self.kubeconfig.write_text(json.dumps(config))


def _api_path(api_version):
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
