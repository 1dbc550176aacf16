"""Trees whose every path is known from the start."""

from collections.abc import Iterable, Iterator

from crdgate.trees.base import Entry, Tree, join


class ListedTree(Tree):
    def __init__(self, entries: Iterable[tuple[str, Entry]]) -> None:
        super().__init__()
        self._folders: dict[str, dict[str, Entry]] = {"": {}}
        for path, entry in entries:
            if ".git" not in path.lower().split("/"):
                self._add(path, entry)

    def _add(self, path: str, entry: Entry) -> None:
        if entry == "folder":
            self._folders.setdefault(path, {})
        while True:
            folder, _, name = path.rpartition("/")
            known = folder in self._folders
            self._folders.setdefault(folder, {})[name] = entry
            if known:
                return
            path, entry = folder, "folder"

    def _entry(self, path: str) -> Entry | None:
        folder, _, name = path.rpartition("/")
        return self._folders[folder].get(name)

    def _names(self, folder: str) -> Iterable[str]:
        return self._folders[folder]

    def _files_below(self, folder: str) -> Iterator[str]:
        ahead = [folder]
        while ahead:
            folder = ahead.pop()
            for name, entry in self._folders[folder].items():
                if entry == "folder":
                    ahead.append(join(folder, name))
                else:
                    yield join(folder, name)
