"""Results kept on disk by content. The cache is disposable: what is missing, damaged or unwritable is only a miss."""

import contextlib
import hashlib
import os
from pathlib import Path

from crdgate import __version__

_DIGEST_BYTES = 32


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "crdgate"


def cache_key(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in (__version__, *parts):
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(b"%d:%b" % (len(data), data))
    return digest.hexdigest()


def recall(shelf: str, key: str) -> bytes | None:
    try:
        stored = (cache_folder() / shelf / key).read_bytes()
    except OSError:
        return None
    data = stored[_DIGEST_BYTES:]
    return data if hashlib.sha256(data).digest() == stored[:_DIGEST_BYTES] else None


def remember(shelf: str, key: str, data: bytes) -> None:
    """Only its owner can read the file, since rendered output may hold Secrets."""
    import tempfile

    folder = cache_folder() / shelf
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(dir=folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(hashlib.sha256(data).digest() + data)
            os.replace(temporary, folder / key)
        except OSError:
            os.unlink(temporary)
