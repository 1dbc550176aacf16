"""Random x-kubernetes-validations that type-check against their schema."""

# Tests of a value `$`, by its CEL type. Some fail to evaluate on some values, on purpose.
_TESTS = {
    "string": [
        "size($) < 4",
        "$ != 'a'",
        "$.matches('^[a-z0-9]*$')",
        "!$.startsWith('a') || $.endsWith('b')",
        "$.lowerAscii() == $",
        "$.substring(1) != 'b'",
        "$.split('.').size() < 3",
        "int($) > 0 || size($) < 4",
        "!isQuantity($) || quantity($).isLessThan(quantity('1Gi'))",
        "!isIP($) || ip($).family() == 6",
        "!isURL($) || url($).getScheme() == 'https'",
        "!isSemver($)",
        "!format.dns1123Label().validate($).hasValue()",
    ],
    "integer": ["$ >= 1", "$ % 3 != 0", "12 / $ > 1", "$ + 1 < 10", "$ * $ < 90", "!($ in [2, 3])", "uint($) < 11u"],
    "number": ["$ < 9.5", "$ * 2.0 != 1.0", "int($) != 3", "$ > 0", "type($) == double"],
    "boolean": ["$", "$ || !$", "string($) != 'true'"],
    "timestamp": ["$ > timestamp('2025-01-01T00:00:00Z')", "$.getFullYear() > 2000", "$.getHours() < 10"],
    "duration": ["$ <= duration('1h')", "$.getSeconds() != 1"],
    "bytes": ["size($) < 3", "$ != b'abc'"],
    "either": ["type($) == int ? $ < 9 : $ != '5%'", "type($) == string || $ > 0", "$ != 3", "$ > 1"],
    "list": ["size($) < 3", "size($) == 0 || $[0] == $[0]", "$ + $ != $ || size($) < 2", "$[0] in $"],
    "map": ["size($) < 2", "!('a' in $)", "$.all(k, size(k) < 4)", "!has($.key)", "!$[?'b'].hasValue()"],
    "struct": ["$ == $"],
}
_TRANSITIONS = {
    "string": ["self.startsWith(#)", "size(self) >= size(#)"],
    "integer": ["self >= #", "self - # < 3"],
    "number": ["self >= #"],
    "timestamp": ["self >= #"],
    "duration": ["self <= #"],
    "list": ["size(self) >= size(#)", "#.all(x, x in self)", "size(self + #) < 4"],
    "map": ["#.all(k, k in self)"],
}
_STRING_TYPES = {"date-time": "timestamp", "date": "timestamp", "duration": "duration", "byte": "bytes"}
_ESCAPED = {"x-y": "x__dash__y", "a.b": "a__dot__b", "namespace": "__namespace__"}
_MESSAGES = ["'not ' + 'allowed'", "''", "string(1 / 0)", "'%d'.format([1])"]


def cel_type(schema):
    """None where CEL cannot see the value."""
    kind = schema.get("type")
    if schema.get("x-kubernetes-int-or-string"):
        return "either"
    if kind == "string":
        return _STRING_TYPES.get(schema.get("format"), kind)
    if kind == "array":
        return cel_type(schema["items"]) and "list"
    if kind == "object":
        values = schema.get("additionalProperties")
        return cel_type(values) and "map" if isinstance(values, dict) else "struct"
    return kind


def random_rule(rng, schema, paired):
    """`paired` says that the server can find this value's old self."""
    rule = _transition(rng, schema) if paired and rng.random() < 0.4 else {"rule": _test(rng, schema, "self")}
    if rng.random() < 0.3:
        rule["message"] = "is not allowed"
    if rng.random() < 0.2:
        rule["messageExpression"] = rng.choice(_MESSAGES)
    if rng.random() < 0.2:
        rule["reason"] = rng.choice(("FieldValueForbidden", "FieldValueRequired", "FieldValueDuplicate"))
    if rng.random() < 0.4 and (schema.get("properties") or cel_type(schema) == "map"):
        name = rng.choice(list(schema.get("properties") or ["key"]))
        rule["fieldPath"] = f".{name}" if name.isalnum() else f"['{name}']"
    return rule


def _transition(rng, schema):
    test = rng.choice(["self == #", *_TRANSITIONS.get(cel_type(schema), ())])
    if fields := _fields(schema):
        name, _ = rng.choice(fields)
        test = rng.choice([test, f"has(self.{name}) || !has(#.{name})", f"self.?{name} == #.?{name}"])
    if rng.random() < 0.3:
        on_creation = rng.choice(("true", _test(rng, schema, "self")))
        rule = f"oldSelf.hasValue() ? ({test.replace('#', 'oldSelf.value()')}) : ({on_creation})"
        return {"rule": rule, "optionalOldSelf": True}
    return {"rule": test.replace("#", "oldSelf")}


def _test(rng, schema, subject):
    kind, item = cel_type(schema), f"v{len(subject)}"
    if fields := _fields(schema):
        (name, child), (other, _) = rng.choice(fields), rng.choice(fields)
        field = f"{subject}.{name}"
        inner = _test(rng, child, field)
        guarded = f"!has({field}) || ({inner})"
        return rng.choice([guarded, guarded, guarded, inner, f"has({field}) == has({subject}.{other})"])
    if kind in ("list", "map") and rng.random() < 0.6:
        inner = _test(rng, schema.get("items") or schema["additionalProperties"], item)
        macros = [f"all(i, {item}, {inner})"]
        if kind == "list":
            macros += [f"all({item}, {inner})", f"exists({item}, {inner})", f"filter({item}, {inner}).size() != 1"]
        return f"{subject}.{rng.choice(macros)}"
    return rng.choice(_TESTS[kind]).replace("$'", "\0").replace("$", subject).replace("\0", "$'")


def _fields(schema):
    fields = [(_ESCAPED.get(name, name), child) for name, child in schema.get("properties", {}).items()]
    if schema.get("x-kubernetes-embedded-resource"):
        fields.append(("kind", {"type": "string"}))
    return [(name, child) for name, child in fields if cel_type(child)]
