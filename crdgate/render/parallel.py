"""Renderers are other programs, so threads are enough to run them side by side."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from crdgate.forks import usable_cores

Job = TypeVar("Job")
Done = TypeVar("Done")


def side_by_side(work: Callable[[Job], Done], jobs: Sequence[Job], progress: Callable[[str], None]) -> list[Done]:
    if len(jobs) < 2:
        return list(map(work, jobs))
    from concurrent.futures import ThreadPoolExecutor

    results: list[Done] = []
    pool = ThreadPoolExecutor(usable_cores() + 1)
    try:
        for result in pool.map(work, jobs):
            results.append(result)
            progress(f"Rendering {len(results)} of {len(jobs)}")
    finally:
        pool.shutdown(cancel_futures=True)
    return results
