"""Random values: ones that mostly fit a schema, and small changes to them."""

import copy

WORDS = ["", "a", "ab", "abc", "web", "Web-1", "äö名", "a b", "10", "5%", "1Gi", "500m", "1.2.3", "10.0.0.1", "a\n"]
KEYS = ["a", "b", "key", "x-y", "a.b", "example.com/k"]
# Two or more values in each format, then a near miss.
FORMATS = {
    "date-time": ["2026-01-31T09:00:00Z", "2026-01-31T10:00:00+01:00", "1999-12-31T23:59:59.5Z", "2026-01-31 09:00"],
    "date": ["2026-01-31", "2024-02-29", "2026-02-29"],
    "duration": ["1h", "60m", "1.5s", "2d", "0", "soon"],
    "byte": ["aGk=", "YWJj", "aGk"],
    "ipv4": ["10.0.0.1", "192.0.2.1", "10.0.0.256"],
    "ipv6": ["::1", "2001:db8::1", "2001:db8:::1"],
    "cidr": ["10.0.0.0/8", "2001:db8::/32", "10.0.0.0/33"],
    "uri": ["https://example.com/a?b=c", "/path", "no path"],
    "email": ["a@example.com", "A <a@example.com>", "a@"],
    "hostname": ["example.com", "db", "-a.example.com"],
    "uuid": ["f47ac10b-58cc-4372-a567-0e02b2c3d479", "F47AC10B58CC4372A5670E02B2C3D479", "f47ac10b"],
    "mac": ["00:00:5e:00:53:01", "00-00-5e-00-53-01", "00:00:5e"],
    "k8s-short-name": ["web", "web-1", "Web"],
    "password": ["a", "b", ""],
    "made-up": ["a", "b", ""],
}
PATTERNS = {
    "^[a-z]+$": ["a", "ab", "web"],
    r"^\d+(Gi|m|%)?$": ["10", "1Gi", "5%"],
    "b": ["ab", "web"],
    r"(?i)^\pL{2,3}\z": ["äö名", "AB"],
}
# No float is whole: kubectl sends 1.0 as 1.
ODDITIES = [None, None, True, False, 0, 1, -1, 97, 2**31, 2**53 + 1, 2**63 - 1, 0.5, -2.5, 1e30, "", "a", "1", [], {}]
ODDITIES += [[1], ["a", "a"], [None], [{"a": 1}], {"a": 1}, {"a": {"b": None}}, "x" * 70]
GOOD_METADATA = [{}, {"labels": {"app": "web"}}, {"annotations": {"a/b": "c d"}}, {"finalizers": ["example.com/a"]}]
ODD_METADATA = [
    *({"labels": labels} for labels in ({"a b": "c"}, {"a": "-"}, {"a": 1}, {"a": None}, {}, None, [])),
    *({"finalizers": finalizers} for finalizers in (["a b"], ["orphan", "foregroundDeletion"], [], [None])),
    {"annotations": {"a/b/c": ""}},
    {"lables": {"a": "b"}},
    {"creationTimestamp": None},
    {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "1", "extra": 1}]},
    {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "a"}]},
]


def fitting(rng, schema):
    """Heeds each keyword alone, and no rule or combinator."""
    if schema.get("nullable") and rng.random() < 0.15:
        return None
    if "enum" in schema:
        return copy.deepcopy(rng.choice(schema["enum"]))
    if schema.get("x-kubernetes-int-or-string"):
        return rng.choice((_integer, _string))(rng, schema)
    return _MAKERS.get(schema.get("type"), _anything)(rng, schema)


def changed(rng, value, schema):
    """A copy with one change, somewhere inside."""
    value = copy.deepcopy(value)
    if isinstance(value, dict | list) and value and rng.random() < 0.65:
        step = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[step] = changed(rng, value[step], _child(schema, step))
        return value
    roll = rng.random()
    if roll < 0.25:
        return _anything(rng, schema)
    if roll < 0.4:
        return fitting(rng, schema)
    if isinstance(value, dict):
        return _changed_object(rng, value, schema)
    if isinstance(value, list):
        more = fitting(rng, _child(schema, 0))
        return rng.choice([value[::-1], value[1:], value + copy.deepcopy(value[:1]), [more, *value], [*value, more]])
    if isinstance(value, str):
        return rng.choice([value + "x", value[1:], value.upper(), *FORMATS.get(schema.get("format"), WORDS)[-2:]])
    if type(value) in (int, float) and abs(value) < 2**31:
        bounds = [int(schema[bound]) for bound in ("minimum", "maximum") if bound in schema]
        return rng.choice([value, -value, *bounds]) + rng.choice((-1, 0, 1))
    return not value


def _changed_object(rng, value, schema):
    roll = rng.random()
    if value and roll < 0.3:
        del value[rng.choice(list(value))]
    elif roll < 0.7:
        value[rng.choice(["unknown", "kind", "metadata", *KEYS])] = _anything(rng, {})
    else:
        name = rng.choice(list(schema.get("properties") or KEYS))
        value[name] = fitting(rng, _child(schema, name))
    return value


def _child(schema, step):
    if isinstance(step, int):
        return schema.get("items", {})
    child = schema.get("properties", {}).get(step, schema.get("additionalProperties"))
    return child if isinstance(child, dict) else {}


def _anything(rng, _):
    return copy.deepcopy(rng.choice(ODDITIES))


def _string(rng, schema):
    words = FORMATS.get(schema.get("format"), [])[:-1] or PATTERNS.get(schema.get("pattern")) or WORDS
    sized = [word for word in words if schema.get("minLength", 0) <= len(word) <= schema.get("maxLength", 99)]
    return rng.choice(sized or words)


def _integer(rng, schema):
    span = range(int(schema.get("minimum", -2)), int(schema.get("maximum", 12)) + 1)
    return rng.choice([number for number in span if number % schema.get("multipleOf", 1) == 0] or span)


def _number(rng, schema):
    return _integer(rng, schema) + rng.choice((0, 0, 0.5, 0.25, 0.1))


def _array(rng, schema):
    size = rng.randint(schema.get("minItems", 0), min(schema.get("maxItems", 3), 3))
    items = [fitting(rng, schema["items"]) for _ in range(size)]
    if schema.get("x-kubernetes-list-type") == "set":
        return list({repr(item): item for item in items}.values())
    return items


def _object(rng, schema):
    required = schema.get("required", ())
    properties = schema.get("properties", {})
    value = {name: fitting(rng, child) for name, child in properties.items() if name in required or rng.random() < 0.7}
    if "additionalProperties" in schema or schema.get("x-kubernetes-preserve-unknown-fields"):
        value |= {key: fitting(rng, _child(schema, key)) for key in rng.sample(KEYS, rng.randint(0, 2))}
    if schema.get("x-kubernetes-embedded-resource"):
        value |= {"apiVersion": rng.choice(("v1", "apps/v1")), "kind": "Thing"}
        if rng.random() < 0.7:
            value["metadata"] = {"name": rng.choice(("a", "A:b")), **metadata(rng, odd=0.25)}
    return value


def metadata(rng, odd):
    return copy.deepcopy(rng.choice(ODD_METADATA if rng.random() < odd else GOOD_METADATA))


_MAKERS = {
    "string": _string,
    "integer": _integer,
    "number": _number,
    "boolean": lambda rng, _: rng.random() < 0.5,
    "array": _array,
    "object": _object,
}
