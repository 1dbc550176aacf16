"""Hands a snapshot to the service."""

import httpx

from crdgate.core.errors import CouldNotRun
from crdgate.schemas.sources.snapshot.credentials import bearer


def send_snapshot(data: bytes, url: str, name: str, token: str) -> bool:
    """Whether it differs from the one that the service had. No redirect is followed, so the token stays at `url`."""
    headers = {"Authorization": bearer(token), "Content-Type": "application/octet-stream"}
    try:
        reply = httpx.put(f"{url.rstrip('/')}/api/v1/snapshots/{name}", content=data, headers=headers, timeout=120)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise CouldNotRun(f"cannot send the snapshot: {error}") from None
    try:
        answer = reply.json()
        if reply.is_success:
            return bool(answer["changed"])
        cause = str(answer["error"])[:500]
    except (ValueError, TypeError, KeyError):
        cause = "That is not an answer from crdgate. Is --to the service's public_url?"
    raise CouldNotRun(f"the snapshot was not stored ({reply.status_code}): {cause if cause.isprintable() else ''}")
