"""A plain git remote. Its webhook is `crdgate hook`, which shows the verdict itself, so no status is posted."""

import json
import uuid
from collections.abc import Sequence
from typing import NamedTuple

from crdgate.backend.forges.base import Forge, GitRemote, Headers, below, header, is_signed, sign
from crdgate.backend.forges.events import Delivery, Payload, branch_event, delivery_id, why_ignored

SIGNATURE_HEADER = "X-Crdgate-Signature"


class RefUpdate(NamedTuple):
    """A line of a post-receive hook's input."""

    before: str
    after: str
    ref: str


def write_delivery(
    secret: str, repository: str, updates: Sequence[RefUpdate], default_branch: str | None = None
) -> tuple[dict[str, str], bytes]:
    """The headers and body that `PlainGit` reads. The id is signed too, so a replay counts as a redelivery."""
    payload = {
        "id": str(uuid.uuid4()),
        "repository": repository,
        "default_branch": default_branch,
        "updates": [update._asdict() for update in updates],
    }
    body = json.dumps(payload).encode()
    return {"Content-Type": "application/json", SIGNATURE_HEADER: sign(secret, body)}, body


class PlainGit(Forge):
    posts_statuses = False

    def verify(self, headers: Headers, body: bytes) -> bool:
        return is_signed(self.settings.webhook_secret, body, header(headers, SIGNATURE_HEADER))

    def read_delivery(self, headers: Headers, body: bytes) -> Delivery:
        payload = Payload.parse(body)
        repository = payload.repository("repository")
        default_branch = payload.optional_branch("default_branch")
        events, reason = [], "no ref changed"
        for update in payload.list_at("updates"):
            if ignored := why_ignored(update.text("ref")):
                reason = ignored
            else:
                events.append(branch_event(repository, update.ref("ref"), update.sha("after"), default_branch))
        identity = delivery_id(payload.optional_text("id"), body)
        return Delivery(identity, "push", tuple(events), None if events else reason, repository)

    def remote(self, repository: str) -> GitRemote:
        # git tries the name with and without ".git" by itself.
        return self.make_remote(repository, below(self.settings.url, repository), token=self.settings.token)
