"""Which base, patches and kustomization fields made each built object, and so which line set a field."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import re2

from crdgate.core.fields import dig
from crdgate.core.findings import FieldPath, Location
from crdgate.core.limits import Limits
from crdgate.render.kustomize import setters
from crdgate.render.kustomize.files import File, Spot, without_lists
from crdgate.render.kustomize.plan import Layer
from crdgate.render.kustomize.setters import Hit, pointer
from crdgate.source.manifests import Document

_NEVER_RENAMED = ("CustomResourceDefinition", "APIService", "Namespace")
_SCALED = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")
_TERM = re.compile(r"(!?)\s*([\w./-]+)\s*(?:(!=|==?)\s*([\w.-]*)|\s(notin|in)\s*\(([^)]*)\))?")
_HASH = re.compile(r"-[a-z0-9]{10}$")
# Each builtin transformer's fields, under the names that a kustomization gives them.
_PLUGIN_FIELDS: dict[str, dict[str, tuple[str, ...]]] = {
    "NamespaceTransformer": {"namespace": ("metadata", "namespace")},
    "PrefixTransformer": {"namePrefix": ("prefix",)},
    "SuffixTransformer": {"nameSuffix": ("suffix",)},
    "PrefixSuffixTransformer": {"namePrefix": ("prefix",), "nameSuffix": ("suffix",)},
    "LabelTransformer": {"commonLabels": ("labels",)},
    "AnnotationsTransformer": {"commonAnnotations": ("annotations",)},
    "ImageTagTransformer": {"images": ("imageTag",)},
    "ReplicaCountTransformer": {"replicas": ("replica",)},
}


@dataclass
class Line:
    """One object's descent."""

    start: Spot
    api_version: str
    kind: str
    names: list[str]  # every one that it has had, the present one last
    namespaces: list[str]
    generated: bool = False
    marks: dict[str, dict[str, Any]] = field(default_factory=lambda: {"labels": {}, "annotations": {}})
    steps: list[setters.Setter] = field(default_factory=list)
    operations: dict[int, Spot] = field(default_factory=dict)  # the steps that a JSON patch takes, by their index

    def mark(self, holder: str, pairs: Any) -> None:
        self.marks[holder] |= pairs if isinstance(pairs, dict) else {}

    def take_marks(self, metadata: Any) -> None:
        for holder in self.marks:
            self.mark(holder, dig(metadata, holder))

    def is_selected(self, target: Any) -> bool:
        group, _, version = self.api_version.rpartition("/")
        facts = {"group": [group], "version": [version], "kind": [self.kind], "name": self.names}
        facts["namespace"] = [namespace or "default" for namespace in self.namespaces]
        return (
            all(_matches(dig(target, key), texts) for key, texts in facts.items())
            and _selects(dig(target, "labelSelector"), self.marks["labels"])
            and _selects(dig(target, "annotationSelector"), self.marks["annotations"])
        )

    def is_named_by(self, patch: Any) -> bool:
        namespace = dig(patch, "metadata", "namespace")
        return (
            dig(patch, "kind") == self.kind
            and str(dig(patch, "apiVersion")).rpartition("/")[0] == self.api_version.rpartition("/")[0]
            and dig(patch, "metadata", "name") in self.names
            and (namespace or "default") in [each or "default" for each in self.namespaces]
        )


