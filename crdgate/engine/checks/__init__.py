"""The checks. A new one is a module here, and a line in this list."""

from crdgate.engine.checks import admission, coverage, crossplane, policy, upgrade
from crdgate.engine.checks.base import Check

CHECKS: list[Check] = [
    admission.CHECK,
    crossplane.CHECK,
    policy.CHECK,
    coverage.CHECK,
    upgrade.CHECK,
]
