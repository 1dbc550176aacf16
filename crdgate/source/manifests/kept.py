"""Documents kept on disk by the content of their file, for large files that seldom change, such as CRDs."""

import marshal
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from crdgate.core.cache import cache_key, recall, remember
from crdgate.core.limits import Limits
from crdgate.source.manifests.document import Document
from crdgate.source.manifests.encoding import decode
from crdgate.source.manifests.source import Source

SHELF = "parsed"
SHELF_BYTES = 256 * 1024 * 1024


class Kept:
    """One file's place in the cache. Positions are worked out from its text on demand, as they always are."""

    def __init__(self, file: str, data: bytes, limits: Limits) -> None:
        self._file, self._data = file, data
        code = reading_code()
        self._key = code and cache_key(code, repr(limits), data)

    def documents(self) -> list[Document] | None:
        if not self._key or (stored := recall(SHELF, self._key, touch=True)) is None:
            return None
        source = Source(self._file, decode(self._data))
        try:
            source.parts, entries = marshal.loads(stored)
            return [Document(value, source, part, prefix) for value, part, prefix in entries]
        except (EOFError, ValueError, TypeError):
            return None

    def keep(self, documents: list[Document]) -> None:
        """Stores their values, so none may be a Secret. The rest of the file's text is not stored."""
        if not self._key or not documents:
            return
        entries = [(each.value, *each.written[1:]) for each in documents]
        try:
            stored = marshal.dumps((documents[0].written[0].parts, entries))
        except ValueError:  # nested too deeply
            return
        remember(SHELF, self._key, stored, shelf_bytes=SHELF_BYTES)


@cache
def reading_code() -> str:
    """Changes with whatever decides how a file is read. Empty, so that nothing is kept, if that cannot be told."""
    yaml = find_spec("yaml")  # its first file names its version, and is quicker to read than to import
    own = sorted(Path(__file__).parent.rglob("*.py"))
    if not (own and yaml and yaml.origin):
        return ""
    try:
        return cache_key(sys.version, *(file.read_bytes() for file in (*own, Path(yaml.origin))))
    except OSError:
        return ""
