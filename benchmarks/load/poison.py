"""A commit that kills whatever checks it. No such commit is known, so the harness strikes, as the kernel would."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

import psutil

from .deployment import CONCURRENCY, command_of
from .faults import Proof
from .pushes import Push, write_history
from .scene import Scene

FATAL, BESIDE = "fatal/", "beside/"


def kill_checker(scene: Scene, share: int) -> Proof:
    def strike(host: str, checker: psutil.Process) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            children = set(checker.children(recursive=True))
            checker.kill()
            scene.wait("its children to end", lambda: children.isdisjoint(scene.service.processes()))

    with scene.forge.holding(FATAL):
        push = _push(scene, f"{FATAL}checker", "error")
        scene.burst.release(share)
        kills = _strike_until_ended(scene, push, strike)
    return lambda: {"kills": kills}


def kill_whole_worker(scene: Scene, share: int) -> Proof:
    """Innocent runs fill every other slot at first, so that one of them dies with it."""
    service = scene.service

    def strike(host: str, checker: psutil.Process) -> None:
        if scene.forge.is_holding(BESIDE):
            scene.wait("an innocent run beside it", lambda: _checking(scene, BESIDE, [host]))
        service.kill(host, whole=True)
        neighbours.close()
        service.start(host)

    with scene.forge.holding(FATAL), contextlib.ExitStack() as neighbours:
        neighbours.enter_context(scene.forge.holding(BESIDE))
        push = _push(scene, f"{FATAL}worker", "error")
        others = range(len(service.checking) * CONCURRENCY - 1)
        innocent = ", ".join(repr(_push(scene, f"{BESIDE}{number}", "success").sha) for number in others)
        scene.burst.release(share)
        kills = _strike_until_ended(scene, push, strike)
    cut_off = f"runs WHERE sha IN ({innocent}) AND attempts > 1"
    return lambda: {"kills": kills, "innocent runs known to be cut off": service.count(cut_off)}


def _push(scene: Scene, repository: str, verdict: str) -> Push:
    (push,) = write_history(scene.forge.folder, repository, 1)
    scene.burst.deliver(replace(push, verdict=verdict))
    return push


def _strike_until_ended(scene: Scene, push: Push, strike: Callable[[str, psutil.Process], None]) -> int:
    def has_ended() -> int:
        return scene.service.count(f"runs WHERE sha = '{push.sha}' AND finished_at IS NOT NULL")

    def victims() -> list[tuple[str, psutil.Process]]:
        return _checking(scene, push.repository, scene.service.checking)

    kills = 0
    while not has_ended():
        scene.wait("a try at the fatal commit, or its end", lambda: has_ended() or victims(), every=0.2)
        for victim in victims():
            strike(*victim)
            kills += 1
    return kills


def _checking(scene: Scene, repository: str, hosts: list[str]) -> list[tuple[str, psutil.Process]]:
    """The checkers whose git is fetching a repository whose name starts so."""
    found = []
    for host in hosts:
        for checker in scene.service.checkers(host):
            with contextlib.suppress(psutil.NoSuchProcess):
                if any(f"{scene.forge.url}/{repository}" in command_of(each) for each in checker.children()):
                    found.append((host, checker))
    return found
