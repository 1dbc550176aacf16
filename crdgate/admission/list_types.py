"""List types: the items of a set, and the keys of a map list, are unique."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from crdgate.admission.messages import show
from crdgate.admission.outcome import Refusal
from crdgate.admission.ratchet import Part
from crdgate.core.words import listing
from crdgate.schemas.model import Schema


def check_list_types(parts: Iterable[Part]) -> Iterator[Refusal]:
    for path, items, schema in parts:
        if schema.list_type == "atomic" or type(items) is not list:
            continue
        keyed = schema.list_type == "map"
        if len(items) < 2 or (keyed and _has_non_object_item(items)):
            continue  # validation names an item of the wrong type
        first_seen: dict[Any, int] = {}
        repeated = set()  # the server names only the first repeat of each
        for index, item in enumerate(items):
            if keyed:
                item = {name: item[name] for name in schema.list_keys if item and name in item}
            first = first_seen.setdefault(_identity(item), index)
            if first == index or first in repeated:
                continue
            repeated.add(first)
            if keyed:
                names = listing(schema.list_keys, "and")
                advice = f"Give each item its own {names}, or join the two."
                yield Refusal((*path, index), f"has the same {names} as item {first}: {show(item)}", advice)
            else:
                yield Refusal((*path, index), f"repeats item {first}: {show(item)}", "Remove the repeat.")


def has_unique_items(items: list[Any], schema: Schema) -> bool:
    """A fast test for the quick path. It may report a repeat that the server does not, as 1 == True in Python."""
    try:
        found = set([tuple(map(item.get, schema.list_keys)) for item in items] if schema.list_type == "map" else items)
    except (TypeError, AttributeError):
        return not any(check_list_types([((), items, schema)]))
    return len(found) == len(items)


def breaks_list_types(parts: Iterable[Part]) -> bool:
    """Whether the server's list type step fails: on a repeat, or on an item of a map list that is not an object."""
    lists = [part for part in parts if type(part[1]) is list]
    return any(check_list_types(lists)) or any(
        schema.list_type == "map" and _has_non_object_item(items) for _, items, schema in lists
    )


def _has_non_object_item(items: list[Any]) -> bool:
    return any(item is not None and type(item) is not dict for item in items)


def _identity(item: Any) -> Any:
    if type(item) is dict or type(item) is list:
        return json.dumps(item, sort_keys=True)
    return type(item), item
