"""Decides between the cache and the network."""

import time
from collections.abc import Callable

from crdgate.core.cache import cache_key, recall, remember
from crdgate.core.errors import NotFound, Unavailable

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
        if not again and (stored := recall(_SHELF, key)):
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
        remember(_SHELF, key, b"%b %d\n%b" % (state, int(time.time()), data))
