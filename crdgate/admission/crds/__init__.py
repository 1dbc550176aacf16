"""What the API server says to a CustomResourceDefinition itself."""

from crdgate.admission.crds.definition import (
    check_approval,
    check_conversion,
    check_names,
    check_serving,
    check_update,
    check_versions,
    is_legacy,
    name_of,
)
from crdgate.admission.crds.places import invalid
from crdgate.admission.crds.schemas import SchemaChecks
from crdgate.admission.outcome import Refusal
from crdgate.core.kube_version import KubeVersion
from crdgate.schemas.crd import Crd
from crdgate.schemas.legacy import as_served, ignored_parts

__all__ = ["check_crd"]


def check_crd(crd: Crd, kube_version: KubeVersion, old: Crd | None = None) -> list[Refusal]:
    """The reasons for refusing `crd`, as a creation or as an update of `old`. Paths lead into the manifest."""
    if old is not None and name_of(old) != name_of(crd):
        old = None  # another object, to the server
    # A default is refused in a v1beta1 CRD, not dropped.
    defaults = [part.path for part in ignored_parts(crd, kube_version) if part.path[-1] == "default"]
    crd, old = as_served(crd, kube_version), old and as_served(old, kube_version)
    return [
        *(invalid(path, f"is not supported by Kubernetes {kube_version}", "Remove it.") for path in defaults),
        *check_names(crd),
        *(() if is_legacy(crd) else check_approval(crd, old)),
        *check_versions(crd),
        *check_conversion(crd, old),
        *check_serving(crd, kube_version),
        *SchemaChecks(crd, kube_version, old).run(),
        *(check_update(crd, old) if old else ()),
    ]
