"""A run's patch. The verdict is known by now, and nothing that happens here may change it or hold it up for long."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from crdgate.core.errors import CouldNotRun
from crdgate.engine.pipeline import Report
from crdgate.engine.scenario import Environment, Scenario
from crdgate.engine.upgrade import plan_fix
from crdgate.upgrade.fix import Plan, unified_diff
from crdgate.upgrade.fix.notes import refusal_notes

LONGEST_SECONDS = 20
# Edits are tried by checking everything again. In a large repository, that is too long a wait for a typo.
MOST_OBJECTS_FOR_TYPOS = 500
MOST_NOTES = 20
_FIXABLE = ("upgrade.field-pruned", "admission.unknown-field")
log = logging.getLogger(__name__)


class Fix(NamedTuple):
    patch: bytes | None = None
    unfixed: tuple[str, ...] = ()


class _OutOfTime(BaseException):
    """No `except Exception` in the engine may take it for a fault of the files."""


def work_out(scenario: Scenario, env: Environment, report: Report, seconds_left: float) -> Fix | None:
    """None if there is nothing to fix."""
    rules = {each.rule for each in report.result.findings}  # one may be switched off
    if report.result.checked > MOST_OBJECTS_FOR_TYPOS:
        rules.discard("admission.unknown-field")
    moves = [move for rule in _FIXABLE if rule in rules for move in report.moves(rule)]
    if not moves:
        return None
    try:
        with _at_most(min(LONGEST_SECONDS, seconds_left / 2)):
            return _as_patch(plan_fix(scenario, env, report, moves)[0])
    except _OutOfTime:
        if env.cache:
            env.cache.clear()  # it may have been stopped halfway through compiling a schema
        return Fix(unfixed=("There is no patch: working it out took too long.",))
    except Exception as error:
        log.error("working out a patch failed with %s", type(error).__name__)  # its text may quote a Secret
        return Fix(unfixed=("There is no patch: working it out failed. The verdict does not depend on it.",))


def _as_patch(plan: Plan) -> Fix:
    notes = refusal_notes(plan)
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [f"Not fixed: {len(notes) - MOST_NOTES:,} more."]
    try:
        return Fix(unified_diff(plan) or None, tuple(notes))
    except CouldNotRun:
        return Fix(unfixed=("There is no patch: it would show a Secret's values, which lie next to an edit.",))


@contextmanager
def _at_most(seconds: float) -> Iterator[None]:
    """Signals reach only the main thread, which is where the checking process works."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def stop(*_: object) -> None:
        raise _OutOfTime

    handler, timer = signal.signal(signal.SIGALRM, stop), (0.0, 0.0)
    try:
        timer = signal.setitimer(signal.ITIMER_REAL, max(seconds, 0.001))
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
