"""Moves fields in the files that set them, and changes no other byte."""

from crdgate.upgrade.fix.checked import Rerun, checked_plan
from crdgate.upgrade.fix.files import Files
from crdgate.upgrade.fix.output import unified_diff
from crdgate.upgrade.fix.plan import FixPlan, Refusal, plan_fix

__all__ = ["Files", "FixPlan", "Refusal", "Rerun", "checked_plan", "plan_fix", "unified_diff"]
