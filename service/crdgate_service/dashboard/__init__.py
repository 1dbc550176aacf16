"""The dashboard: one module a page."""

from crdgate_service.dashboard import crds
from crdgate_service.routing import Section

SECTIONS: tuple[Section, ...] = (crds.section,)
