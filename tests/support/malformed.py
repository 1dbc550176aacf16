"""Objects with a value of the wrong type, for tests that nothing crashes on them."""

import json

JUNK = [None, 3, "a", [[]], {"a": []}]


def with_each_field_set(value, junk):
    """A copy of the object for each field under its spec, with that field set to `junk`."""
    for *parents, last in _paths(value["spec"], ("spec",)):
        holder = broken = json.loads(json.dumps(value))
        for step in parents:
            holder = holder[step]
        holder[last] = junk
        yield broken


def _paths(value, path):
    yield path
    for step, item in value.items() if type(value) is dict else enumerate(value) if type(value) is list else ():
        yield from _paths(item, (*path, step))
