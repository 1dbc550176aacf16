"""Charts, from an HTTP repository or a registry, unpacked in memory."""

import io
import posixpath
import re
import tarfile
from collections.abc import Callable, Collection
from dataclasses import dataclass

from crdgate.core.errors import NotFound, Unavailable
from crdgate.core.limits import Limits
from crdgate.source.downloads.access import Chart, DownloadLimits
from crdgate.source.downloads.client import Store
from crdgate.source.downloads.registry import Registry, split_reference
from crdgate.source.downloads.versions import is_exact, is_range, newest
from crdgate.source.downloads.web import Web, gunzip, join_url, verify
from crdgate.source.manifests import Document, parse
from crdgate.source.trees import MemoryTree, Tree

_LONGEST_PATH = 1024


def unpack_chart(what: str, data: bytes, limits: DownloadLimits) -> MemoryTree:
    """The files below the archive's top folder."""
    files: dict[str, bytes] = {}
    size = 0
    try:
        with tarfile.open(fileobj=io.BytesIO(gunzip(what, data, limits.unpacked_bytes)), mode="r:") as archive:
            for count, member in enumerate(archive, 1):
                size += abs(member.size)  # a sparse file is larger than it is in the archive
                if count > limits.unpacked_files or size > limits.unpacked_bytes:
                    bounds = f"{limits.unpacked_files:,} files or {limits.unpacked_bytes:,} bytes"
                    raise Unavailable(f"{what} unpacks to over the limit of {bounds}")
                if member.isdir():
                    continue
                if not member.isfile() or not (content := archive.extractfile(member)):
                    raise Unavailable(f"{what} holds {member.name}, which is a link or a device")
                if path := _below_top(what, member.name):
                    files[path] = content.read()
    except (tarfile.TarError, ValueError, RecursionError):
        raise Unavailable(f"{what} is damaged, or is not a tar archive") from None
    if "Chart.yaml" not in files:
        raise Unavailable(f"{what} is not a chart: it has no Chart.yaml")
    for path in files:
        while path := posixpath.dirname(path):
            if path in files:
                raise Unavailable(f"{what} holds {path} both as a file and as a folder")
    return MemoryTree(files)


def _below_top(what: str, name: str) -> str:
    parts = name.replace("\\", "/").split("/")
    if not parts[0] or ".." in parts or "\0" in name or len(name) > _LONGEST_PATH:
        raise Unavailable(f"{what} holds a path that is unsafe to unpack: {name[:200]}")
    return "/".join([part for part in parts if part not in ("", ".")][1:])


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


class Charts:
    def __init__(self, web: Web, store: Store, index: Callable[[str], bytes]) -> None:
        self._web = web
        self._store = store
        self._index = index

    def get(self, repository: str, name: str, wanted: str) -> Chart:
        chart = f"{repository}/{name}".rstrip("/")
        if in_registry := chart.startswith("oci://"):
            chart, suffix = split_reference(chart)
            wanted = suffix if "sha256:" in suffix or not wanted else wanted
        access = self._web.access
        place = Registry(chart, self._web).base if in_registry else access.mirrored(f"{repository}/index.yaml")
        access.check(place)
        what = f"{chart} {wanted}".rstrip()
        pinned = is_exact(wanted) or (in_registry and "sha256:" in wanted)
        trees: list[Tree] = []

        def download() -> tuple[bytes, bool]:
            data = self._pull(chart, wanted) if in_registry else self._download(repository, name, place, wanted)
            trees.append(unpack_chart(what, data, self._web.limits))  # so that only a real chart is cached
            return data, pinned

        data = self._store.get(what, self._store.key("chart", place, name, wanted), download)
        tree = trees[0] if trees else unpack_chart(what, data, self._web.limits)
        return Chart(tree, _declared_version(tree, self._web.limits.unpacked_bytes) or wanted, pinned)

    def _download(self, repository: str, name: str, index_url: str, wanted: str) -> bytes:
        listed = releases(index_url, self._index(index_url), name)
        if not listed:
            raise NotFound(f"{repository} has no chart named {name}")
        version = _choose(f"{repository}/{name}", listed, wanted)
        release = listed[version]
        if release.url.startswith("oci://"):
            chart, suffix = split_reference(release.url)
            return self._pull(chart, suffix or version)
        url = self._web.access.mirrored(join_url(f"{repository}/", release.url))
        data = self._web.get(url, self._web.limits.file_bytes).body
        if release.digest:
            verify(url, data, release.digest)
        return data

    def _pull(self, chart: str, wanted: str) -> bytes:
        registry = Registry(chart, self._web)
        if "sha256:" in wanted or not is_range(wanted):
            return registry.pull(wanted.rpartition("@")[2])
        # A tag cannot hold +, so helm writes _ for it.
        if is_exact(wanted):
            try:
                return registry.pull(wanted.lstrip("= ").replace("+", "_"))
            except NotFound:
                pass  # the tag may differ by a v, or by build metadata
        tags = {tag.replace("_", "+"): tag for tag in registry.tags()}
        return registry.pull(tags[_choose(chart, tags, wanted)])


def _choose(chart: str, versions: Collection[str], wanted: str) -> str:
    if version := newest(versions, wanted):
        return version
    if not is_range(wanted):
        raise Unavailable(f"cannot fetch {chart}: `{wanted}` is neither a version nor a range of versions")
    latest = newest(versions, "*")
    raise NotFound(f"{chart} has no version {wanted or 'released'}" + (f"; the newest is {latest}" if latest else ""))


def _declared_version(tree: Tree, max_bytes: int) -> str | None:
    for document in parse("Chart.yaml", tree.read("Chart.yaml", max_bytes)).documents:
        version = document.child(("version",)).value
        return version if isinstance(version, str) else document.plain_text(("version",))
    return None
