"""A request's body, within a limit."""

import json
from typing import Any

from flask import abort, request
from werkzeug.exceptions import RequestEntityTooLarge

from crdgate_service.state import backend


def read_body(limit: int, setting: str) -> bytes:
    """A chunked body states no length, so the count is kept here."""
    body = bytearray()
    if (request.content_length or 0) <= limit:
        while len(body) <= limit:
            if not (chunk := request.stream.read(2**16)):
                return bytes(body)
            body += chunk
    raise RequestEntityTooLarge(f"The body is larger than {limit:,} bytes ({setting}).")


def read_json_object(limit: int | None = None, setting: str = "limits.snapshot_bytes") -> dict[str, Any]:
    """No body at all counts as an empty object."""
    try:
        body = json.loads(read_body(limit or backend().settings.limits.snapshot_bytes, setting) or "{}")
    except (ValueError, RecursionError):
        body = None
    if type(body) is not dict:
        abort(400, "The body must be a JSON object.")
    return body
