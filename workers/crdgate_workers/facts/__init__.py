"""What a check of a default branch saw besides its findings, as plain data for `crdgate.backend.fleet`."""

from collections.abc import Callable
from typing import Any

from crdgate.engine.pipeline import Report
from crdgate_workers.facts.inventory import gather_inventory
from crdgate_workers.facts.policies import gather_policies


def gather_targets(report: Report) -> list[str]:
    return [name for name in report.desired.clusters if name]


GATHERERS: dict[str, Callable[[Report], Any]] = {
    "targets": gather_targets,
    "policies": gather_policies,
    "inventory": gather_inventory,
}


def gather(report: Report) -> dict[str, Any]:
    return {topic: gatherer(report) for topic, gatherer in GATHERERS.items()}
