"""The refusal that every check of a CRD gives, and tolerant reading of the parts that `load_crd` does not vet."""

from typing import Any

from crdgate.admission.outcome import Refusal
from crdgate.core.findings import FieldPath

RULE = "crd.invalid"


def invalid(path: FieldPath, complaint: str, advice: str) -> Refusal:
    return Refusal(path, complaint, advice, RULE)


def as_object(value: Any) -> dict[str, Any]:
    """A value of the wrong type reads as absent here: the decoder reports it."""
    return value if type(value) is dict else {}


def as_list(value: Any) -> list[Any]:
    return value if type(value) is list else []


def as_text(value: Any) -> str:
    return value if type(value) is str else ""
