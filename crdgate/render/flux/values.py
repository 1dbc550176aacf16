"""A HelmRelease's values, merged from `valuesFrom` and `values` in Flux's order."""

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
    targeted = []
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
            part = _typed(content)
            targeted.append((target, part))
        elif (part := parse_values(content.encode(errors="replace"), limits)) is not None:
            values.add(part)
        else:
            raise failed(release, at, f"`{key}` of {holder} is not a YAML mapping", "Correct the values.")
        if text(reference, "kind") == "Secret":
            values.secrets.update([content], (secret for _, secret in strings(part)))
    values.add(mapping(release.value, "spec", "values"))
    for target, value in targeted:  # these beat even the inline values
        if steps := _steps(target, limits):
            values.merged = _put(values.merged, steps, value)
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
    steps = [re.sub(r"\\(.)", r"\1", name) if name else int(index) for name, index in _STEP.findall(target)]
    return steps if steps and isinstance(steps[0], str) and len(steps) < limits.nesting else []


def _typed(content: str) -> Any:
    """As `helm --set` reads it; quotes keep it a string."""
    if len(content) > 1 and content[0] == content[-1] and content[0] in "'\"":
        return content.strip("'\"")
    if content.startswith("{") and content.endswith("}"):
        return [_scalar(item) for item in content[1:-1].split(",")]
    return _scalar(content)


def _scalar(content: str) -> Any:
    return int(content) if _INTEGER.fullmatch(content) else _WORDS.get(content.lower(), content)


def _put(holder: Any, steps: list[str | int], value: Any) -> Any:
    if not steps:
        return value
    step, inner = steps[0], _put(dig(holder, steps[0]), steps[1:], value)
    if isinstance(step, str):
        return {**mapping(holder), step: inner}
    listed = items(holder)
    return [*listed[:step], *[None] * (step - len(listed)), inner, *listed[step + 1 :]]
