"""Unpacks a chart, in memory alone."""

import io
import posixpath
import tarfile

from crdgate.core.errors import Unavailable
from crdgate.source.downloads.model import DownloadLimits
from crdgate.source.downloads.web import gunzip
from crdgate.source.trees import MemoryTree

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
