"""What a check of a default branch saw besides its findings, as plain data for `crdgate.backend.standing`."""

from collections.abc import Callable
from typing import Any

from crdgate.check import Examination

GATHERERS: dict[str, Callable[[Examination], Any]] = {}


def gather(examination: Examination) -> dict[str, Any]:
    return {topic: gatherer(examination) for topic, gatherer in GATHERERS.items()}
