"""Finds one chart's releases in a repository's index.yaml."""

import re
from dataclasses import dataclass

from crdgate.core.errors import Unavailable
from crdgate.core.limits import Limits
from crdgate.source.manifests import Document, parse

_MOST_NODES = 20_000_000
_ENTRIES = re.compile(rb"^entries: *\r?\n( +)(?=[^\s#])", re.MULTILINE)


@dataclass(frozen=True)
class Release:
    url: str
    digest: str


def releases(url: str, index: bytes, name: str) -> dict[str, Release]:
    """By version. Empty if the repository has no such chart."""
    limits = Limits(file_bytes=max(2 * len(index), Limits().file_bytes), nodes=_MOST_NODES)
    section = _section(index, name)
    document = (_entries(url, section, limits) if section else None) or _entries(url, index, limits)
    if document is None:
        raise Unavailable(f"{url} is not the index of a chart repository")
    listed = document.child((name,))
    found: dict[str, Release] = {}
    for position, entry in enumerate(listed.value if isinstance(listed.value, list) else ()):
        if isinstance(entry, dict) and isinstance(entry.get("urls"), list) and entry["urls"]:
            version = _text(listed, position, "version")
            found.setdefault(version, Release(str(entry["urls"][0]), _text(listed, position, "digest")))
    return found


def _text(listed: Document, position: int, key: str) -> str:
    value = listed.value[position].get(key)
    return value or "" if value is None or isinstance(value, str) else listed.plain_text((position, key)) or ""


def _entries(url: str, text: bytes, limits: Limits) -> Document | None:
    documents = parse(url, text, limits).documents
    return documents[0].child(("entries",)) if documents and documents[0].has(("entries",)) else None


def _section(index: bytes, name: str) -> bytes | None:
    """An index of that chart alone, where the layout is the usual one. The whole may take many seconds to parse."""
    entries = _ENTRIES.search(index)
    if not entries:
        return None
    indent = entries[1]
    key = re.compile(rb"\n%b[\"']?%b[\"']?: *\r?\n" % (indent, re.escape(name.encode(errors="replace"))))
    start = key.search(index, entries.start())
    if not start:
        return None
    end = re.compile(rb"\n(?:%b)?[^\s#-]" % indent).search(index, start.end() - 1)
    return b"entries:" + index[start.start() : end.start() if end else None] + b"\n"
