"""A request's body, within a limit."""

from flask import request
from werkzeug.exceptions import RequestEntityTooLarge


def read_body(limit: int, setting: str) -> bytes:
    """A chunked body states no length, so the count is kept here."""
    body = bytearray()
    if (request.content_length or 0) <= limit:
        while len(body) <= limit:
            if not (chunk := request.stream.read(2**16)):
                return bytes(body)
            body += chunk
    raise RequestEntityTooLarge(f"The body is larger than {limit:,} bytes ({setting}).")
