"""The shape of the tables of defaults. Both are keyed by definition, such as `core.v1.Container`."""

from collections.abc import Callable
from typing import Any, NamedTuple


class IfNil(NamedTuple):
    """The default of a field that is a pointer in Go, where a zero that is written out stays."""

    value: Any


# A plain value also replaces "" and 0. `{}` creates a struct, which then gets its own defaults.
Defaults = dict[str, dict[str, Any]]
# For defaults that depend on other fields. Each changes a struct in place, after its table and before its children's.
Functions = dict[str, Callable[[dict[str, Any]], None]]
