"""One breaking change between two releases of a CRD."""

from dataclasses import dataclass

from crdgate.core.findings import FieldPath

ANY = "*"  # the step to a list's items or a map's values


@dataclass(frozen=True, slots=True)
class Change:
    version: str | None  # None when it concerns several versions, or the whole CRD
    field: tuple[str, ...]  # in the object; empty for the CRD, or the object, as a whole
    at: FieldPath  # in the new CRD's manifest; the nearest parent for what is gone
    message: str
    help: str
    refused: bool = False  # the server would not take the new CRD in place of the old
