"""Follows every reference of a kustomization.

kustomize is no sandbox: it reads any path and downloads any URL. So it never sees the user's kustomizations or plugin
configurations, only copies written from what was read here, in which each reference is a path in the scratch folder.
"""

from __future__ import annotations

import json
import posixpath
import re
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from crdgate.core.errors import TreeError
from crdgate.core.fields import dig
from crdgate.core.findings import FieldPath
from crdgate.render.cache import while_unchanged
from crdgate.render.kustomize.files import File, Spot, kustomization_files, without_lists
from crdgate.render.kustomize.loader import TREE, Folder, Loader, Staged
from crdgate.render.kustomize.plan import INCOMPLETE, BuildPlan, Layer, Role, nowhere_in, with_overlay
from crdgate.render.model import KUSTOMIZATION_NAMES, Context
from crdgate.source.inputs import Input, Reader
from crdgate.source.trees.base import join

MAX_DEPTH = 60

_GENERATOR: dict[str, Role] = {"files.*": "data", "envs.*": "data", "env": "data"}
_REFERENCES: dict[str, Role] = {
    "resources.*": "objects",
    "bases.*": "objects",
    "components.*": "component",
    "patches.*.path": "changes",
    "patchesJson6902.*.path": "changes",
    "patchesStrategicMerge.*": "changes",
    "replacements.*.path": "changes",
    "configurations.*": "setting",
    "crds.*": "setting",
    "openapi.path": "setting",
    **{f"{kind}Generator.*.{name}": role for kind in ("configMap", "secret") for name, role in _GENERATOR.items()},
}
_PLUGIN_REFERENCES: dict[str, Role] = {
    "path": "changes",
    "paths.*": "changes",
    "replacements.*.path": "changes",
    "targetFilePath": "setting",
    **_GENERATOR,
}
_MAY_BE_INLINE = ("patchesStrategicMerge.*", "paths.*")
_CHART_VALUES = ("valuesFile", "additionalValuesFiles.*", "values")
# A folder of plugin configurations that does more could compute a URL or a path.
_ONLY_GATHERS = {"apiVersion", "kind", "metadata", "resources", "bases", "namePrefix", "nameSuffix"}
_NOT_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_REMOVED = object()

Edits = dict[FieldPath, Any]


@dataclass(frozen=True)
class Scan:
    files: frozenset[str]  # every file of the tree that it uses, its own kustomization file too
    folders: frozenset[str]  # the other kustomizations that it uses
    is_component: bool


_scans: WeakKeyDictionary[Reader, dict[tuple[Input, str], Scan]] = WeakKeyDictionary()


def scan(source: Input, folder: str, context: Context) -> Scan:
    """Starts no program and downloads nothing. What is broken is passed over: `build` reports it."""
    known = _scans.setdefault(context.reader, {})
    if (source, folder) not in known:
        known[source, folder] = while_unchanged(
            source, context, ("scan", folder), partial(_scan, source, folder, context)
        )
    return known[source, folder]


def _scan(source: Input, folder: str, context: Context) -> tuple[Scan, int]:
    plan = Planner(source, context, download=False).start(folder)
    is_component = plan.root is not None and dig(plan.root.spot.value, "kind") == "Component"
    return Scan(frozenset(plan.files), frozenset(plan.folders), is_component), 0


