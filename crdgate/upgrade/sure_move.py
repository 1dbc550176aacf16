"""A field that surely belongs at another path, which is what `--fix` acts on."""

from typing import NamedTuple

from crdgate.findings import FieldPath
from crdgate.objects import Manifest


class SureMove(NamedTuple):
    manifest: Manifest
    source: FieldPath
    destination: FieldPath
