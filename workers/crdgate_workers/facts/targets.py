"""The targets' names. A report leaves out a target that has no object, and the fleet must not."""

from crdgate.engine.pipeline import Report


def gather_targets(report: Report) -> list[str]:
    return [name for name in report.desired.clusters if name]
