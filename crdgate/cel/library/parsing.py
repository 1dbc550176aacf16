"""`isIP`, `isQuantity` and their like each ask whether a constructor would succeed."""

from collections.abc import Callable
from typing import Any

from crdgate.cel.values import CelError


def succeeds(construct: Callable[..., Any]) -> Callable[..., bool]:
    def test(*arguments: Any) -> bool:
        try:
            construct(*arguments)
        except CelError:
            return False
        return True

    return test
