"""The CRD inventory: what runs which version of a CRD, and who still uses an outdated one."""

from crdgate.backend.auth.tokens import READ_RUNS
from crdgate_service.dashboard.crds import kind, matrix, outdated
from crdgate_service.routing import Section

section = Section("crds")
section.view("/crds", READ_RUNS, "crds/matrix.html")(matrix.crd_inventory)
section.view("/crds/deprecated", READ_RUNS, "crds/outdated.html")(outdated.deprecated_uses)
section.view("/crds/<name>", READ_RUNS, "crds/kind.html")(kind.crd_kind)
