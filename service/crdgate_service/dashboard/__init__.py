"""The dashboard's sections. A module declares its routes with decorators, a package in its `__init__`."""

from crdgate_service.dashboard import audit, crds, deliveries, fleet, gate, plans, policies, run, tokens
from crdgate_service.routing import Section

SECTIONS: tuple[Section, ...] = (
    fleet.section,
    run.section,
    crds.section,
    plans.section,
    policies.section,
    gate.section,
    deliveries.section,
    tokens.section,
    audit.section,
)
