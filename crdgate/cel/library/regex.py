"""Kubernetes' functions that give what a pattern matched."""

from itertools import islice

from crdgate.cel.library.costs import matching
from crdgate.cel.registry import member
from crdgate.cel.values import CelError
from crdgate.core.syntax import regexp


def _cost(text: str, pattern: str, _most: int = -1) -> int:
    return matching(text, len(pattern))


@member("find", str, str, cost=_cost)
def find(text: str, pattern: str) -> str:
    return "".join(find_all(text, pattern, 1))


@member("findAll", str, str, cost=_cost)
@member("findAll", str, str, int, cost=_cost)
def find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    try:
        found = regexp.find_all(pattern, text)
    except ValueError as error:
        raise CelError(f"Illegal regex: error parsing regexp: {error}") from None
    return list(islice(found, None if most < 0 else most))
