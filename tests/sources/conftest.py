import json

import pytest

from tests.support.engine import crd
from tests.support.servers import GitServer


class PublicHosts(GitServer):
    """Stands in for the hosts of the operator table and of the public catalog."""

    @staticmethod
    def crd_text(group, kind):
        value = crd(kind=kind)
        value["spec"]["group"], value["metadata"]["name"] = group, f"{kind.lower()}s.{group}"
        return json.dumps(value)

    def release_cert_manager(self, tag):
        path = f"cert-manager/cert-manager/releases/download/{tag}/cert-manager.crds.yaml"
        self.add(path, self.crd_text("cert-manager.io", "Certificate"))


@pytest.fixture
def public(tmp_path_factory, monkeypatch):
    with PublicHosts(tmp_path_factory.mktemp("public")) as server:
        mirrors = f"https://github.com={server.url},https://raw.githubusercontent.com={server.url}/raw"
        monkeypatch.setenv("CRDGATE_MIRRORS", mirrors)
        yield server
