"""A HelmRelease's values, merged from `valuesFrom` and `values` in Flux's order."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from crdgate.core.fields import dig, items, mapping, merged, strings, text
from crdgate.core.findings import FieldPath
from crdgate.core.limits import Limits
from crdgate.render.flux.data import read_data
from crdgate.render.flux.errors import failed, is_unknown
from crdgate.render.helm.probe import UnknownValues
from crdgate.render.model import ObjectIndex
from crdgate.source.manifests import parse
from crdgate.source.objects import Manifest

_STEP = re.compile(r"((?:\\.|[^.\[\\])+)|\[([0-9]{1,4})\]")
_VALUE = re.compile(r"\{((?:\\.|[^\\}])*)\},?|(?!\{)((?:\\.|[^\\,])*)(?:,|\\?\Z)", re.DOTALL)
_ITEM = re.compile(r"((?:\\.|[^\\,])*),", re.DOTALL)
_KEY = re.compile(r"((?:\\.|[^\\,=])*)=", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_WORDS = {"true": True, "false": False, "null": None}


@dataclass
class Values:
    merged: dict[str, Any] = field(default_factory=dict)
    unknown: UnknownValues = field(default_factory=UnknownValues)
    reasons: list[tuple[FieldPath, str]] = field(default_factory=list)  # the release's field, and what is not known
    secrets: set[str] = field(default_factory=set)

    def add(self, values: dict[str, Any]) -> None:
        """Later values win, over unknown ones too."""
        self.merged = merged(self.merged, values)
        if self.unknown.any_but is not None:
            self.unknown.any_but = merged(self.unknown.any_but, values)


def read_values(release: Manifest, lookup: ObjectIndex, limits: Limits) -> Values:
    values = Values()
    inline = json.loads(json.dumps(mapping(release.value, "spec", "values")))  # a copy that shares nothing
    for index, reference in enumerate(items(release.value, "spec", "valuesFrom")):
        at: FieldPath = ("spec", "valuesFrom", index)
        holder = f"{text(reference, 'kind')} {text(reference, 'name')}"
        key = text(reference, "valuesKey") or "values.yaml"
        data = read_data(reference, release.namespace, lookup)
        if data is not None and key not in data and dig(reference, "optional") is True:
            continue
        content = None if data is None or is_unknown(release, at) else data.get(key)
        if content is None:
            values.reasons.append((at, f"the repository does not show `{key}` of {holder}"))
            if steps := _steps(text(reference, "targetPath"), limits):
                values.unknown.paths.append(tuple(steps))
            else:
                values.unknown.any_but = {}
            continue
        part: Any
        if target := text(reference, "targetPath"):
            pairs = [(target, content)] if dig(reference, "literal") is True else _assignments(target, content)
            if pairs is None:
                cause = f"it reads `{key}` of {holder} as `helm --set` does, where commas and braces are syntax"
                raise failed(release, at, cause, "Set `literal: true`, or put a backslash before each.")
            # As in Flux, the inline values are merged now and again at the end. What is set in a map or a list that
            # only they have is set in them too, and so stays.
            values.merged, part = merged(values.merged, inline), [value for _, value in pairs]
            for path, value in pairs:
                _put(values.merged, _steps(path, limits), value)
        elif (part := parse_values(content.encode(errors="replace"), limits)) is not None:
            values.add(part)
        else:
            raise failed(release, at, f"`{key}` of {holder} is not a YAML mapping", "Correct the values.")
        if text(reference, "kind") == "Secret":
            values.secrets.update([content], (secret for _, secret in strings(part)))
    values.add(inline)
    if is_unknown(release, ("spec", "values")):
        values.reasons.append((("spec", "values"), "only the cluster knows some of its values"))
        values.unknown.paths += [path[2:] for path in release.unknown if path[:2] == ("spec", "values")[: len(path)]]
    return values


def parse_values(data: bytes, limits: Limits) -> dict[str, Any] | None:
    parsed = parse("", data, limits)
    if any(finding.severity == "error" and finding.rule != "yaml.duplicate-key" for finding in parsed.findings):
        return None
    value = parsed.documents[0].value if parsed.documents else {}
    return value if isinstance(value, dict) else None


def _steps(target: str, limits: Limits) -> list[str | int]:
    """A `targetPath`, or nothing if it is none."""
    steps = [_ESCAPE.sub(r"\1", name) if name else int(index) for name, index in _STEP.findall(target)]
    return steps if steps and isinstance(steps[0], str) and len(steps) < limits.nesting else []


def _assignments(target: str, content: str) -> list[tuple[str, Any]] | None:
    """What `helm --set TARGET=CONTENT` sets, or None if it fails. Quotes keep the values strings."""
    is_quoted = content[:1] in ("'", '"') and content[0] == content[-1]
    line, at, pairs = f"{target}=" + (content.strip("'\"") if is_quoted else content), 0, []
    while at < len(line):
        if not (key := _KEY.match(line, at)) or not (value := _VALUE.match(line, key.end())):
            return None
        texts = [_ESCAPE.sub(r"\1", item) for item in _ITEM.findall(f"{value[1] or value[2] or ''},")]
        typed = texts if is_quoted else list(map(_scalar, texts))
        pairs.append((key[1], typed if value[1] is not None else typed[0]))
        at = value.end()
    return pairs


def _scalar(content: str) -> Any:
    return int(content) if _INTEGER.fullmatch(content) else _WORDS.get(content.lower(), content)


def _put(holder: Any, steps: list[str | int], value: Any) -> Any:
    """Changes the maps and lists that are already there in place."""
    if not steps:
        return value
    step, inner = steps[0], _put(dig(holder, steps[0]), steps[1:], value)
    if isinstance(step, str):
        holder = holder if type(holder) is dict else {}
    else:
        holder = holder if type(holder) is list else []
        holder += [None] * (step + 1 - len(holder))
    holder[step] = inner
    return holder
