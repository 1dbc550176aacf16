"""The origin of an object that has no line to point at or to edit."""

from dataclasses import dataclass

from crdgate.findings import FieldPath, Location
from crdgate.manifests import Document


@dataclass(frozen=True, slots=True)
class Unwritten:
    file: str

    def locate(self, path: FieldPath) -> Location:
        return Location(self.file)

    def trace(self, path: FieldPath) -> list[tuple[Document, FieldPath]]:
        return []
