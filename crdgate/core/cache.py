"""Results kept by content: on disk, and in the memory of a process that checks many commits.

A key holds everything that its value depends on, so nothing is ever invalidated. What is missing or damaged is a miss.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import threading
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from crdgate import __version__

_DIGEST_BYTES = 32
_room: dict[Path, int] = {}  # what this process may still write to a bounded shelf before it measures it again


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "crdgate"


def cache_key(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in (__version__, *parts):
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(b"%d:%b" % (len(data), data))
    return digest.hexdigest()


def read_cached(shelf: str, key: str, touch: bool = False) -> bytes | None:
    """With `touch`, the entry counts as new again, and so is among the last to be removed."""
    file = cache_folder() / shelf / key
    try:
        stored = file.read_bytes()
    except OSError:
        return None
    if touch:
        with contextlib.suppress(OSError):
            os.utime(file)
    data = stored[_DIGEST_BYTES:]
    return data if hashlib.sha256(data).digest() == stored[:_DIGEST_BYTES] else None


def write_cached(shelf: str, key: str, data: bytes, shelf_bytes: int | None = None) -> None:
    """Only its owner can read the file, since rendered output may hold Secrets.

    Past `shelf_bytes`, the shelf's oldest entries make room.
    """
    import tempfile

    folder = cache_folder() / shelf
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        if shelf_bytes is not None and not _make_room(folder, _DIGEST_BYTES + len(data), shelf_bytes):
            return
        descriptor, temporary = tempfile.mkstemp(dir=folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(hashlib.sha256(data).digest() + data)
            os.replace(temporary, folder / key)
        except OSError:
            os.unlink(temporary)


def _make_room(folder: Path, wanted: int, most: int) -> bool:
    if wanted > most // 2:
        return False
    if _room.get(folder, 0) < wanted:
        # Room for many more, or a run over thousands of files would list the shelf for each.
        _room[folder] = max(wanted, most // 8)
        entries = []
        for file in folder.iterdir():
            with contextlib.suppress(OSError):  # another run removed it
                details = file.stat()
                entries.append((details.st_mtime_ns, details.st_size, file))
        taken = _room[folder]
        for _, size, file in sorted(entries, reverse=True):
            taken += size
            if taken > most:
                file.unlink(missing_ok=True)
    _room[folder] -= wanted
    return True


Value = TypeVar("Value")

PARSED_SIZE_FACTOR = 8  # bytes in memory for a byte of YAML, with its text
ENTRY_BYTES = 400
_LEAST_GROWTH = 4 * 2**20


class MemoryCache:
    """Weights are estimates, in bytes. Whoever gets a value shares it with later runs, and must not change it."""

    def __init__(self) -> None:
        self.weight = 0
        self._used: dict[Hashable, tuple[Any, int]] = {}  # since it last aged
        self._unused: dict[Hashable, tuple[Any, int]] = {}
        self._weight_when_aged = 0
        self._weighing = threading.Lock()

    def get(self, key: Hashable) -> Any:
        """None if it is not known."""
        if (entry := self._used.get(key)) is None:
            if (entry := self._unused.pop(key, None)) is None:
                return None
            self._used[key] = entry
        return entry[0]

    def get_many(self, keys: Iterable[Hashable]) -> list[Any]:
        used = self._used.get
        return [entry[0] if (entry := used(key)) else self.get(key) for key in keys]

    def put(self, key: Hashable, value: object, weight: int = 0) -> None:
        with self._weighing:
            replaced = self._used.get(key) or self._unused.pop(key, None)
            self._used[key] = value, weight + ENTRY_BYTES
            self.weight += weight + ENTRY_BYTES - (replaced[1] if replaced else 0)

    def age(self) -> None:
        """Each time that it has grown by a quarter, it drops what was not used since the time before."""
        if self.weight - self._weight_when_aged > max(self._weight_when_aged // 4, _LEAST_GROWTH):
            self._used, self._unused = {}, self._used
            self.weight = self._weight_when_aged = sum(weight for _, weight in self._unused.values())

    def clear(self) -> None:
        self._used, self._unused = {}, {}
        self.weight = self._weight_when_aged = 0


def cached(cache: MemoryCache | None, key: Hashable, work: Callable[[], Value], weight: int = 0) -> Value:
    if cache is None:
        return work()
    value: Value | None = cache.get(key)
    if value is None:
        cache.put(key, value := work(), weight)
    return value
