"""A real kube-apiserver and its etcd on loopback: the specification that crdgate is compared with.

From a script, with any release of the server:

    with start_apiserver(folder, binary="/path/to/kube-apiserver") as server:
        server.install_crd(crd)
        print(server.dry_run(manifest).json())
"""

import contextlib
import fcntl
import json
import secrets
import signal
from functools import cached_property
from pathlib import Path

from tests.support.programs import free_port, require, run, running, wait_for
from tests.support.web import answers, retrying_client

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
# These wait for controllers or webhook servers, and none run here.
DISABLED_PLUGINS = "ServiceAccount,NamespaceLifecycle,MutatingAdmissionWebhook,ValidatingAdmissionWebhook"


class ApiServer:
    """`client`, `token` and `kubeconfig` are an administrator's. client.crt and client.key in `folder` are "reader"."""

    def __init__(self, folder):
        self.folder, self.port, self.token = folder, free_port(), secrets.token_hex(16)
        self.url = f"https://127.0.0.1:{self.port}"
        self.kubeconfig = folder / "kubeconfig"
        self._user = self._lock = None

    @cached_property
    def client(self):
        return retrying_client(self.url, headers={"Authorization": f"Bearer {self.token}"})

    @contextlib.contextmanager
    def used_by(self, test_file):
        with (self.folder / "lock").open("a") as self._lock:
            fcntl.flock(self._lock, fcntl.LOCK_SH)
            self._user = test_file
            yield

    @contextlib.contextmanager
    def alone(self):
        """Waits until no other test file uses the server, and keeps them out: for reading the whole cluster."""
        fcntl.flock(self._lock, fcntl.LOCK_UN)  # or two who both want it alone would wait for each other
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        user, self._user = self._user, None
        try:
            yield self
        finally:
            self._user = user
            fcntl.flock(self._lock, fcntl.LOCK_SH)

    def install_crd(self, *crds):
        """Installs CRDs and waits until they are served. One of the same name is removed first, with its objects."""
        for crd in crds:
            self.remove_crd(crd["metadata"]["name"])
            reply = self.client.post(CRDS, json=crd)
            assert reply.is_success, f"the server refused the CRD: {reply.text}"
        for crd in crds:
            self._wait_until_served(crd["metadata"]["name"], crd["spec"])

    def replace_crd(self, crd, **params):
        """The response to replacing the spec. A PUT would conflict whenever the server has just written the status.

        The server goes on with the old schema for a moment: wait for something that only the new one does.
        """
        patch = [{"op": "replace", "path": "/spec", "value": crd["spec"]}]
        headers = {"Content-Type": "application/json-patch+json"}
        return self.client.patch(f"{CRDS}/{crd['metadata']['name']}", json=patch, headers=headers, params=params)

    def remove_crd(self, name):
        self._claim(name)
        self._remove(f"{CRDS}/{name}")

    @contextlib.contextmanager
    def storing(self):
        """Yields a function that creates an object, and returns its path and resourceVersion. All go at the end."""

        def store(obj):
            reply = self.create(obj)
            assert reply.is_success, reply.text
            path = f"{reply.request.url.path}/{obj['metadata']['name']}"
            stack.callback(self._remove, path)
            return path, reply.json()["metadata"]["resourceVersion"]

        with contextlib.ExitStack() as stack:
            yield store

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

    def _wait_until_served(self, name, spec):
        def established():
            conditions = self.client.get(f"{CRDS}/{name}").json()["status"].get("conditions") or ()
            return any((each["type"], each["status"]) == ("Established", "True") for each in conditions)

        wait_for(f"{name} to be established", established)
        for version in (version["name"] for version in spec["versions"] if version["served"]):
            api_version = f"{spec['group']}/{version}"
            wait_for(f"discovery of {api_version}", lambda v=api_version: self._resource(v, spec["names"]["kind"]))
            path = f"/apis/{api_version}/{spec['names']['plural']}"
            wait_for(path, lambda path=path: self.client.get(path).is_success)

    def _claim(self, name):
        """Two test files with one CRD would break each other only now and then. This fails them on every run."""
        if self._user:
            claim = self.folder / f"{name}.owner"
            with contextlib.suppress(FileExistsError):
                claim.symlink_to(self._user)
            assert str(claim.readlink()) == self._user, f"{claim.readlink()} has a CRD {name} too: rename one"

    def _remove(self, path):
        reply = self.client.delete(path)
        if reply.status_code == 404:
            return
        if (deleted := reply.raise_for_status().json())["kind"] == "Namespace":  # no controller runs to finish it
            self.client.put(f"{path}/finalize", json={**deleted, "spec": {}})
        wait_for(f"the removal of {path}", lambda: self.client.get(path).status_code == 404)


def refused(reply):
    """The server's verdict on an object. Any other failure, such as a 404 or a 409, is the test's own."""
    assert reply.is_success or reply.status_code in (400, 422, 500), f"no verdict: {reply.status_code} {reply.text}"
    return reply.is_error


@contextlib.contextmanager
def start_apiserver(folder, binary=None, flags=()):
    server, binary = ApiServer(Path(folder).resolve()), binary or require("kube-apiserver")
    server.folder.mkdir(parents=True, exist_ok=True)
    clients, peers = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
    etcd_flags = {
        "data-dir": server.folder / "etcd",
        "listen-client-urls": clients,
        "advertise-client-urls": clients,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"default={peers}",
    }
    with _running(require("etcd"), etcd_flags, server.folder / "etcd.log") as etcd:
        server_flags = _prepare(server) | {"etcd-servers": clients}
        etcd.wait_until("etcd", lambda: answers(f"{clients}/health"))
        with _running(binary, server_flags, server.folder / "apiserver.log", flags) as process:
            process.wait_until("kube-apiserver", lambda: answers(f"{server.url}/readyz"))
            yield server


def _running(program, flags, log, extra=()):
    command = [program, *(f"--{name}={value}" for name, value in flags.items()), *extra]
    # Their data is thrown away, so a slow, graceful stop would buy nothing.
    return running(command, log=log, stop=signal.SIGKILL, env={})


def _prepare(server):
    """Writes the credentials, and returns the server's flags."""
    folder, openssl = server.folder, require("openssl")
    key, tokens = folder / "service-account.key", folder / "tokens.csv"
    run(openssl, "genrsa", "-out", key, "2048")
    client = ("-keyout", folder / "client.key", "-out", folder / "client.crt")
    run(openssl, "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=reader", *client)
    tokens.write_text(f"{server.token},admin,admin,system:masters\n")
    cluster = {"server": server.url, "certificate-authority": str(folder / "certs/apiserver.crt")}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "local",
        "clusters": [{"name": "local", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": server.token}}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin", "namespace": "default"}}],
    }
    server.kubeconfig.write_text(json.dumps(config))
    return {
        "cert-dir": folder / "certs",
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": server.port,
        "endpoint-reconciler-type": "none",
        "token-auth-file": tokens,
        "client-ca-file": folder / "client.crt",
        "authorization-mode": "RBAC",
        "allow-privileged": "true",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        "service-account-issuer": "https://localhost",
        "service-cluster-ip-range": "10.96.0.0/16",
        "disable-admission-plugins": DISABLED_PLUGINS,
    }


def _api_path(api_version):
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
