"""The targets' names. A report leaves out a target that has no object, and the fleet must not."""

from crdgate.check import Examination


def gather_targets(examination: Examination) -> list[str]:
    return [name for name in examination.survey.targets if name]