class Lineage:
    def __init__(self, root: Layer, limits: Limits) -> None:
        self.root, self.limits = root, limits

    def find(self, built: Any, file: str | None) -> Line | None:
        """`file` is where kustomize says that the object began."""
        name, namespace = str(dig(built, "metadata", "name")), dig(built, "metadata", "namespace") or ""

        def fit(line: Line) -> tuple[bool | int, ...]:
            return (
                line.start.document is not None and line.start.document.file == file,
                line.kind == dig(built, "kind"),
                line.names[-1] == name or (line.generated and line.names[-1] == _HASH.sub("", name)),
                line.api_version == dig(built, "apiVersion"),
                line.namespaces[-1] == namespace,
                len(line.names[0]) if line.names[0] in name else 0,
            )

        best = max(self._lines, key=fit, default=None)
        return best if best and any(fit(best)[:2]) else None

    @cached_property
    def _lines(self) -> list[Line]:
        return self._accumulate(self.root, [])

    def _accumulate(self, layer: Layer, lines: list[Line]) -> list[Line]:
        """A component starts with the `lines` of the kustomization that uses it."""
        own = layer.spot
        for item in own.items("resources") + own.items("bases"):
            part = layer.loaded.get(item.path)
            if isinstance(part, Layer):
                lines += self._accumulate(part, [])
            elif part:
                lines += map(_from_base, without_lists(part.spots()))
        for kind, key in (("ConfigMap", "configMapGenerator"), ("Secret", "secretGenerator")):
            for generator in own.items(key):
                _generate(lines, kind, generator, generator.value, own.at("generatorOptions"))
        for plugin in layer.plugins.get("generators", ()):
            kind = str(dig(plugin.spot.value, "kind")).removesuffix("Generator")
            _generate(lines, kind, plugin.spot, dig(plugin.spot.value, "metadata"), plugin.spot.at("options"))
        for item in own.items("components"):
            if isinstance(part := layer.loaded.get(item.path), Layer):
                self._accumulate(part, lines)
        for item in own.items("patchesStrategicMerge"):
            _patch(lines, self._content(layer, item, item), None)
        self._patches(lines, layer, own.items("patches"))
        for key in ("namespace", "namePrefix", "nameSuffix", "commonLabels", "commonAnnotations"):
            _transform(lines, key, own.at(key))
        for item in own.items("labels"):
            _transform(lines, "commonLabels", item.at("pairs"))
        self._patches(lines, layer, own.items("patchesJson6902"))
        for key in ("replicas", "images"):
            for item in own.items(key):
                _transform(lines, key, item)
        self._replacements(lines, layer)
        for plugin in layer.plugins.get("transformers", ()):
            self._plugin(lines, plugin)
        return lines

    def _plugin(self, lines: list[Line], plugin: Layer) -> None:
        own = plugin.spot
        for key, path in _PLUGIN_FIELDS.get(str(dig(own.value, "kind")), {}).items():
            _transform(lines, key, own.at(*path))
        for item in [*own.items("paths"), own.at("patches")]:
            _patch(lines, self._content(plugin, item, item), None)
        inline = own.at("patch" if dig(own.value, "patch") else "jsonOp")
        _patch(lines, self._content(plugin, own.at("path"), inline), dig(own.value, "target"))
        self._replacements(lines, plugin)

    def _content(self, layer: Layer, reference: Spot, inline: Spot) -> list[Spot]:
        file = layer.loaded.get(reference.path)
        return file.spots() if isinstance(file, File) else inline.embedded(self.limits)

    def _patches(self, lines: list[Line], layer: Layer, items: list[Spot]) -> None:
        for item in items:
            _patch(lines, self._content(layer, item.at("path"), item.at("patch")), dig(item.value, "target"))

    def _replacements(self, lines: list[Line], layer: Layer) -> None:
        for item in layer.spot.items("replacements"):
            written = self._content(layer, item.at("path"), item) or [item]
            targets = [target for spot in written for one in spot.items() or [spot] for target in one.items("targets")]
            for target in targets:
                for line in lines:
                    rejected = any(line.is_selected(each.value) for each in target.items("reject"))
                    if line.is_selected(dig(target.value, "select")) and not rejected:
                        line.steps += map(setters.replacement, target.items("fieldPaths"))


def _from_base(spot: Spot) -> Line:
    metadata = dig(spot.value, "metadata")
    names, namespaces = [str(dig(metadata, "name"))], [str(dig(metadata, "namespace") or "")]
    line = Line(spot, str(dig(spot.value, "apiVersion")), str(dig(spot.value, "kind")), names, namespaces)
    line.take_marks(metadata)
    line.steps.append(setters.base(spot))
    return line


def _generate(lines: list[Line], kind: str, generator: Spot, identity: Any, shared_options: Spot) -> None:
    name = str(dig(identity, "name"))
    merges = dig(generator.value, "behavior") in ("merge", "replace")
    line = next((each for each in lines if merges and each.kind == kind and name in each.names), None)
    if line is None:
        line = Line(generator, "v1", kind, [name], [str(dig(identity, "namespace") or "")], generated=True)
        lines.append(line)
    for options in (shared_options, generator.at("options")):
        line.take_marks(options.value)
        line.steps += [setters.pairs(options.at(holder), holder) for holder in line.marks]
    for item in generator.items("literals") + generator.items("files"):
        key, equals, _ = str(item.value).partition("=")
        key = key if equals else key.rpartition("/")[2]
        line.steps += [setters.exactly(item, holder, key) for holder in ("data", "binaryData")]


def _patch(lines: list[Line], documents: list[Spot], target: Any) -> None:
    for patch in without_lists(documents):
        for line in [each for each in lines if (each.is_selected(target) if target else each.is_named_by(patch.value))]:
            if dig(patch.value, "$patch") == "delete":
                lines[:] = [each for each in lines if each is not line]
            elif isinstance(patch.value, dict):
                line.steps.append(setters.merge_patch(patch))
                line.take_marks(dig(patch.value, "metadata"))
            for operation in patch.items():
                line.operations[len(line.steps)] = operation
                line.steps.append(setters.json_operation(operation))
                value = dig(operation.value, "value")
                match setters.pointer(dig(operation.value, "path")):
                    case ["metadata", "name"]:
                        line.names.append(str(value))
                    case ["metadata", "namespace"]:
                        line.namespaces.append(str(value or ""))
                    case ["metadata", "labels" | "annotations" as holder, *key]:
                        line.mark(holder, {key[0]: value} if key else value)


