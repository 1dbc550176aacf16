"""The values of a chart in a kustomization: merged as kustomize merges them, and traced from a field to their line."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any

from crdgate.core.fields import dig, merged
from crdgate.core.findings import FieldPath, Location, format_path
from crdgate.render.helm.probe import UnknownValues, dependence
from crdgate.render.kustomize.files import BuildFile, Located, edited
from crdgate.source.objects import Manifest

_MAX_PROBES = 4  # for one field
_DOCUMENT_START = re.compile(rb"^---", re.MULTILINE)
_WORD = re.compile(r"[A-Z]?[a-z]+")


class CannotMerge(Exception):
    def __init__(self, cause: str, path: FieldPath = ()) -> None:
        super().__init__(f"`valuesInline` cannot be merged with the values file: {cause}")
        self.path = path


def merge_inline(file: BuildFile, inline: dict[str, Any], inline_wins: bool) -> dict[str, Any]:
    """kyaml's merge2. Unlike helm's merge, a null only removes the other's key, so the chart's default returns."""
    if file.parsed.findings:
        raise CannotMerge(f"see line {file.parsed.findings[0].line} of {file.shown}")
    if not (file.parsed.has_content or _DOCUMENT_START.search(file.data)):
        raise CannotMerge(f"{file.shown} is empty, where it needs at least `{{}}`")
    written = next((_as_kyaml_reads(node, drop_blanks=inline_wins) for node in file.nodes()), None) or {}
    return (_merge(written, inline, ()) if inline_wins else _merge(inline, written, ())) or {}


def _as_kyaml_reads(node: Located, drop_blanks: bool) -> Any:
    """In YAML 1.2, `yes` and `off` are strings. A key with nothing after it does not survive the merge."""

    def text(node: Located) -> str:
        return (node.document and node.document.plain_text(node.path)) or ""

    if type(node.value) is dict:
        parts = {key: node.at(key) for key in node.value}
        kept = (key for key, part in parts.items() if part.value is not None or not drop_blanks or text(part))
        return {key: _as_kyaml_reads(parts[key], drop_blanks) for key in kept}
    if type(node.value) is list:
        return [_as_kyaml_reads(item, drop_blanks=False) for item in node.items()]
    return text(node) if type(node.value) is bool and text(node).lower() not in ("", "true", "false") else node.value


def _merge(base: Any, patch: Any, path: FieldPath) -> Any:
    if None not in (base, patch) and type(base) is not type(patch) and {type(base), type(patch)} & {dict, list}:
        raise CannotMerge(f"`{format_path(path)}` has another type there", path)
    if type(patch) is not dict:
        return patch
    if patch.get("$patch") == "delete":
        return None
    result = {} if patch.get("$patch") == "replace" else dict(base or {})
    for key, item in patch.items():
        result[key] = _merge(result.get(key), item, (*path, key))
        if result[key] is None or key == "$patch":
            del result[key]
    return result


def mappings(files: Iterable[BuildFile | None]) -> list[Located]:
    return [node for file in files if file for node in file.nodes() if type(node.value) is dict]


class ValueTracer:
    """Finds the value that a field of a chart's object came from: one that looks like it, and changes it."""

    def __init__(
        self,
        written: Sequence[Located],
        given: Sequence[dict[str, Any]],
        manifests: list[Manifest],
        render_with: Callable[[dict[str, Any]], list[Manifest] | None],
    ) -> None:
        """`written` has the winning values first. `given` has the defaults and then what helm got."""
        self._written, self._given, self._manifests, self._render_with = written, given, manifests, render_with
        self._probes: dict[FieldPath, list[Manifest] | None] = {}

    def locate(self, manifest: Manifest, path: FieldPath) -> Location:
        value = dig(manifest.value, *path)
        alike = [at for at, node in self._nodes.items() if path and _resembles(at, node.value, path, value)]
        alike.sort(key=lambda at: (self._nodes[at].value == value, *_closeness(at, path)), reverse=True)
        cause = next((at for at in alike[:_MAX_PROBES] if self._changes(at, manifest, path)), None)
        return self._nodes[cause].locate() if cause else manifest.origin.locate(path)

    @cached_property
    def _values(self) -> Any:
        values: Any = {}
        for layer in self._given:
            values = merged(values, layer)
        return values

    @cached_property
    def _nodes(self) -> dict[FieldPath, Located]:
        """Each value that holds, where it was last written."""
        nodes: dict[FieldPath, Located] = {}
        for layer in self._written:
            for path, node in _parts(layer, ()):
                if type(node.value) is dict or node.value == dig(self._values, *path):
                    nodes.setdefault(path, node)
        return nodes

    def _changes(self, at: FieldPath, manifest: Manifest, path: FieldPath) -> bool:
        if at not in self._probes:
            self._probes[at] = self._render_with(edited(self._values, at, _another(self._nodes[at].value)))
        if (probe := self._probes[at]) is None:  # the chart takes no other value there
            return bool(self._nodes[at].value == dig(manifest.value, *path))
        found = dependence(self._manifests, [probe], UnknownValues())[manifest.kind, manifest.name]
        return found.changes(path) and () not in found.missing


def _parts(node: Located, path: FieldPath) -> Iterator[tuple[FieldPath, Located]]:
    steps = node.value if type(node.value) is dict else range(len(node.items()))
    for step in steps:
        yield (*path, step), node.at(step)
        yield from _parts(node.at(step), (*path, step))


def _resembles(at: FieldPath, written: Any, path: FieldPath, rendered: Any) -> bool:
    if isinstance(written, dict | list) or isinstance(rendered, dict | list):
        return type(written) is type(rendered) and (at[-1] == path[-1] or bool(written and written == rendered))
    if written in (None, "") or type(written) is bool:  # a switch changes much that it does not write
        return str(written).lower() == str(rendered).lower() and _closeness(at, path) > (0, 0)
    return str(written).lower() in str(rendered).lower()


def _closeness(one: FieldPath, other: FieldPath) -> tuple[int, int]:
    """How many last steps two paths share, and how many words."""
    ending = list(takewhile(lambda pair: pair[0] == pair[1], zip(one[::-1], other[::-1], strict=False)))
    words = [{word.lower() for word in _WORD.findall(str(path))} for path in (one, other)]
    return len(ending), len(words[0] & words[1])


def _another(value: Any) -> Any:
    if type(value) is bool:
        return not value
    if type(value) in (int, float):
        return value + 1
    return None if isinstance(value, dict | list) else f"{value or ''}1"
