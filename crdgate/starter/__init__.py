"""A repository's first `.crdgate.yaml`."""

from crdgate.starter.advice import advice
from crdgate.starter.plan import Plan, make_plan
from crdgate.starter.settings_text import settings_text

__all__ = ["Plan", "advice", "make_plan", "settings_text"]
