"""Keeps child processes running until told to stop. It starts no thread, so it can fork safely."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from multiprocessing.process import BaseProcess

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
RESTART_SECONDS = 1
STOP_SECONDS = 10
log = logging.getLogger(__name__)


def supervise(targets: Mapping[str, Callable[[], None]]) -> None:
    signals: list[int] = []
    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: signals.append(number))
    children = {name: _start(target) for name, target in targets.items()}
    started = time.monotonic()
    while not signals:
        for name, child in children.items():
            if not child.is_alive() and time.monotonic() - started > RESTART_SECONDS:
                log.warning("the %s ended with status %s; starting it again", name, child.exitcode)
                children[name], started = _start(targets[name]), time.monotonic()
        time.sleep(0.1)
    for child in children.values():
        child.terminate()
    deadline = time.monotonic() + STOP_SECONDS
    while any(child.is_alive() for child in children.values()) and time.monotonic() < deadline:
        time.sleep(0.02)
    for child in children.values():
        child.kill()
        child.join()


def _start(target: Callable[[], None]) -> BaseProcess:
    child = multiprocessing.get_context("fork").Process(target=_run, args=(target, os.getpid()))
    child.start()
    return child


def _run(target: Callable[[], None], parent: int) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN if number == signal.SIGHUP else signal.SIG_DFL)
    threading.Thread(target=_stop_when_orphaned, args=(parent,), daemon=True).start()
    target()


def _stop_when_orphaned(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGTERM)
