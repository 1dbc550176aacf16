"""The chart's objects in a real kube-apiserver, in a namespace that enforces the restricted level."""

import json
import os

import pytest

from tests.deploy.chart import MODES, NAMESPACE, SNAPSHOT, find, pods, render, stage
from tests.support import CRDGATE, free_port, run_crdgate, running, wait_for
from tests.support.web import answers, get

FROM_CRDS = {"HTTPRoute", "ServiceMonitor"}


@pytest.fixture(scope="module")
def server(apiserver):
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    reply = apiserver.create(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}}
    )
    assert reply.status_code in (201, 409), reply.text
    return apiserver


@pytest.mark.parametrize(("mode", "release"), [*((mode, "crdgate") for mode in MODES), ("scaled out", "a.b" * 17)])
def test_the_server_takes_every_object_and_every_pod_without_a_warning(server, mode, release):
    objects = render(MODES[mode], release)
    assert pods(objects)
    for each in (*objects, *pods(objects).values()):
        if each["kind"] not in FROM_CRDS:
            reply = server.dry_run(each, "Strict")
            assert reply.status_code == 201, reply.text
            assert reply.headers.get("Warning") is None


@pytest.mark.parametrize("role", ["web", "worker", "migrate", "snapshot"])
def test_the_same_pod_is_refused_without_its_security_context(server, role):
    pod = pods(render(MODES["scaled out"]))[role]
    del pod["spec"]["containers"][0]["securityContext"]
    reply = server.dry_run(pod)
    assert reply.status_code == 403
    assert "violates PodSecurity" in reply.text


def test_the_cron_job_sends_a_snapshot_to_the_one_pod_with_only_its_own_role(server, tmp_path):
    port = free_port()
    url, objects = f"http://127.0.0.1:{port}", render({"snapshot": SNAPSHOT})
    serve, variables = stage(objects, "web", tmp_path / "web", {})
    scope = ["--scope", "snapshots:write:production", "--repository", "*"]
    token = run_crdgate("token", "create", "production", *scope, env=variables).stdout
    words, _ = stage(objects, "snapshot", tmp_path / "job", {"snapshot": token})
    words = [word.replace(f"http://crdgate.{NAMESPACE}.svc:8080", url) for word in words]
    assert f"--to={url}" in words

    account = find(objects, "ServiceAccount", pods(objects)["snapshot"]["spec"]["serviceAccountName"])
    grants = [each for each in objects if each["kind"].startswith("ClusterRole")]
    for each in (account, *grants):
        assert server.create(each).status_code == 201
    request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}
    issued = server.client.post(f"{server.collection(account)}/{account['metadata']['name']}/token", json=request)
    config = json.loads(server.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": issued.json()["status"]["token"]}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    as_the_job = {"Authorization": f"Bearer {issued.json()['status']['token']}"}
    wait_for("the role", lambda: server.client.get("/api/v1/namespaces", headers=as_the_job).is_success)
    assert server.client.get("/api/v1/secrets", headers=as_the_job).status_code == 403

    command = [*CRDGATE, *serve, "--host", "127.0.0.1", "--port", port]
    with running(command, env=os.environ | variables, log=tmp_path / "web.log") as web:
        container = pods(objects)["web"]["spec"]["containers"][0]
        web.wait_until("the pod", lambda: answers(url + container["startupProbe"]["httpGet"]["path"]))
        for probe in ("livenessProbe", "readinessProbe"):
            assert get(url + container[probe]["httpGet"]["path"]).status_code == 200
        with server.alone():  # the role may not read the params of other tests' policies
            done = run_crdgate(*words, env={"KUBECONFIG": str(tmp_path / "kubeconfig")})
    assert done.returncode == 0, done.stderr
    assert "as production" in done.stderr
