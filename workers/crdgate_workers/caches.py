"""The in-memory caches of a checking process: one per repository, under one size limit for them all."""

import gc
import time
from collections.abc import Hashable

from crdgate.core.cache import MemoryCache

MOST_BYTES = 384 * 2**20
_WORK_A_COLLECTION = 200  # CPU time between full collections, as a multiple of one; they free unsized cycles


class RepositoryCaches:
    """Repositories share no cache, so neither a report nor its speed reveals another's files."""

    def __init__(self, most_bytes: int = MOST_BYTES) -> None:
        self._most_bytes = most_bytes
        self._by_repository: dict[Hashable, MemoryCache] = {}  # the least recently used first
        self._tidied_weight = 0
        self._dropped = 0  # since all garbage was last collected
        self._collect_all_at = 0.0

    @property
    def weight(self) -> int:
        return sum(cache.weight for cache in self._by_repository.values())

    def of(self, repository: Hashable) -> MemoryCache:
        cache = self._by_repository.pop(repository, MemoryCache())
        self._by_repository[repository] = cache
        return cache

    def trim(self) -> None:
        """Evicts down to the limit; call it after each job. A repository too large to keep evicts no other."""
        if not self._by_repository:
            return
        before = max(self.weight, self._tidied_weight)
        latest = next(reversed(self._by_repository))
        self._by_repository[latest].age()
        if self._by_repository[latest].weight > self._most_bytes:
            del self._by_repository[latest]
        weight = self.weight
        while weight > self._most_bytes:
            weight -= self._by_repository.pop(next(iter(self._by_repository))).weight
        self._dropped += before - weight
        self._tidied_weight = weight

    def tidy(self) -> None:
        """Trims, and hides what stays from the garbage collector, which would walk all of it in the middle of a run."""
        self.trim()
        started = time.process_time()
        if self._dropped > self._most_bytes // 8 or started > self._collect_all_at:
            gc.unfreeze()
            gc.collect()
            self._dropped, self._collect_all_at = 0, started + _WORK_A_COLLECTION * (time.process_time() - started)
        else:
            gc.collect()
        gc.freeze()
