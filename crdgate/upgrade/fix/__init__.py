"""Moves fields in the files that set them, and changes no other byte."""

from crdgate.upgrade.fix.files import EditableFiles
from crdgate.upgrade.fix.output import unified_diff
from crdgate.upgrade.fix.plan import FixPlan, plan_fix
from crdgate.upgrade.fix.verify import UpgradeRun, verified_plan

__all__ = ["EditableFiles", "FixPlan", "UpgradeRun", "plan_fix", "unified_diff", "verified_plan"]
