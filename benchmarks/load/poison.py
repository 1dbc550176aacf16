"""A commit that kills whatever checks it. No such commit is known, so the harness strikes, as the kernel would."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

import psutil

from .deployment import CONCURRENCY, command_of
from .faults import Proof
from .pushes import Push, write_history
from .testbed import Testbed

FATAL, BESIDE = "fatal/", "beside/"


def kill_checker(testbed: Testbed, share: int) -> Proof:
    def strike(host: str, checker: psutil.Process) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            children = set(checker.children(recursive=True))
            checker.kill()
            testbed.wait("its children to end", lambda: children.isdisjoint(testbed.service.processes()))

    with testbed.forge.holding(FATAL):
        push = _push(testbed, f"{FATAL}checker", "error")
        testbed.burst.release(share)
        kills = _strike_until_ended(testbed, push, strike)
    return lambda: {"kills": kills}


def kill_whole_worker(testbed: Testbed, share: int) -> Proof:
    """Innocent runs fill every other slot at first, so that one of them dies with it."""
    service = testbed.service

    def strike(host: str, checker: psutil.Process) -> None:
        if testbed.forge.is_holding(BESIDE):
            testbed.wait("an innocent run beside it", lambda: _checking(testbed, BESIDE, [host]))
        service.kill(host, whole=True)
        neighbours.close()
        service.start(host)

    with testbed.forge.holding(FATAL), contextlib.ExitStack() as neighbours:
        neighbours.enter_context(testbed.forge.holding(BESIDE))
        push = _push(testbed, f"{FATAL}worker", "error")
        others = range(len(service.checking) * CONCURRENCY - 1)
        innocent = ", ".join(repr(_push(testbed, f"{BESIDE}{number}", "success").sha) for number in others)
        testbed.burst.release(share)
        kills = _strike_until_ended(testbed, push, strike)
    cut_off = f"runs WHERE sha IN ({innocent}) AND attempts > 1"
    return lambda: {"kills": kills, "innocent runs known to be cut off": service.count(cut_off)}


def _push(testbed: Testbed, repository: str, verdict: str) -> Push:
    (push,) = write_history(testbed.forge.folder, repository, 1)
    testbed.burst.deliver(replace(push, verdict=verdict))
    return push


def _strike_until_ended(testbed: Testbed, push: Push, strike: Callable[[str, psutil.Process], None]) -> int:
    def has_ended() -> int:
        return testbed.service.count(f"runs WHERE sha = '{push.sha}' AND finished_at IS NOT NULL")

    def victims() -> list[tuple[str, psutil.Process]]:
        return _checking(testbed, push.repository, testbed.service.checking)

    kills = 0
    while not has_ended():
        testbed.wait("a try at the fatal commit, or its end", lambda: has_ended() or victims(), every=0.2)
        for victim in victims():
            strike(*victim)
            kills += 1
    return kills


def _checking(testbed: Testbed, repository: str, hosts: list[str]) -> list[tuple[str, psutil.Process]]:
    """The checkers whose git is fetching a repository whose name starts so."""
    found = []
    for host in hosts:
        for checker in testbed.service.checkers(host):
            with contextlib.suppress(psutil.NoSuchProcess):
                if any(f"{testbed.forge.url}/{repository}" in command_of(each) for each in checker.children()):
                    found.append((host, checker))
    return found
