"""Label selectors, as ApplicationSets and ResourceSets use them."""

from collections.abc import Mapping
from typing import Any

from crdgate.core.fields import items, mapping, text

_TAKES_VALUES = {"In": True, "NotIn": True, "Exists": False, "DoesNotExist": False}


def why_invalid(selector: Any) -> str | None:
    for _, operator, values in _requirements(selector):
        if operator not in _TAKES_VALUES:
            return f'"{operator}" is not an operator of a selector'
        if _TAKES_VALUES[operator] != bool(values):
            return f"the operator {operator} {'takes no' if values else 'needs'} values"
    return None


def selects(selector: Any, labels: Mapping[str, str], may_have_more: bool = False) -> bool:
    """With `may_have_more`, whether it may select them, since any label that is missing may yet be there."""
    return all(
        (may_have_more and key not in labels)
        or (key in labels and (not values or labels[key] in values)) == (operator in ("In", "Exists"))
        for key, operator, values in _requirements(selector)
    )


def _requirements(selector: Any) -> list[tuple[str, str, list[Any]]]:
    return [(key, "In", [value]) for key, value in mapping(selector, "matchLabels").items()] + [
        (text(term, "key"), text(term, "operator"), items(term, "values"))
        for term in items(selector, "matchExpressions")
    ]
