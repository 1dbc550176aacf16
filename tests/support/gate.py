"""A platform repository with the example operator, and a service in process whose worker the test plays."""

import json

import pytest

from crdgate.backend.auth import tokens
from crdgate.backend.context import Backend
from crdgate.backend.jobs import attempts
from crdgate.backend.runs import verdicts
from crdgate.backend.settings import ForgeSettings, Settings
from crdgate_service.app import create_app
from crdgate_workers.job import run_job
from crdgate_workers.job_builder import job_for
from tests.support import ROOT
from tests.support.git import WorkRepo, bare_repo

OLD_CRD, NEW_CRD = ((ROOT / f"examples/crds/{version}/databases.yaml").read_text() for version in ("1.0", "2.0"))
ORDERS, REVIEWS = ((ROOT / f"examples/manifests/{name}.yaml").read_text() for name in ("orders", "reviews"))
TLS = "  tls:\n    secretName: orders-tls\n    minVersion: TLSv1.3\n"
MOVED = ORDERS.replace(TLS, "  networking:\n    tls: {secretName: orders-tls, minVersion: TLSv1.3}\n")
TYPO = ORDERS.replace("retentionDays", "retensionDays")
START = {"operator/crd.yaml": OLD_CRD, "orders/db.yaml": ORDERS, "reviews/db.yaml": REVIEWS}
DESTINATION = {"server": "https://kubernetes.default.svc", "namespace": "shop"}


def repository(folder, name="platform"):
    repo = WorkRepo(folder / "work" / name, str(bare_repo(folder / "git" / f"{name}.git")))
    repo.url = str(folder / "git" / f"{name}.git")
    return repo


def push(repo, files):
    sha = repo.commit(files)
    repo.push()
    return sha


def application(name, url, **source):
    spec = {"destination": DESTINATION, "source": {"repoURL": url, "path": name, **source}}
    metadata = {"name": name, "namespace": "argocd"}
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec}


class Gate:
    def __init__(self, folder, mode="enforce", **settings):
        self.folder, self.repo = folder, repository(folder)
        forge = ForgeSettings(
            name="main",
            type="git",
            url=str(folder / "git"),
            webhook_secret="secret",
            repositories=("platform", "values"),
            mode=mode,
        )
        self.backend = Backend(Settings(data_dir=folder / "data", forges={"main": forge}, **settings))
        self.web = create_app(self.backend).test_client()
        self.headers = self.token("job", "gate")

    def token(self, name, scope, pattern="*"):
        return {"Authorization": f"Bearer {tokens.create(self.backend.store, name, [scope], [pattern], None)}"}

    def push(self, files):
        return push(self.repo, files)

    def define(self, *names):
        return {f"argo/{name}.json": json.dumps(application(name, self.repo.url)) for name in names}

    def sync_request(self, name, revision, deployed=None, **source):
        sources = [{"repoURL": self.repo.url, "path": name, **source}]
        earlier = {"sources": sources, "revisions": [deployed]} if deployed else {}
        submitted = {"sources": sources, "revisions": [revision], "deployed": earlier}
        return {"application": name, "destination": DESTINATION, **submitted}

    def post(self, sync_request, headers=None):
        return self.web.post("/api/v1/gate", json=sync_request, headers=headers or self.headers)

    def work(self):
        while run := verdicts.claim_next(self.backend):
            assert attempts.settle(self.backend, run, run_job(job_for(self.backend, run)))

    def answer(self, sync_request):
        submitted = self.post(sync_request)
        assert submitted.status_code in (200, 202), submitted.json
        self.work()
        return self.web.get(f"/api/v1/gate/{submitted.json['id']}", headers=self.headers).json

    def sync(self, *words, **source):
        return self.answer(self.sync_request(*words, **source))


def errors(answer):
    found = answer["result"]["findings"]
    return [
        (finding["rule"], finding["file"]) for finding in found if finding["severity"] == "error" and finding["new"]
    ]


@pytest.fixture
def gate(tmp_path):
    made = Gate(tmp_path)
    yield made
    made.backend.store.disconnect()
