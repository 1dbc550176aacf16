"""A snapshot's bytes: JSON, gzipped or not, whose first key gives the format."""

import json
import re
import zlib
from typing import Any

from crdgate.core.errors import CouldNotRun

FORMAT_KEY = "crdgate_snapshot"
FORMAT = 1
UNPACKED_BYTES = 256 * 1024 * 1024
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
NAME_RULE = "A snapshot's name has up to 63 letters, digits, dots, hyphens and underscores."

_GZIP_MAGIC, _GZIP_WINDOW = b"\x1f\x8b", 31
_START = re.compile(rb'\s*\{\s*"%b"\s*:' % FORMAT_KEY.encode())


def is_snapshot(data: bytes) -> bool:
    """Looks at the start alone, so a damaged snapshot is still one."""
    if data.startswith(_GZIP_MAGIC):
        try:
            data = zlib.decompressobj(_GZIP_WINDOW).decompress(data[:4096], 256)
        except zlib.error:
            return False
    return bool(_START.match(data[:256]))


def pack(content: dict[str, Any], compress: bool = True) -> bytes:
    """The same content gives the same bytes. The format's key sorts before every other."""
    whole = {FORMAT_KEY: FORMAT, **content}
    if not compress:
        return json.dumps(whole, sort_keys=True, indent=1).encode() + b"\n"
    return zlib.compress(json.dumps(whole, sort_keys=True, separators=(",", ":")).encode(), wbits=_GZIP_WINDOW)


def unpack(data: bytes, label: str) -> dict[str, Any]:
    if not is_snapshot(data):
        raise CouldNotRun(f"{label} is not a file that `crdgate snapshot` wrote.")
    try:
        content: dict[str, Any] = json.loads(_gunzip(data) if data.startswith(_GZIP_MAGIC) else data)
    except (zlib.error, ValueError, RecursionError) as error:
        raise damaged(label, str(error)) from None
    number = content[FORMAT_KEY]
    if type(number) is not int or number < 1:
        raise damaged(label, f"`{FORMAT_KEY}` is not a format's number")
    if number > FORMAT:
        raise CouldNotRun(f"{label} has format {number}, and this crdgate reads up to {FORMAT}. Upgrade crdgate.")
    return content


def damaged(label: str, cause: str) -> CouldNotRun:
    return CouldNotRun(f"{label} is damaged: {cause}. Take it again with `crdgate snapshot`.")


def _gunzip(data: bytes) -> bytes:
    stream = zlib.decompressobj(_GZIP_WINDOW)
    text = stream.decompress(data, UNPACKED_BYTES + 1)
    if len(text) > UNPACKED_BYTES:
        raise ValueError(f"it unpacks to more than {UNPACKED_BYTES >> 20} MiB")
    if not stream.eof:
        raise ValueError("it is cut short")
    return text
