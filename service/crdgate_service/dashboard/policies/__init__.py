"""The rules in force, what each finds on default branches, and who is exempt."""

from crdgate.backend.auth.tokens import READ_RUNS
from crdgate_service.dashboard.policies import exemptions, listing, rule
from crdgate_service.routing import Section

section = Section("policies")
section.view("/policies", READ_RUNS, "policies/listing.html")(listing.list_rules)
section.view("/policies/<path:rule>", READ_RUNS, "policies/rule.html")(rule.show_rule)
section.view("/exemptions", READ_RUNS, "policies/exemptions.html")(exemptions.list_exemptions)