class Planner:
    def __init__(self, source: Input, context: Context, download: bool) -> None:
        self.source, self.plan = source, BuildPlan()
        self.loader = Loader(source, context, self.plan, download)
        self._layers: dict[str, Layer | None] = {}
        self._open: list[Folder] = []

    def start(self, path: str, overlay: Spot | None = None, resources: list[str] | None = None) -> BuildPlan:
        asked = Spot(None, overlay.where if overlay else nowhere_in(self.source.shown(path) or "."))
        folder = self.loader.local(Folder(self.source, path, TREE), asked)
        if isinstance(folder, Staged):
            self.loader.fault(asked, f"{path} is a file, where a folder is needed", "Name its folder.")
        if not isinstance(folder, Folder):
            return self.plan
        if resources is None or kustomization_files(self.source.tree, folder.path):
            spot = self._read(folder, asked)
        else:
            spot = Spot({"resources": [folder.way_to(join(TREE, each)) for each in resources]}, asked.where)
        if spot is not None:
            spot = with_overlay(spot, overlay) if overlay else spot
            self.plan.folder = folder.staged
            self.plan.root = self._follow(folder, spot, {("buildMetadata",): _with_origins(spot)})
        return self.plan

    def _read(self, folder: Folder, asker: Spot) -> Spot | None:
        paths, shown = kustomization_files(folder.source.tree, folder.path), folder.source.shown(folder.path) or "."
        if not paths:
            if not self.loader.in_submodule(folder.source, folder.path, asker):
                self.loader.fault(asker, f"{shown} has no kustomization.yaml", "Add one, or name the files themselves.")
            return None
        found = [self.loader.local(Folder(folder.source, path, folder.mount), asker) for path in paths]
        if len(found) > 1 or not isinstance(found[0], Staged):
            self.loader.fault(asker, f"{shown} has several kustomization files", "Keep one of them.")
            return None
        del self.plan.staged[found[0].path]
        file = found[0].file
        spots = self._parsed(file, asker)
        if spots and isinstance(spots[0].value, dict) and spots[0].value:
            return spots[0]
        if spots is not None:
            whole = Spot(None, nowhere_in(file.shown))
            self.loader.fault(whole, f"{file.shown} is empty, or not a mapping", "List its `resources`.")
        return None

    def _parsed(self, file: File, asker: Spot) -> list[Spot] | None:
        try:
            unread = [each for each in file.parsed.findings if each.fails and each.rule != "yaml.duplicate-key"]
        except TreeError as error:
            self.loader.fault(asker, str(error), "Mend or remove it.")
            return None
        self.plan.yaml[file.shown] = file
        self.plan.faults += unread
        return None if unread else file.spots()

    def _enter(self, folder: Folder, asker: Spot) -> Layer | None:
        opened = [each.staged for each in self._open]
        if folder.staged in opened:
            ring = [*self._open[opened.index(folder.staged) :], folder]
            cycle = " -> ".join(each.source.shown(each.path) or "." for each in ring)
            self.loader.fault(asker, f"these kustomizations form a cycle: {cycle}", "Remove one of the references.")
            return None
        if len(opened) > MAX_DEPTH:
            self.loader.fault(asker, f"kustomizations are nested more than {MAX_DEPTH} deep", "Nest fewer.")
            return None
        if folder.staged not in self._layers:
            if folder.source.tree is self.source.tree:
                self.plan.folders.add(folder.path)
            spot = self._read(folder, asker)
            self._layers[folder.staged] = self._follow(folder, spot, {}) if spot else None
        return self._layers[folder.staged]

    def _follow(self, folder: Folder, spot: Spot, edits: Edits) -> Layer:
        self._open.append(folder)
        layer = self._references(folder, spot, _REFERENCES, edits)
        for field in ("generators", "transformers", "validators"):
            for listed in spot.matching(field):
                if isinstance(listed.value, list):
                    edits[listed.path] = self._plugins(folder, listed, field, layer)
        for field in ("helmCharts", "helmChartInflationGenerator"):
            for charts in spot.matching(field):
                edits[charts.path] = []
                for chart in charts.items():
                    self._chart(folder, chart)
        self._open.pop()
        self.plan.rewritten[join(folder.staged, KUSTOMIZATION_NAMES[0])] = _written(spot, edits)
        return layer

    def _references(self, folder: Folder, owner: Spot, roles: dict[str, Role], edits: Edits) -> Layer:
        layer = Layer(owner)
        self.plan.layers.append(layer)
        for pattern, role in roles.items():
            for spot in owner.matching(pattern):
                if not isinstance(spot.value, str) or not spot.value:
                    continue
                key, reference = _keyed(spot.value) if pattern.endswith("files.*") else ("", spot.value)
                found: Folder | Staged | None
                if pattern in _MAY_BE_INLINE and _is_inline(reference):
                    found = self.loader.invent(folder, reference.encode(), "an inline patch")
                else:
                    found = self.loader.load(folder, reference, spot, folders=role in ("objects", "component"))
                    if isinstance(found, Staged):
                        layer.loaded[spot.path] = found.file
                        if role in ("objects", "changes"):
                            self.plan.yaml[found.file.shown] = found.file
                if isinstance(found, Folder):
                    inner = self._enter(found, spot)
                    found = found if inner else None
                    layer.loaded |= {spot.path: inner} if inner else {}
                if found is None and role == "data":
                    found = self.loader.invent(folder, b"", "a missing input")
                    generator = spot.path[:-1] if pattern.endswith("env") else spot.path[:-2]
                    edits[*generator, "options", "annotations", INCOMPLETE] = "true"
                if found is None:
                    edits[spot.path] = _REMOVED
                    self.plan.trustworthy &= role == "objects"
                    continue
                staged = found.staged if isinstance(found, Folder) else found.path
                edits[spot.path] = key + folder.way_to(staged)
                self.plan.mentions[staged] = self.plan.mentions[folder.way_to(staged)] = spot
        return layer

    def _plugins(self, folder: Folder, listed: Spot, field: str, layer: Layer) -> list[str]:
        """The paths of the builtin plugins' configurations. Like kustomize, it takes the inline ones first."""
        paths = []
        for item in sorted(listed.items(), key=lambda each: not _is_inline(str(each.value))):
            configurations = self._configurations(folder, item)
            complete = configurations is not None
            for spot in without_lists(configurations or []):
                kind = dig(spot.value, "kind")
                if dig(spot.value, "apiVersion") != "builtin":
                    self._foreign_plugin(folder, item, spot)
                    complete = False
                elif kind == "HelmChartInflationGenerator":
                    self._chart(folder, spot)
                else:
                    edits: Edits = {}
                    layer.plugins.setdefault(field, []).append(
                        self._references(folder, spot, _PLUGIN_REFERENCES, edits)
                    )
                    staged = self.loader.invent(folder, _written(spot, edits), f"the {kind}")
                    paths.append(folder.way_to(staged.path))
            self.plan.trustworthy &= complete or field != "transformers"
        return paths

    def _configurations(self, folder: Folder, item: Spot) -> list[Spot] | None:
        if _is_inline(str(item.value)):
            if not (spots := item.embedded(self.loader.limits)):
                self.loader.fault(item, "this is neither a path nor a plugin's configuration", "Correct its YAML.")
            return spots
        found = self.loader.load(folder, str(item.value), item, folders=True)
        if isinstance(found, Staged):
            return self._parsed(found.file, item)
        layer = found and self._enter(found, item)
        return self._gathered(layer, item) if layer else None

    def _gathered(self, layer: Layer, asker: Spot) -> list[Spot] | None:
        listed = layer.spot.items("resources") + layer.spot.items("bases")
        if layer.spot.value.keys() - _ONLY_GATHERS or any(each.path not in layer.loaded for each in listed):
            reason = "this folder computes the configuration of plugins, or lacks a part of it"
            self.loader.gap(asker, reason, "List the finished configurations instead.", "unsupported")
            return None
        spots: list[Spot] = []
        for part in layer.loaded.values():
            more = self._parsed(part, asker) if isinstance(part, File) else self._gathered(part, asker)
            if more is None:
                return None
            spots += more
        return spots

    def _foreign_plugin(self, folder: Folder, item: Spot, spot: Spot) -> None:
        self._use_quietly(folder, spot, ("files.*", "secretFrom.*.files.*", "secretFrom.*.envs.*"))
        if isinstance(kind := dig(spot.value, "kind"), str):
            reason = f"the plugin {kind} is a program of its own, which crdgate does not run"
            self.loader.gap(
                item, reason, "To check its output, pipe your own build to `crdgate check -`.", "unsupported"
            )
        else:
            self.loader.fault(item, "this plugin's configuration has no `kind`", "Add `apiVersion` and `kind`.")

    def _chart(self, folder: Folder, chart: Spot) -> None:
        self._use_quietly(folder, chart, _CHART_VALUES)
        name = dig(chart.value, "name") or dig(chart.value, "chartName") or "named here"
        help = "To check it, pipe `kustomize build --enable-helm` to `crdgate check -`."
        self.loader.gap(
            chart, f"the chart {name} needs kustomize to run helm, which crdgate does not allow", help, "unsupported"
        )

    def _use_quietly(self, folder: Folder, owner: Spot, patterns: tuple[str, ...]) -> None:
        """The inputs of what is left out are not manifests either."""
        for pattern in patterns:
            for spot in owner.matching(pattern):
                path = join(folder.path, str(spot.value).rpartition("=")[2])
                if isinstance(spot.value, str) and folder.source.tree.kind(path) == "file":
                    self.loader.use(folder.source, folder.source.tree.resolve(path))


