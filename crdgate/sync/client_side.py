"""Where `kubectl apply`, as Argo CD runs it, and Helm's own patch fail on a valid object."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from crdgate.admission.messages import show
from crdgate.core.fields import LAST_APPLIED, dig, mapping
from crdgate.core.findings import FieldPath
from crdgate.schemas.model import Schema

MAX_ANNOTATIONS = 256 * 1024


def annotations_size(manifest: dict[str, Any]) -> int:
    """The bytes of the object's annotations, once they hold a copy of the object."""
    own = {key: value for key, value in mapping(manifest, "metadata", "annotations").items() if key != LAST_APPLIED}
    copy = {**manifest, "metadata": {**mapping(manifest, "metadata"), "annotations": own}}
    written = json.dumps(copy, ensure_ascii=False, separators=(",", ":")) + "\n"
    escapes = 5 * sum(map(written.count, "<>&"))  # Go writes each as \u003c or the like
    texts = (LAST_APPLIED, written, *own, *map(str, own.values()))
    return escapes + sum(len(text.encode(errors="replace")) for text in texts)


def unpatchable(new: Any, last: Any, schema: Schema, path: FieldPath = ()) -> Iterator[tuple[FieldPath, str]]:
    """The repeated list items for which a strategic merge patch contradicts its own `$setElementOrder`.

    The patch holds the changed items, sorted by where their key first appears. They must come in the list's order.
    """
    if new == last or type(new) is not type(last):
        return
    if type(new) is dict:
        for name, item in new.items():
            if child := schema.child(name):
                yield from unpatchable(item, last.get(name), child, (*path, name))
    elif type(new) is list and last and schema.list_keys and schema.items and "title" in schema.items.raw:
        key, before = schema.list_keys[0], defaultdict(list)
        for item in last:
            before[repr(dig(item, key))].append(item)
        keys, changed = [repr(dig(item, key)) for item in new], []
        for index, item in enumerate(new):
            old = before[keys[index]].pop(0) if before[keys[index]] else None
            changed += [keys[index]] if item != old else []
            yield from unpatchable(item, old, schema.items, (*path, index))
        order = iter(keys)
        if not all(one in order for one in sorted(changed, key=keys.index)):
            index = next(index for index, one in enumerate(keys) if keys.index(one) < index and one in changed)
            yield (*path, index), f"has the same {key} as item {keys.index(keys[index])}: {show(dig(new[index], key))}"
