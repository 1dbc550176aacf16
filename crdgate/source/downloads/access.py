"""Mirrors, allowed hosts and limits for downloads, and the types that downloads return."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from crdgate.core.errors import CouldNotRun, NotFetched, Unavailable
from crdgate.source.downloads.hosts import expected_hosts, host_and_port, record
from crdgate.source.trees import Tree

_MIRRORS_ENV = "CRDGATE_MIRRORS"


class Checkout(NamedTuple):
    tree: Tree
    commit: str
    pinned: bool  # by a tag or a commit, not a branch


class FetchedChart(NamedTuple):
    tree: Tree  # Chart.yaml is at its root
    version: str
    pinned: bool  # by an exact version or a digest, not a range


@dataclass(frozen=True)
class DownloadLimits:
    file_bytes: int = 64 * 2**20
    index_bytes: int = 256 * 2**20
    unpacked_bytes: int = 100 * 2**20  # as in helm
    unpacked_files: int = 20_000
    repository_bytes: int = 2 * 2**30
    seconds: float = 300  # for one download, with its retries
    silence_seconds: float = 20
    pauses: tuple[float, ...] = (0.3, 1.2)  # before each retry
    fresh_seconds: float = 600  # how long an unpinned download stays cached


class HostPolicy:
    """Which hosts may be contacted, through which mirrors, and which were found to be down in this run."""

    def __init__(self, allowed_hosts: Sequence[str] | None, mirrors: Mapping[str, str]) -> None:
        self.allowed_hosts = None if allowed_hosts is None else sorted(host.lower() for host in allowed_hosts)
        pairs = {**_mirrors_in_environment(), **mirrors}
        self._mirrors = {prefix.rstrip("/"): mirror.rstrip("/") for prefix, mirror in pairs.items()}
        self._down: dict[str, tuple[type[Unavailable], str]] = {}

    @property
    def restricted(self) -> bool:
        return self.allowed_hosts is not None

    def mirrored(self, url: str) -> str:
        """The URL rewritten by the longest mirror prefix that ends at a boundary between its parts."""
        for prefix in sorted(self._mirrors, key=len, reverse=True):
            rest = url[len(prefix) :]
            if url.startswith(prefix) and (rest[:1] in ("", "/") or rest == ".git" or prefix.endswith(":")):
                return self._mirrors[prefix] + rest
        return url

    def check(self, url: str) -> None:
        address = host_and_port(url)
        if self.allowed_hosts is None or (address and is_allowed(address, self.allowed_hosts)):
            record([address] if address else expected_hosts(url))
            return
        record(expected_hosts(url))
        if address is None:
            raise NotFetched(
                f"{url} was not fetched: the service fetches only HTTP and HTTPS URLs on the hosts in its "
                "`fetch.allowed_hosts`"
            )
        host = address.rpartition(":")[0]
        raise NotFetched(f"{url} was not fetched. To allow it, add {host} to the service's `fetch.allowed_hosts`")

    def raise_if_down(self, address: str, url: str) -> None:
        if down := self._down.get(address):
            raise down[0](f"cannot fetch {url}: {down[1]}", permanent=False)

    def mark_down(self, address: str, error: type[Unavailable], cause: str) -> None:
        self._down[address] = error, cause


def is_allowed(address: str, allowed_hosts: Sequence[str]) -> bool:
    """`address` is `host:port`."""
    host = address.rpartition(":")[0]
    return any(
        pattern in (host, address) or ("*" in pattern and fnmatchcase(address if ":" in pattern else host, pattern))
        for pattern in map(str.lower, allowed_hosts)
    )


def _mirrors_in_environment() -> dict[str, str]:
    mirrors = {}
    for number, pair in enumerate(os.environ.get(_MIRRORS_ENV, "").split(","), 1):
        prefix, _, mirror = (part.strip() for part in pair.partition("="))
        if prefix and mirror:
            mirrors[prefix] = mirror
        elif pair.strip():
            raise CouldNotRun(f"entry {number} of {_MIRRORS_ENV} is not FROM=TO, where each is the start of a URL.")
    return mirrors


def repository_address(url: str) -> str:
    """Host and path: the same for the HTTPS and SSH spellings of a git repository, and without credentials."""
    scheme, _, rest = url.strip().rpartition("://")
    rest = re.sub(r"^[^/]*@", "", rest)
    if scheme:  # without one, what follows the colon is a path, even if it is a number
        rest = re.sub(r"^([^/]+):\d+(?=/|$)", r"\1", rest)
    return re.sub(r"^([^/:\[]+):/?", r"\1/", rest).rstrip("/").removesuffix(".git")


def host_of(url: str) -> str:
    return repository_address(url).partition("/")[0].lower()
