"""Random manifests, each with a few successors."""

from tests.admission.differential.values import changed, fitting
from tests.admission.test_builtin_rules import OBJECTS, TABLE, build, clone, edited, mutate, places
from tests.support.engine import resource

SUCCESSORS = 5
# Once stored, these would judge or change the objects of other pairs.
_ADMISSION_KINDS = ("LimitRange", "ResourceQuota", "ValidatingAdmissionPolicyBinding", "APIService")
BUILTIN_KINDS = [kind for kind in OBJECTS if kind not in _ADMISSION_KINDS]


def builtin_history(rng, kind, name):
    """The edits come from the table of rules, so that they reach every rule, and from blind mutation."""
    rows = [row.values for row in TABLE if row.values[0] == kind and "$MEBIBYTE" not in row.values[1]]
    valid = [edits.partition(">>")[0] for _, edits, refused in rows if ">>" in edits or not refused]
    edits = [edits.rpartition(">>")[2] for _, edits, refused in rows for _ in range(1 if refused else 5)]
    plain = build(kind, name=name)
    old = _edited(plain, rng.choice(["", *valid]))

    def successor():
        new = rng.choice([old, old, plain])
        if edits and rng.random() < 0.5:
            return _edited(new, rng.choice(edits))
        return _misspelt(rng, new) if rng.random() < 0.4 else mutate(new, rng)

    return old, [successor() for _ in range(SUCCESSORS)]


def custom_history(rng, batch, name):
    schemas = dict(rng.sample(sorted(batch.parts["spec"].items()), 2))
    old = resource({field: fitting(rng, schema) for field, schema in schemas.items()}, batch.kind, name)

    def successor():
        field, roll = rng.choice(list(schemas)), rng.random()
        if roll < 0.3:
            return _misspelt(rng, old)
        value = fitting(rng, schemas[field]) if roll < 0.6 else changed(rng, old["spec"][field], schemas[field])
        return {**old, "spec": {**old["spec"], field: value}}

    return old, [successor() for _ in range(SUCCESSORS)]


def _edited(obj, edits):
    try:
        result = edited(obj, edits)
    except (KeyError, IndexError, TypeError):  # an earlier edit took the field away
        return obj
    return {**result, "metadata": {**result["metadata"], "name": obj["metadata"]["name"]}}


def _misspelt(rng, obj):
    """One of the slips that the ways of applying treat differently."""
    obj = clone(obj)
    if found := list(places(obj)):
        (*steps, last), value = rng.choice(found)
        parent = obj
        for step in steps:
            parent = parent[step]
        choices = [None] if type(last) is str else []
        if type(value) is dict:
            choices += [{}, {**value, "undeclared": 1}]
        if type(value) is list and value:
            choices += [[], [*value, value[0]], [*value, mutate({"item": value[0]}, rng).get("item")]]
        parent[last] = rng.choice(choices or [value])
    return obj
