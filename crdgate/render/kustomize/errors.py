"""Turns kustomize's stderr into a finding, with a location and with Secrets' values masked."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

from crdgate.core.fields import dig
from crdgate.core.findings import Finding, Location
from crdgate.render.kustomize.files import BuildFile, Located, without_lists
from crdgate.render.kustomize.plan import BuildPlan

_MAX_MESSAGE_LENGTH = 1200
_WARNING = re.compile(r"^# Warning:.*\n?", re.MULTILINE)
# Each kustomization on the way down adds these, with a false start at reading its folder as a file.
_DESCENT = re.compile(r".*(?:recursed accumulation of path|couldn't make target for path) '[^']*': ", re.DOTALL)
_PATCH_TEXT = re.compile(r'\[patch: "(?:[^"\\]|\\.)*"\]')
_QUOTED_INPUT = re.compile(r"(?:[{`\n]|map\[|(?<=literal source)|(?<=literal sources)|(?<=utf8 bytes)).*", re.DOTALL)
_PATCH_TARGET = re.compile(r'(?:no matches for Id|strategic merge patch) "?(\w+)\.[^/\s]*/(\S+)')
_SECRET = re.compile(rb"Secret|secretGenerator")


def build_failure(stderr: str, plan: BuildPlan, root: Located, entry: str) -> Finding:
    stderr = _WARNING.sub("", stderr).strip().removeprefix("Error: ").removeprefix("error: ")
    place = _error_location(stderr, plan) or root.locate()
    stderr = _PATCH_TEXT.sub("an inline patch", _DESCENT.sub("", stderr))
    if any(map(_SECRET.search, [*plan.rewritten.values(), *(file.data for file in plan.staged.values())])):
        stderr = _QUOTED_INPUT.sub(" (the rest may quote a Secret)", stderr)
        for value in sorted(set(_secret_values(plan)) - {""}, key=len, reverse=True):
            stderr = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", "***", stderr)
        place = Location(place.file, place.line, place.column)
    for name, shown in plan.names.items():
        stderr = stderr.replace(f"./{name}", shown).replace(f"{name}/", f"{shown}/" if shown else "")
        stderr = stderr.replace(name, shown or ".")
    message = f"kustomize cannot build {entry}: {' '.join(stderr.split())[:_MAX_MESSAGE_LENGTH]}"
    help = "Fix what kustomize names. Nothing in this build is checked until it succeeds."
    return Finding(rule="render.failed", message=message, help=help).at(place)


def _error_location(stderr: str, plan: BuildPlan) -> Location | None:
    if target := _PATCH_TARGET.search(stderr):
        for layer in plan.layers:
            for path, file in layer.loaded.items():
                for patch in file.nodes() if isinstance(file, BuildFile) and "patches" in str(path) else ():
                    name = dig(patch.value, "metadata", "name")
                    if dig(patch.value, "kind") == target[1] and target[2].startswith(f"{name}."):
                        return patch.at("metadata", "name").locate()
    named = [
        (found.end(), len(path), path)
        for path in plan.mentions
        for found in re.finditer(rf"{re.escape(path)}(?=['\"])", stderr)
    ]
    return plan.mentions[max(named)[2]].locate() if named else None


def _secret_values(plan: BuildPlan) -> Iterator[str]:
    for value in _written_secrets(plan):
        yield from (value, json.dumps(value)[1:-1], base64.b64encode(value.encode()).decode())
        yield from (line.strip() for line in value.splitlines())


def _written_secrets(plan: BuildPlan) -> Iterator[str]:
    for file in plan.yaml.values():
        for node in without_lists(file.nodes()):
            if dig(node.value, "kind") == "Secret":
                yield from _texts([dig(node.value, "data"), dig(node.value, "stringData")])
    for layer in plan.layers:
        is_generator = dig(layer.node.value, "kind") == "SecretGenerator"
        for generator in [layer.node] if is_generator else layer.node.items("secretGenerator"):
            lines = list(_texts(dig(generator.value, "literals")))
            for path, part in layer.loaded.items():
                if isinstance(part, BuildFile) and path[: len(generator.path)] == generator.path:
                    lines += part.data.decode(errors="replace").splitlines()
            yield from lines
            yield from (line.partition("=")[2] for line in lines)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value is not None:
        yield str(value)
