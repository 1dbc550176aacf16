"""The one door to the network: it chooses between the cache and a download. Heavy modules load on first use."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self, TypeVar

from crdgate.core.cache import cache_key, read_cached, write_cached
from crdgate.core.errors import DownloadError, NotFetched, NotFound, Unavailable
from crdgate.source.downloads.access import (
    Access,
    Chart,
    Checkout,
    DownloadLimits,
)
from crdgate.source.downloads.web import Web, verify

_SHELF = "downloads"


class Store:
    def __init__(self, offline: bool, fresh_seconds: float, scope: str) -> None:
        """Runs with another `scope` share nothing, since they may have been allowed to follow other redirects."""
        self.offline = offline
        self._fresh_seconds = fresh_seconds
        self._scope = scope

    def key(self, *parts: str) -> str:
        return cache_key(self._scope, *parts)

    def get(self, what: str, key: str, download: Callable[[], tuple[bytes, bool]], again: bool = False) -> bytes:
        """`download` gives the bytes, and whether they are pinned. `again` passes over what is cached."""
        if not again and (stored := read_cached(_SHELF, key)):
            header, _, data = stored.partition(b"\n")
            state, when = header.split()
            if state == b"pinned" or self.offline or 0 <= time.time() - float(when) < self._fresh_seconds:
                if state == b"missing":
                    raise NotFound(data.decode())
                return data
        if self.offline:
            raise Unavailable(f"{what} is not in the cache. Run once without --offline to fetch it", permanent=False)
        try:
            data, pinned = download()
        except NotFound as error:
            self._keep(key, b"missing", str(error).encode())
            raise
        self._keep(key, b"pinned" if pinned else b"loose", data)
        return data

    def _keep(self, key: str, state: bytes, data: bytes) -> None:
        write_cached(_SHELF, key, b"%b %d\n%b" % (state, int(time.time()), data))


T = TypeVar("T")


class Downloads:
    """Serves one run, from any thread: the same question always gets the same answer, even about a branch.

    `named` says that the settings or the command line name the thing, so that it needs no `fetch`.
    `allowed_hosts` binds named things too; None means any host, and local git repositories.
    """

    def __init__(
        self,
        fetch: bool = False,
        offline: bool = False,
        allowed_hosts: Sequence[str] | None = None,
        mirrors: Mapping[str, str] | None = None,
        limits: DownloadLimits | None = None,
    ) -> None:
        self.fetch = fetch
        self.offline = offline
        self.request_count = 0  # how often something was asked for, granted or not
        self.limits = limits or DownloadLimits()
        self._access = Access(allowed_hosts, mirrors or {})
        self._store = Store(offline, self.limits.fresh_seconds, repr(self._access.allowed_hosts))
        self._web = Web(self._access, self.limits)
        self._open = ExitStack()
        self._locks: dict[tuple[str, ...], threading.Lock] = {}
        self._answers: dict[tuple[str, ...], Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """The trees that were given out end here."""
        self._answers.clear()
        self._web.close()
        self._open.close()

    def file(self, url: str, sha256: str | None = None, named: bool = False) -> bytes:
        self._permit(url, named)
        url = self._access.mirrored(url)
        self._access.check(url)
        key = ("file", url, sha256 or "")

        def download() -> tuple[bytes, bool]:
            data = self._web.get(url, self.limits.file_bytes).body
            if sha256:
                verify(url, data, sha256)
            return data, bool(sha256)

        return self._once(key, lambda: self._store.get(url, self._store.key(*key), download))

    def git(self, url: str, ref: str | None = None, named: bool = False) -> Checkout:
        """`ref` is a tag, a branch, a full ref or a commit. Without one, the default branch."""
        from crdgate.source.downloads.git import Remote

        self._permit(url, named)
        remote = Remote(url, self._web, self._store)
        return self._once(("git", url, ref or ""), lambda: remote.checkout(ref or "HEAD", self._open))

    def git_tags(self, url: str, named: bool = False) -> list[str]:
        """With `crdgate.source.downloads.versions.newest`, resolves a range of tags."""
        from crdgate.source.downloads.git import Remote

        self._permit(url, named)
        return self._once(("tags", url), Remote(url, self._web, self._store).tags)

    def chart(self, repository: str, name: str, version: str | None, named: bool = False) -> Chart:
        """`version` is exact or a range, and none means the newest. In a registry it may be a tag or a digest too."""
        from crdgate.source.downloads.charts import Charts

        repository, wanted = repository.rstrip("/"), (version or "").strip()
        self._permit(f"{repository}/{name}".rstrip("/"), named)
        charts = Charts(self._web, self._store, self._index)
        return self._once(("chart", repository, name, wanted), lambda: charts.get(repository, name, wanted))

    def _index(self, url: str) -> bytes:
        def download() -> tuple[bytes, bool]:
            return self._web.get(url, self.limits.index_bytes, compressed=True).body, False

        # Kept on disk and not in memory, since it is large.
        with self._locks.setdefault(("index", url), threading.Lock()):
            return self._store.get(url, self._store.key("index", url), download)

    def _permit(self, url: str, named: bool) -> None:
        self.request_count += 1
        if not (named or self.fetch):
            how = "add its host to the service's `fetch.allowed_hosts`" if self._access.restricted else "pass --fetch"
            raise NotFetched(f"{url} was not fetched. To allow it, {how}")

    def _once(self, key: tuple[str, ...], work: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._answers:
                try:
                    self._answers[key] = work()
                except DownloadError as error:
                    self._answers[key] = error
            answer: T = self._answers[key]
        if isinstance(answer, DownloadError):
            raise type(answer)(str(answer), answer.permanent)
        return answer
