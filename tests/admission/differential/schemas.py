"""Random structural schemas. Most are ones that the server accepts; it has the last word."""

from tests.admission.differential.rules import cel_type, random_rule
from tests.admission.differential.values import FORMATS, PATTERNS, fitting

NAMES = ["a", "b", "c", "name", "x-y", "a.b", "namespace"]
OPEN = {"x-kubernetes-preserve-unknown-fields": True}


def random_schema(rng, depth, paired=True):
    leaves = [_string, _string, _formatted, _integer, _number, _boolean, _int_or_string, _free]
    containers = [_struct, _struct, _struct, _map, _list, _set, _map_list, _map_list, _embedded]
    schema = rng.choice(containers if depth and rng.random() < 0.75 else leaves)(rng, depth - 1, paired)
    if rng.random() < (0.02 if schema.get("type") in ("object", "array") else 0.12):
        schema["enum"] = [fitting(rng, schema) for _ in range(3)]
    if rng.random() < 0.12:
        schema["nullable"] = True
    if rng.random() < 0.15 and "type" in schema:
        keyword = rng.choice(("allOf", "anyOf", "oneOf", "not"))
        branches = [_branch(rng, schema), _branch(rng, schema)]
        schema[keyword] = branches[0] if keyword == "not" else branches
    if rng.random() < 0.25 and cel_type(schema):
        schema["x-kubernetes-validations"] = [random_rule(rng, schema, paired) for _ in range(rng.choice((1, 1, 2)))]
    if rng.random() < 0.2 and (default := fitting(rng, schema)) is not None:
        schema["default"] = default
    return schema


def _some(rng, chance, **choices):
    return {keyword: rng.choice(values) for keyword, values in choices.items() if rng.random() < chance}


def _string(rng, *_):
    return {"type": "string", **_some(rng, 0.3, minLength=(1, 2), maxLength=(3, 8, 60), pattern=list(PATTERNS))}


def _formatted(rng, *_):
    typed_in_cel = ["date-time", "date", "duration", "byte"]
    return {"type": "string", "format": rng.choice([*FORMATS, *typed_in_cel]), **_some(rng, 0.5, maxLength=(20, 60))}


def _integer(rng, *_):
    return _bounded(rng, "integer", minimum=(0, 1), maximum=(5, 10), multipleOf=(2, 3), format=("int32", "int64"))


def _number(rng, *_):
    return _bounded(rng, "number", minimum=(0, 0.5), maximum=(5, 7.5), multipleOf=(2, 0.5, 0.1, 1.5), format=("float",))


def _bounded(rng, kind, **choices):
    schema = {"type": kind, **_some(rng, 0.3, **choices)}
    bounds = [bound for bound in ("minimum", "maximum") if bound in schema and rng.random() < 0.3]
    return schema | {f"exclusive{bound.title()}": True for bound in bounds}


def _boolean(*_):
    return {"type": "boolean"}


def _int_or_string(rng, *_):
    forms = [[{"type": "integer"}, {"type": "string"}]]
    return {"x-kubernetes-int-or-string": True, **_some(rng, 0.3, anyOf=forms, pattern=list(PATTERNS), maximum=(9,))}


def _free(rng, *_):
    return dict(rng.choice([OPEN, {"type": "object", **OPEN}, {"type": "object", "additionalProperties": True}]))


def _struct(rng, depth, paired):
    properties = {name: random_schema(rng, depth, paired) for name in rng.sample(NAMES, rng.randint(1, 3))}
    schema = {"type": "object", "properties": properties, **_some(rng, 0.07, minProperties=(1,), maxProperties=(2,))}
    if required := [name for name in properties if rng.random() < 0.25]:
        schema["required"] = required
    return schema | (OPEN if rng.random() < 0.12 else {})


def _embedded(rng, depth, paired):
    return rng.choice([_struct(rng, depth, paired), {"type": "object", **OPEN}]) | {
        "x-kubernetes-embedded-resource": True
    }


def _map(rng, depth, paired):
    sizes = _some(rng, 0.85, maxProperties=(2, 4)) | _some(rng, 0.15, minProperties=(1,))
    return {"type": "object", "additionalProperties": random_schema(rng, depth, paired), **sizes}


def _array(rng, items):
    sizes = _some(rng, 0.85, maxItems=(2, 3, 5)) | _some(rng, 0.15, minItems=(1, 2))
    return {"type": "array", "items": items, **sizes, **(OPEN if rng.random() < 0.05 else {})}


def _list(rng, depth, _):
    return _array(rng, random_schema(rng, depth, paired=False))


def _set(rng, *_):
    items = rng.choice([_string, _formatted, _integer, _number, _int_or_string, _struct])(rng, 0, False)
    if items.get("type") == "object":
        items["x-kubernetes-map-type"] = "atomic"
    return _array(rng, items) | {"x-kubernetes-list-type": "set"}


def _map_list(rng, depth, paired):
    items, keys = _struct(rng, depth, paired), rng.sample(["id", "port"], rng.choice((1, 1, 2)))
    for key in keys:
        schema = items["properties"][key] = rng.choice([_string, _integer, _int_or_string])(rng)
        if rng.random() < 0.3:
            schema["default"] = fitting(rng, schema)
        else:
            items.setdefault("required", []).append(key)
    if rng.random() < 0.3:
        items["x-kubernetes-validations"] = [random_rule(rng, items, paired)]
    return _array(rng, items) | {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": keys}


def _branch(rng, schema):
    """One clause of a combinator: it may limit values, and declare nothing."""
    kind = schema.get("type")
    if properties := schema.get("properties"):
        name = rng.choice(list(properties))
        return rng.choice([{"required": [name]}, {"properties": {name: _branch(rng, properties[name])}}])
    if kind == "array":
        return rng.choice([{"minItems": 2}, {"maxItems": 1}, {"items": _branch(rng, schema["items"])}])
    choices = {
        "string": [{"minLength": 3}, {"maxLength": 2}, {"pattern": "b"}, {"format": "ipv4"}, {"enum": ["a", "web"]}],
        "integer": [{"minimum": 4}, {"maximum": 6}, {"multipleOf": 2}, {"enum": [1, 2, 3]}],
        "number": [{"minimum": 3.5}, {"maximum": 6}],
        "boolean": [{"enum": [True]}, {"enum": [False]}],
        "object": [{"minProperties": 1}, {"maxProperties": 1}, {"required": ["a"]}],
    }
    return rng.choice(choices.get(kind, [{"maxLength": 2}, {"minimum": 4}]))