def _transform(lines: list[Line], key: str, spot: Spot) -> None:
    for line in lines if spot.value else ():
        if key == "namespace":
            line.namespaces.append(str(spot.value))
            line.steps.append(setters.exactly(spot, "metadata", "namespace"))
            if line.kind == "Namespace":
                line.names.append(str(spot.value))
                line.steps.append(setters.exactly(spot, "metadata", "name"))
        elif key in ("namePrefix", "nameSuffix") and line.kind not in _NEVER_RENAMED:
            name = line.names[-1]
            line.names.append(f"{spot.value}{name}" if key == "namePrefix" else f"{name}{spot.value}")
        elif key == "commonLabels":
            line.mark("labels", spot.value)
            line.steps.append(setters.pairs(spot, "labels", "matchLabels", "selector"))
        elif key == "commonAnnotations":
            line.mark("annotations", spot.value)
            line.steps.append(setters.pairs(spot, "annotations"))
        elif key == "images":
            line.steps.append(setters.image(spot))
        elif key == "replicas" and line.kind in _SCALED and dig(spot.value, "name") in line.names:
            line.steps.append(setters.exactly(spot.at("count"), "spec", "replicas"))


def _matches(pattern: Any, texts: list[str]) -> bool:
    if not pattern or pattern in texts:
        return True
    options = re2.Options()
    options.log_errors = False
    try:
        return any(re2.fullmatch(str(pattern), text, options) for text in texts)
    except re2.error:
        return False


def _selects(selector: Any, marks: dict[str, Any]) -> bool:
    for absent, key, sign, value, word, values in _TERM.findall(str(selector or "")):
        if sign or word:
            allowed = [value] if sign else [each.strip() for each in values.split(",")]
            holds = (key in marks and str(marks[key]) in allowed) != (sign == "!=" or word == "notin")
        else:
            holds = (key in marks) != bool(absent)
        if not holds:
            return False
    return True


class BuiltOrigin:
    """Does no work until a field is asked for."""

    def __init__(self, built: dict[str, Any], lineage: Lineage, base: str | None) -> None:
        self._built, self._lineage, self._base = built, lineage, base

    @cached_property
    def file(self) -> str:
        return self._base or self._start.locate().file

    def locate(self, path: FieldPath) -> Location:
        spot = self._setter(path)
        location = spot.locate()
        # Only a document that says it is a Secret has its values masked, and a patch need not say so.
        if self._built.get("kind") == "Secret" and not (self._base and spot.document is self._start.document):
            return dataclasses.replace(location, frame=None)
        return location

    def trace(self, path: FieldPath) -> list[tuple[Document, FieldPath]]:
        """For a JSON patch that names the field or a part of it, the path leads to that `path` or `from`."""
        if self._line is None:
            return []
        spots: list[Spot] = []
        wanted = [str(step) for step in path]
        for index, step in enumerate(self._line.steps):
            if operation := self._line.operations.get(index):
                pointers = operation.at("from"), operation.at("path")
                spots += [each for each in pointers if each.value and pointer(each.value)[: len(path)] == wanted]
            if (hit := step(self._built, path)) and hit.depth == len(path) and hit.literal:
                spots.append(hit.spot)
        return [(spot.document, spot.path) for spot in reversed(spots) if spot.document]

    @cached_property
    def _line(self) -> Line | None:
        return self._lineage.find(self._built, self._base)

    @property
    def _start(self) -> Spot:
        return self._line.start if self._line else self._lineage.root.spot

    def _hits(self, path: FieldPath) -> list[Hit]:
        return [hit for step in (self._line.steps if self._line else ()) if (hit := step(self._built, path))]

    def _setter(self, path: FieldPath) -> Spot:
        hits = self._hits(path)
        hits = hits[max((index for index, hit in enumerate(hits) if hit.replaces), default=0) :]
        value = dig(self._built, *path)
        whole = [hit for hit in hits if hit.depth == len(path)]
        if whole and value is not None and not isinstance(value, dict):
            agreeing = [hit for hit in whole if not hit.literal or hit.spot.value == value]
            return (agreeing or whole)[-1].spot
        # A mapping, or a field that nothing sets, belongs to the first that wrote the most of its path.
        nearest = max(hits, key=lambda hit: hit.depth, default=None)
        return nearest.spot if nearest and nearest.depth else self._start
