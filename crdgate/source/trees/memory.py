"""Files held in memory: standard input, and tests."""

from collections.abc import Mapping

from crdgate.core.errors import TooLarge
from crdgate.source.trees.listed import ListedTree


class MemoryTree(ListedTree):
    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = dict(files)
        super().__init__((path, "file") for path in self._files)

    def _read(self, path: str, max_bytes: int) -> bytes:
        content = self._files[path]
        if len(content) > max_bytes:
            raise TooLarge(path, len(content), max_bytes)
        return content
