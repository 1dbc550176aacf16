"""Label selectors, as sets and admission policies use them."""

from collections.abc import Mapping
from typing import Any

from crdgate.core.fields import items, mapping, text

_TAKES_VALUES = {"In": True, "NotIn": True, "Exists": False, "DoesNotExist": False}


def why_invalid(selector: Any) -> str | None:
    for _, operator, values in requirements(selector):
        if operator not in _TAKES_VALUES:
            return f'"{operator}" is not an operator of a selector'
        if _TAKES_VALUES[operator] != bool(values):
            return f"the operator {operator} {'takes no' if values else 'needs'} values"
    return None


def selects(selector: Any, labels: Mapping[str, str], may_have_more: bool = False) -> bool:
    """With `may_have_more`, whether it may select them, since any label that is missing may yet be there."""
    return all(
        (may_have_more and key not in labels) or meets(labels.get(key), operator, values)
        for key, operator, values in requirements(selector)
    )


def meets(label: Any, operator: str, values: list[Any]) -> bool:
    """`label` is None where it is missing."""
    if operator in ("Exists", "DoesNotExist"):
        return (label is not None) == (operator == "Exists")
    return (label is not None and label in values) == (operator == "In")


def requirements(selector: Any) -> list[tuple[str, str, list[Any]]]:
    """The key, operator and values of each."""
    return [(key, "In", [value]) for key, value in mapping(selector, "matchLabels").items()] + [
        (text(term, "key"), text(term, "operator"), items(term, "values"))
        for term in items(selector, "matchExpressions")
    ]
