"""The upgrade planner: what would this upgrade break?"""

from crdgate_service.dashboard.plans import details, listing, overview, start
from crdgate_service.dashboard.plans.common import section

__all__ = ["details", "listing", "overview", "section", "start"]