def _is_inline(text: str) -> bool:
    return "\n" in text or text.lstrip().startswith("{")


def _keyed(text: str) -> tuple[str, str]:
    """A generator's `key=path`. The key is always spelt out, since staging may give the file another name."""
    key, equals, path = text.partition("=")
    return (f"{key}=", path) if equals else (f"{posixpath.basename(text)}=", text)


def _with_origins(spot: Spot) -> Any:
    asked = dig(spot.value, "buildMetadata") or []
    return [*asked, "originAnnotations"] if isinstance(asked, list) and "originAnnotations" not in asked else asked


def _written(spot: Spot, edits: Edits) -> bytes:
    value = spot.value
    # From the end, so that a removal moves no item that is still to be edited.
    for path in sorted(edits, key=lambda path: [(isinstance(step, str), step) for step in path], reverse=True):
        value = _edited(value, path[len(spot.path) :], edits[path])
    text = _NOT_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))
    return text.encode(errors="replace")


def _edited(value: Any, path: FieldPath, new: Any) -> Any:
    if not path:
        return new
    copy: Any = value.copy() if isinstance(value, list if isinstance(path[0], int) else dict) else {}
    copy[path[0]] = _edited(dig(value, path[0]), path[1:], new)
    if copy[path[0]] is _REMOVED:
        del copy[path[0]]
    return copy
