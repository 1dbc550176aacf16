"""What the API server says to a CustomResourceDefinition itself."""

from crdgate.admission.outcome import Refusal
from crdgate.schemas.crd import Crd
from crdgate.schemas.release import Release


def check_crd(crd: Crd, release: Release, old: Crd | None = None) -> list[Refusal]:
    """The reasons for refusing `crd`, as a creation or as an update of `old`."""
    if sum(version.storage for version in crd.versions.values()) != 1:
        return [Refusal(("spec", "versions"), "must have exactly one version with `storage: true`", rule="crd.invalid")]
    return []
