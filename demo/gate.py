"""Asks the gate what an Argo CD PreSync Job would, through the API of docs/gate.md."""

from typing import Any

import httpx

from demo import DemoFailed
from demo.repository import Push, Repository
from demo.service import Service


class Gate:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._job_token = service.token("argo-cd", "gate")
        self._on_call_token = service.token("on-call", "gate:override")

    def ask(self, repository: Repository, synced: Push, deployed: Push, expect: str) -> None:
        team, application = repository.name.split("/")
        sources = [{"repoURL": str(repository.remote), "path": "production"}]
        question = {
            "application": application,
            "destination": {"name": "production", "namespace": team},
            "sources": sources,
            "revisions": [synced.sha],
            "deployed": {"sources": sources, "revisions": [deployed.sha]},
        }
        answer = self._call("POST", "", self._job_token, question)

        def decided() -> bool:
            if answer["decision"] == "pending":
                answer.update(self._call("GET", f"/{answer['id']}", self._job_token))
            return bool(answer["decision"] != "pending")

        self._service.wait_until("the gate's decision", decided)
        if answer["decision"] != expect:
            raise DemoFailed(f"{application}: expected {expect}, but got {answer['decision']}: {answer['description']}")

    def override(self, repository: Repository, synced: Push, reason: str) -> None:
        application = repository.name.split("/")[1]
        wish = {"application": application, "revision": synced.sha, "by": "on-call", "reason": reason}
        self._call("POST", "/overrides", self._on_call_token, wish)

    def _call(self, method: str, path: str, token: str, body: object = None) -> dict[str, Any]:
        url, headers = f"{self._service.url}/api/v1/gate{path}", {"Authorization": f"Bearer {token}"}
        reply = httpx.request(method, url, headers=headers, json=body, trust_env=False, timeout=60)
        if not reply.is_success:
            raise DemoFailed(f"the gate answered {reply.status_code}: {reply.text}")
        return dict(reply.json())
