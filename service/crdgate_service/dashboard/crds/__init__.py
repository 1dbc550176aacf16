"""The CRD inventory: what runs which version of a CRD, and who still uses an outdated one."""

from crdgate_service.dashboard.crds.kind import crd_kind
from crdgate_service.dashboard.crds.matrix import crd_inventory
from crdgate_service.dashboard.crds.outdated import deprecated_uses
from crdgate_service.routing import Section

section = Section("crds")
section.shows("/crds", "runs:read", "crds/matrix.html")(crd_inventory)
section.shows("/crds/deprecated", "runs:read", "crds/outdated.html")(deprecated_uses)
section.shows("/crds/<name>", "runs:read", "crds/kind.html")(crd_kind)
