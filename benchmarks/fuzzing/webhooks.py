"""Every forge's signed webhook is a BadDelivery, or is stored and answered with 202.

An input is an event's name, a line break and the body. What is stored stays, so later inputs meet its rows.
"""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

from crdgate.backend.context import Backend
from crdgate.backend.forges.base import sign
from crdgate.backend.forges.bitbucket import Bitbucket
from crdgate.backend.forges.events import BadDelivery
from crdgate.backend.settings import ForgeSettings, Settings
from crdgate_service.app import create_app

SECRET = "a-webhook-secret"
_EVENT_HEADERS = ("X-Gitea-Event", "X-GitHub-Event", "X-Gitlab-Event", "X-Event-Key")
_SHA, _TIME, _REF = "a1" * 20, "2026-03-01T10:00:00+01:00", "refs/heads/topic"
_QUEUE = "refs/heads/gh-readonly-queue/main/pr-7-ab"
_IN = {"repository": {"full_name": "ci/app", "default_branch": "main"}}
_PROJECT = {"project": {"path_with_namespace": "ci/app", "default_branch": "main"}}
_PULL = {"number": 7, "state": "open", "head": {"sha": _SHA}, "base": {"ref": "main"}, "updated_at": _TIME}
_MERGE = {"iid": 7, "state": "opened", "last_commit": {"id": _SHA}, "target_branch": "main", "updated_at": _TIME}
_SIDE = {"branch": {"name": "topic"}, "commit": {"hash": _SHA[:12]}, "repository": {"full_name": "ci/fork"}}
_REQUEST = {"id": 7, "state": "OPEN", "source": _SIDE, "destination": _SIDE, "updated_on": _TIME}
_BRANCH = {"type": "branch", "name": "main", "target": {"hash": _SHA}}
_GROUP = {"head_ref": _QUEUE, "head_sha": _SHA, "base_ref": "main"}
_DELIVERIES: list[tuple[str, dict[str, Any]]] = [
    *(("push", _IN | {"ref": ref, "after": _SHA}) for ref in (_REF, _QUEUE, "refs/heads/main")),
    ("push", _IN | {"ref": _REF, "after": "0" * 40}),
    ("delete", _IN | {"ref": "topic", "ref_type": "branch"}),
    ("pull_request", _IN | {"action": "opened", "pull_request": _PULL}),
    ("pull_request", _IN | {"action": "closed", "pull_request": _PULL | {"state": "closed"}}),
    *(("merge_group", _IN | {"action": each, "merge_group": _GROUP}) for each in ("checks_requested", "destroyed")),
    ("check_run", _IN | {"action": "rerequested", "check_run": {"name": "crdgate", "head_sha": _SHA}}),
    ("check_suite", _IN | {"action": "rerequested", "check_suite": {"head_sha": _SHA}}),
    ("Push Hook", _PROJECT | {"ref": _REF, "after": _SHA}),
    *(("Merge Request Hook", _PROJECT | {"object_attributes": _MERGE | {"state": each}}) for each in ("opened", "x")),
    ("repo:push", _IN | {"push": {"changes": [{"new": _BRANCH}, {"old": _BRANCH}]}}),
    ("pullrequest:created", _IN | {"pullrequest": _REQUEST}),
    ("pullrequest:rejected", _IN | {"pullrequest": _REQUEST | {"state": "DECLINED"}}),
    ("git", {"id": "1", "repository": "ci/app", "default_branch": "main", "updates": [{"ref": _REF, "after": _SHA}]}),
]
SEEDS = [f"{event}\n{json.dumps(payload, separators=(',', ':'))}".encode() for event, payload in _DELIVERIES]
WORDS = [
    *"null true [] {} 0 -1 1e999 NaN 2147483647 \\u0000 \\ud800 \\n é %00 payload= main topic CI/ refs/tags/".split(),
    *("0001-01-01T00:00:00", "9999-12-31T23:59:59", "-23:59", " UTC", "0" * 40, "b" * 64, "x" * 240),
]


def prepare(folder: Path) -> Callable[[bytes], None]:
    # No worker runs, so only Bitbucket's reader would call its forge.
    mock.patch.object(Bitbucket, "_main_branch", return_value="main").start()
    kinds = ("gitea", "github", "gitlab", "bitbucket", "git")
    forges = {
        kind: ForgeSettings(
            name=kind, type=kind, url="http://127.0.0.1", token="token", webhook_secret=SECRET, repositories=("ci/*",)
        )
        for kind in kinds
    }
    backend = Backend(Settings(data_dir=folder, forges=forges))
    app = create_app(backend)
    app.testing = True  # so that a fault comes with its traceback
    web = app.test_client()

    def attempt(data: bytes) -> None:
        event, _, body = data.partition(b"\n")
        signature = sign(SECRET, body)
        headers = dict.fromkeys(_EVENT_HEADERS, event.decode("latin-1").replace("\r", ""))
        headers |= dict.fromkeys(("X-Gitea-Signature", "X-Crdgate-Signature"), signature)
        headers |= dict.fromkeys(("X-Hub-Signature", "X-Hub-Signature-256"), f"sha256={signature}")
        headers["X-Gitlab-Token"] = SECRET
        for name, forge in backend.forges.items():
            forge.verify(dict.fromkeys(headers, event.decode("latin-1")), body)
            with contextlib.suppress(BadDelivery):
                # A request takes a hundred times as long as reading, so it is spent on what names a repository.
                if forge.read_delivery(headers, body).repository and forge.verify(headers, body):
                    answer = web.post(f"/webhooks/{name}", headers=headers, data=body)
                    assert answer.status_code == 202, f"{name} answered {answer.status_code}: {answer.text}"

    return attempt
