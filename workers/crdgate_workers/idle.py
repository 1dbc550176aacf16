"""Chooses among a worker's idle checkers the one that remembers most of a repository."""

import threading
from collections.abc import Iterable

from crdgate_workers.checker import Checker


class IdleCheckers:
    def __init__(self, checkers: Iterable[Checker]) -> None:
        self._idle = list(checkers)  # a stack, so that no more processes are started than the load needs
        self._seen_by: dict[int, list[Checker]] = {}  # by repository, the latest first
        self._choosing = threading.Lock()

    def __len__(self) -> int:
        return len(self._idle)

    def take(self, repository: int | None = None) -> Checker:
        with self._choosing:
            if repository is None:
                return self._idle.pop()
            seen_by = self._seen_by.get(repository, [])
            checker = next((each for each in seen_by if each in self._idle), self._idle[-1])
            self._seen_by[repository] = list(dict.fromkeys((checker, *seen_by)))
            self._idle.remove(checker)
            return checker

    def give_back(self, checker: Checker) -> None:
        with self._choosing:
            self._idle.append(checker)
