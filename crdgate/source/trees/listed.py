"""Trees whose every path is known from the start."""

from collections.abc import Iterable, Mapping

from crdgate.core.errors import TooLarge
from crdgate.source.trees.base import Entry, Tree, join

Folders = dict[str, dict[str, Entry]]  # each with the names in it


def add_path(folders: Folders, path: str, entry: Entry) -> bool:
    """Adds the path and its folders. Returns False if the name was taken."""
    was_free = True
    if entry == "folder":
        folders.setdefault(path, {})
    while True:
        folder, _, name = path.rpartition("/")
        known = folder in folders
        names = folders.setdefault(folder, {})
        was_free &= name not in names
        names[name] = entry
        if known:
            return was_free
        path, entry = folder, "folder"


def remove_path(folders: Folders, path: str) -> None:
    """Removes the path, and the folders that this leaves empty."""
    folder, _, name = path.rpartition("/")
    del folders[folder][name]
    while folder and not folders[folder]:
        del folders[folder]
        folder, _, name = folder.rpartition("/")
        del folders[folder][name]


class ListedTree(Tree):
    def __init__(self, entries: Iterable[tuple[str, Entry]] = ()) -> None:
        super().__init__()
        self._folders: Folders = {"": {}}
        for path, entry in entries:
            if ".git" not in path.lower().split("/"):
                add_path(self._folders, path, entry)

    def _entry(self, path: str) -> Entry | None:
        folder, _, name = path.rpartition("/")
        return self._folders[folder].get(name)

    def _names(self, folder: str) -> Iterable[str]:
        return self._folders[folder]

    def _files_below(self, folder: str) -> Iterable[str]:
        pending = [folder]
        while pending:
            folder = pending.pop()
            for name, entry in self._folders[folder].items():
                if entry == "folder":
                    pending.append(join(folder, name))
                else:
                    yield join(folder, name)


class MemoryTree(ListedTree):
    def __init__(self, files: Mapping[str, bytes], symlinks: Mapping[str, str] | None = None) -> None:
        self._files, self._symlinks = dict(files), dict(symlinks or {})
        super().__init__((path, "link" if path in self._symlinks else "file") for path in (*files, *self._symlinks))

    def _link_target(self, path: str) -> str:
        return self._symlinks[path]

    def _read(self, path: str, max_bytes: int) -> bytes:
        content = self._files[path]
        if len(content) > max_bytes:
            raise TooLarge(path, len(content), max_bytes)
        return content
