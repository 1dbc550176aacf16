"""Content-addressed caches: on disk, and in the memory of a process that checks many commits.

A key holds everything that its value depends on, so nothing is ever invalidated: unused entries age out.
A missing or damaged entry is a miss.
"""

import contextlib
import hashlib
import os
import threading
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from crdgate import __version__

_DIGEST_BYTES = 32
_room: dict[Path, int] = {}  # bytes that this process may write to a bounded cache before measuring it again

Value = TypeVar("Value")

PARSED_SIZE_FACTOR = 8  # bytes in memory for a byte of YAML, with its text
_ENTRY_BYTES = 400
_LEAST_GROWTH = 4 * 2**20


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "crdgate"


def cache_key(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in (__version__, *parts):
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(b"%d:%b" % (len(data), data))
    return digest.hexdigest()


def read_cached(cache_name: str, key: str, touch: bool = False) -> bytes | None:
    """`touch` marks the entry as recently used, so that it is evicted last."""
    file = cache_folder() / cache_name / key
    try:
        stored = file.read_bytes()
    except OSError:
        return None
    if touch:
        with contextlib.suppress(OSError):
            os.utime(file)
    data = stored[_DIGEST_BYTES:]
    return data if hashlib.sha256(data).digest() == stored[:_DIGEST_BYTES] else None


def write_cached(cache_name: str, key: str, data: bytes, max_bytes: int | None = None) -> None:
    """Only the owner can read the file, since rendered output may hold Secrets.

    Past `max_bytes`, the oldest entries of that cache are evicted.
    """
    import tempfile

    folder = cache_folder() / cache_name
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        if max_bytes is not None and not _make_room(folder, _DIGEST_BYTES + len(data), max_bytes):
            return
        descriptor, temporary = tempfile.mkstemp(dir=folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(hashlib.sha256(data).digest() + data)
            os.replace(temporary, folder / key)
        except OSError:
            os.unlink(temporary)


def _make_room(folder: Path, needed: int, max_bytes: int) -> bool:
    if needed > max_bytes // 2:
        return False
    if _room.get(folder, 0) < needed:
        # Room for many more, or a run over thousands of files would list the folder for each.
        _room[folder] = max(needed, max_bytes // 8)
        entries = []
        for file in folder.iterdir():
            with contextlib.suppress(OSError):  # another run removed it
                details = file.stat()
                entries.append((details.st_mtime_ns, details.st_size, file))
        taken = _room[folder]
        for _, size, file in sorted(entries, reverse=True):
            taken += size
            if taken > max_bytes:
                file.unlink(missing_ok=True)
    _room[folder] -= needed
    return True


class MemoryCache:
    """Weights are estimated sizes in bytes. Values are shared with later runs, so callers must not change them."""

    def __init__(self) -> None:
        self.weight = 0
        self._used: dict[Hashable, tuple[Any, int]] = {}  # since the last eviction
        self._unused: dict[Hashable, tuple[Any, int]] = {}
        self._weight_when_aged = 0
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Any:
        """The value, or None on a miss."""
        if (entry := self._used.get(key)) is None:
            if (entry := self._unused.pop(key, None)) is None:
                return None
            self._used[key] = entry
        return entry[0]

    def get_many(self, keys: Iterable[Hashable]) -> list[Any]:
        used = self._used.get
        return [entry[0] if (entry := used(key)) else self.get(key) for key in keys]

    def put(self, key: Hashable, value: object, weight: int = 0) -> None:
        with self._lock:
            replaced = self._used.get(key) or self._unused.pop(key, None)
            self._used[key] = value, weight + _ENTRY_BYTES
            self.weight += weight + _ENTRY_BYTES - (replaced[1] if replaced else 0)

    def age(self) -> None:
        """Once the cache has grown by a quarter, evicts the entries that were not used since the last eviction."""
        if self.weight - self._weight_when_aged > max(self._weight_when_aged // 4, _LEAST_GROWTH):
            self._used, self._unused = {}, self._used
            self.weight = self._weight_when_aged = sum(weight for _, weight in self._unused.values())

    def clear(self) -> None:
        self._used, self._unused = {}, {}
        self.weight = self._weight_when_aged = 0


def cached(cache: MemoryCache | None, key: Hashable, compute: Callable[[], Value], weight: int = 0) -> Value:
    if cache is None:
        return compute()
    value: Value | None = cache.get(key)
    if value is None:
        cache.put(key, value := compute(), weight)
    return value
