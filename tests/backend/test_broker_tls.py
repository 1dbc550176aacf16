import json

import pytest
import redis

from crdgate.backend.context import Backend
from crdgate.backend.settings_reader import load_settings
from crdgate.cli.diagnosis import diagnose
from crdgate.core.errors import CouldNotRun
from crdgate_service.app import create_app
from tests.support import CRDGATE, free_port, running
from tests.support.certificates import certify
from tests.support.redis import start_redis

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("redis"), free_port()
    certify(folder)
    pem = folder / "server.pem"
    options = ["--tls-port", port, "--tls-cert-file", pem, "--tls-key-file", pem, "--tls-auth-clients", "no"]
    with start_redis(folder, options=options) as plain_url:
        yield {"port": port, "ca": folder / "ca.pem", "plain_url": plain_url}


def settings_file(folder, server, url, ca_file=""):
    settings = {"data_dir": str(folder), "broker_url": url.format(**server), "broker_ca_file": ca_file.format(**server)}
    (file := folder / "settings.yaml").write_text(json.dumps({key: text for key, text in settings.items() if text}))
    return file


@pytest.mark.parametrize(
    ("url", "ca_file", "is_trusted"),
    [
        ("rediss://127.0.0.1:{port}/0", "", False),
        ("rediss://127.0.0.1:{port}/0", "{ca}", True),
        ("rediss://localhost:{port}/0", "{ca}", False),
        ("rediss://localhost:{port}/0?ssl_ca_certs={ca}", "", False),
        ("rediss://127.0.0.1:{port}/0?ssl_ca_certs={ca}", "", True),
        ("rediss://127.0.0.1:{port}/0?ssl_check_hostname=true", "{ca}", True),
        ("rediss://127.0.0.1:{port}/0?ssl_cert_reqs=none", "", True),
    ],
)
def test_the_probe_and_doctor_verify_the_certificate_and_its_host(server, tmp_path, url, ca_file, is_trusted):
    file = settings_file(tmp_path, server, url, ca_file)
    assert create_app(Backend(load_settings(file, {}))).test_client().get("/readyz").json["broker"] is is_trusted
    broker = next(diagnosis for diagnosis in diagnose(file) if diagnosis.subject == "broker")
    assert (broker.state == "ok", "certificate verify failed" in broker.detail) == (is_trusted, not is_trusted)


@pytest.mark.parametrize("ca_file", ["", "{ca}"])
def test_a_worker_verifies_the_certificate(server, tmp_path, ca_file):
    file, log = settings_file(tmp_path, server, "rediss://127.0.0.1:{port}/0", ca_file), tmp_path / "worker.log"

    def is_refused():
        return "certificate verify failed" in log.read_text()

    def is_listening():
        with redis.Redis.from_url(server["plain_url"]) as client:
            return any(connection["cmd"] == "brpop" for connection in client.client_list())

    with running([*CRDGATE, "worker", "--config", str(file)], log=log) as worker:
        worker.wait_until("the worker's first connection", lambda: is_refused() or is_listening())
    assert is_refused() == (not ca_file)


@pytest.mark.parametrize(
    ("url", "ca_file", "complaint"),
    [
        ("redis://127.0.0.1:{port}", "{ca}", "rediss://"),
        ("rediss://127.0.0.1:{port}?ssl_cert_reqs=yes", "", "required"),
    ],
)
def test_settings_that_only_seem_to_verify_are_refused(server, tmp_path, url, ca_file, complaint):
    with pytest.raises(CouldNotRun, match=complaint):
        load_settings(settings_file(tmp_path, server, url, ca_file), {})
