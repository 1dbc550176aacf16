"""The dashboard: one module a page."""

from crdgate_service.dashboard import audit, crds, fleet, repository, tokens
from crdgate_service.routing import Section

SECTIONS: tuple[Section, ...] = (fleet.section, repository.section, crds.section, tokens.section, audit.section)
