"""Results kept on disk by content. The cache is disposable: what is missing, damaged or unwritable is only a miss."""

import contextlib
import hashlib
import os
from pathlib import Path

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


def recall(shelf: str, key: str, touch: bool = False) -> bytes | None:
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


def remember(shelf: str, key: str, data: bytes, shelf_bytes: int | None = None) -> None:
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
