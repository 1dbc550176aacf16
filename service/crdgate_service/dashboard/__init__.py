"""The dashboard: one module a page."""

from crdgate_service.dashboard import (
    audit,
    crds,
    decisions,
    deliveries,
    exemptions,
    fleet,
    gate_run,
    plans,
    policies,
    repository,
    run,
    tokens,
)
from crdgate_service.routing import Section

SECTIONS: tuple[Section, ...] = (
    run.section,
    decisions.section,
    deliveries.section,
    gate_run.section,
    fleet.section,
    repository.section,
    crds.section,
    tokens.section,
    audit.section,
    plans.section,
    policies.section,
    exemptions.section,
)
