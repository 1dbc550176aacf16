"""Gitea."""

from urllib.parse import quote, unquote_to_bytes

from crdgate.backend.forges import api
from crdgate.backend.forges.base import STATUS_NAME, Forge, Headers, Remote, Status, header, is_signed
from crdgate.backend.forges.events import (
    BRANCHES,
    TAGS_IGNORED,
    Deletion,
    Delivery,
    Event,
    Payload,
    PullRequest,
    branch_event,
    delivery_id,
    label_or,
    why_ignored,
)

MAX_DESCRIPTION = 255
FORM_FIELD = b"payload="
DECODE_BYTES = 2**16


class Gitea(Forge):
    def verify(self, headers: Headers, body: bytes) -> bool:
        return is_signed(self.settings.webhook_secret, _json_of(body), header(headers, "X-Gitea-Signature"))

    def read_delivery(self, headers: Headers, body: bytes) -> Delivery:
        identity = delivery_id(header(headers, "X-Gitea-Delivery"), body)
        name = label_or(header(headers, "X-Gitea-Event"), "unnamed")
        if name not in READERS:
            return Delivery(identity, name, ignored=f"{name} events are not checked")
        payload = Payload.parse(_json_of(body))
        repository = payload.repository("repository.full_name")
        event = READERS[name](repository, payload)
        if isinstance(event, str):
            return Delivery(identity, name, ignored=event, repository=repository)
        return Delivery(identity, name, (event,), repository=repository)

    def remote(self, repository: str) -> Remote:
        return Remote(self._url(f"{repository}.git"), token=self.settings.token)

    def post_status(self, repository: str, sha: str, status: Status) -> None:
        description = " ".join(status.description.split()).encode(errors="replace").decode()
        if len(description) > MAX_DESCRIPTION:
            description = description[: MAX_DESCRIPTION - 1] + "…"
        body = {"context": STATUS_NAME, "state": status.state, "description": description, "target_url": status.url}
        api.call("POST", self._url(f"api/v1/repos/{repository}/statuses/{sha}"), token=self.settings.token, json=body)

    def file_url(self, repository: str, sha: str, file: str, line: int | None = None) -> str:
        url = self._url(f"{repository}/src/commit/{sha}/{file}")
        return f"{url}#L{line}" if line else url

    def _url(self, path: str) -> str:
        return f"{self.settings.url.rstrip('/')}/{quote(path, errors='surrogateescape')}"


def _json_of(body: bytes) -> bytes:
    """A form-encoded hook holds the JSON in its only field, and Gitea signs that JSON, not the body."""
    if not body.startswith(FORM_FIELD):
        return body
    # In pieces, since this runs before the signature is checked, and decoding takes many times its input in memory.
    pieces, start = [], len(FORM_FIELD)
    while start < len(body):
        end = start + DECODE_BYTES
        if (escape := body.find(b"%", end - 2, end)) != -1:
            end = escape
        pieces.append(unquote_to_bytes(body[start:end].replace(b"+", b" ")))
        start = end
    return b"".join(pieces)


def _read_push(repository: str, payload: Payload) -> Event | str:
    ref = payload.ref("ref")
    if reason := why_ignored(ref):
        return reason
    return branch_event(repository, ref, payload.sha("after"), payload.optional_branch("repository.default_branch"))


def _read_delete(repository: str, payload: Payload) -> Event | str:
    if payload.text("ref_type") != "branch":
        return TAGS_IGNORED
    return Deletion(repository, payload.ref("ref", "" if payload.text("ref").startswith(BRANCHES) else BRANCHES))


def _read_pull_request(repository: str, payload: Payload) -> Event | str:
    number, is_open = payload.number("pull_request.number"), payload.text("pull_request.state") == "open"
    if is_open and not payload.optional_text("pull_request.head.sha"):
        return "the pull request's branch is gone"
    return PullRequest(
        repository,
        number,
        f"refs/pull/{number}/head",
        payload.sha("pull_request.head.sha") if is_open else None,
        payload.ref("pull_request.base.ref", BRANCHES),
        payload.time("pull_request.updated_at"),
        payload.optional_branch("repository.default_branch"),
    )


# Each gives an event, or the reason to ignore the delivery.
READERS = {"push": _read_push, "delete": _read_delete, "pull_request": _read_pull_request}
