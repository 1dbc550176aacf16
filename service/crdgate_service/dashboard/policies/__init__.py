"""The rules in force, and what each finds on default branches."""

from crdgate_service.dashboard.policies.listing import list_rules
from crdgate_service.dashboard.policies.rule import show_rule
from crdgate_service.routing import Section

section = Section("policies")
section.shows("/policies", "runs:read", "policies.html")(list_rules)
section.shows("/policies/<path:rule>", "runs:read", "policy.html")(show_rule)
