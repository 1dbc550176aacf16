"""Turns what kustomize said into a finding: at the nearest line, without scratch paths or a Secret's values."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

from crdgate.core.fields import dig
from crdgate.core.findings import Finding, Location
from crdgate.render.kustomize.files import File, Spot, without_lists
from crdgate.render.kustomize.plan import Plan

_MAX_WORDS = 1200
_WARNING = re.compile(r"^# Warning:.*\n?", re.MULTILINE)
# Each kustomization on the way down adds these, with a false start at reading its folder as a file.
_DESCENT = re.compile(r".*(?:recursed accumulation of path|couldn't make target for path) '[^']*': ", re.DOTALL)
_PATCH_TEXT = re.compile(r'\[patch: "(?:[^"\\]|\\.)*"\]')
_QUOTED_INPUT = re.compile(r"(?:[{`\n]|map\[|(?<=literal source)|(?<=literal sources)|(?<=utf8 bytes)).*", re.DOTALL)
_PATCH_TARGET = re.compile(r'(?:no matches for Id|strategic merge patch) "?(\w+)\.[^/\s]*/(\S+)')
_SECRET = re.compile(rb"Secret|secretGenerator")


def explain(words: str, plan: Plan, root: Spot, entry: str) -> Finding:
    words = _WARNING.sub("", words).strip().removeprefix("Error: ").removeprefix("error: ")
    place = _place(words, plan) or root.locate()
    words = _PATCH_TEXT.sub("an inline patch", _DESCENT.sub("", words))
    if any(map(_SECRET.search, [*plan.rewritten.values(), *(file.data for file in plan.staged.values())])):
        words = _QUOTED_INPUT.sub(" (the rest may quote a Secret)", words)
        for value in sorted(set(_secret_values(plan)) - {""}, key=len, reverse=True):
            words = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", "***", words)
        place = Location(place.file, place.line, place.column)
    for name, shown in plan.names.items():
        words = words.replace(f"./{name}", shown).replace(f"{name}/", f"{shown}/" if shown else "")
        words = words.replace(name, shown or ".")
    message = f"kustomize cannot build {entry}: {' '.join(words.split())[:_MAX_WORDS]}"
    help = "Mend what kustomize names. Nothing in this build is checked until it succeeds."
    return Finding(rule="render.failed", message=message, help=help).at(place)


def _place(words: str, plan: Plan) -> Location | None:
    if target := _PATCH_TARGET.search(words):
        for layer in plan.layers:
            for path, file in layer.loaded.items():
                for patch in file.spots() if isinstance(file, File) and "patches" in str(path) else ():
                    name = dig(patch.value, "metadata", "name")
                    if dig(patch.value, "kind") == target[1] and target[2].startswith(f"{name}."):
                        return patch.at("metadata", "name").locate()
    named = [
        (found.end(), len(path), path)
        for path in plan.mentions
        for found in re.finditer(rf"{re.escape(path)}(?=['\"])", words)
    ]
    return plan.mentions[max(named)[2]].locate() if named else None


def _secret_values(plan: Plan) -> Iterator[str]:
    for value in _written_secrets(plan):
        yield from (value, json.dumps(value)[1:-1], base64.b64encode(value.encode()).decode())
        yield from (line.strip() for line in value.splitlines())


def _written_secrets(plan: Plan) -> Iterator[str]:
    for file in plan.yaml.values():
        for spot in without_lists(file.spots()):
            if dig(spot.value, "kind") == "Secret":
                yield from _texts([dig(spot.value, "data"), dig(spot.value, "stringData")])
    for layer in plan.layers:
        is_generator = dig(layer.spot.value, "kind") == "SecretGenerator"
        for generator in [layer.spot] if is_generator else layer.spot.items("secretGenerator"):
            lines = list(_texts(dig(generator.value, "literals")))
            for path, part in layer.loaded.items():
                if isinstance(part, File) and path[: len(generator.path)] == generator.path:
                    lines += part.data.decode(errors="replace").splitlines()
            yield from lines
            yield from (line.partition("=")[2] for line in lines)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    elif value is not None:
        yield str(value)
