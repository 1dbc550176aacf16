"""A commit that kills whatever checks it. No such commit is known, so the harness strikes, as the kernel would."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import psutil

from .deployment import command_of
from .faults import Proof
from .pushes import write_history
from .scene import Scene


def poison(victim: str, scene: Scene, share: int) -> Proof:
    """`victim` is "checker", or "worker" for all of a host's processes. Innocent runs go on beside it."""
    service, name = scene.service, f"poison/{victim}"
    (push,) = write_history(scene.forge.folder, name, 1)
    ended = f"runs WHERE sha = '{push.sha}' AND finished_at IS NOT NULL"
    kills = 0

    def at_work() -> Iterator[tuple[str, psutil.Process, set[psutil.Process]]]:
        for host in service.checking:
            for checker in service.checkers(host):
                with contextlib.suppress(psutil.NoSuchProcess):
                    children = set(checker.children(recursive=True))
                    if any(f"/{name}.git" in command_of(each) for each in children):
                        yield host, checker, children

    def strike(host: str, checker: psutil.Process, children: set[psutil.Process]) -> None:
        if victim == "checker":
            with contextlib.suppress(psutil.NoSuchProcess):
                checker.kill()
            scene.wait("its children to end", lambda: children.isdisjoint(service.processes()))
        else:
            service.kill(host, whole=True)
            service.start(host)

    with scene.forge.holding(name):
        scene.burst.deliver(replace(push, verdict="error"))
        scene.burst.release(share)
        while not service.count(ended):
            scene.wait("a try at the fatal commit, or its end", lambda: service.count(ended) or any(at_work()), 0.2)
            for found in list(at_work()):
                strike(*found)
                kills += 1
    return lambda: {"kills": kills}
