"""Expands an ApplicationSet's generators into the parameters of each Application."""

import dataclasses
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from crdgate.core.errors import TreeError
from crdgate.core.fields import merged
from crdgate.core.findings import Finding
from crdgate.render.argo.fields import Fields
from crdgate.render.argo.globs import matches
from crdgate.render.argo.templates import NotEvaluated, Parameters, normalized
from crdgate.render.model import Context, Rendered
from crdgate.render.repositories import open_repository
from crdgate.source.manifests import parse
from crdgate.source.trees import Tree

MAX_APPLICATIONS = 2000
_UNEXPANDED = ("clusters", "clusterDecisionResource", "merge", "plugin", "pullRequest", "scmProvider")


@dataclass
class Generators:
    context: Context
    blank: Parameters
    report: Rendered

    def expand(self, generator: Fields, outer: Parameters | None = None) -> Iterator[Parameters]:
        """`outer` holds the parameters of a matrix's first generator, which its second may use."""
        try:
            for parameters in islice(self._expand(generator, outer), MAX_APPLICATIONS + 1):
                if parameters.gap or _selects(generator.child("selector"), parameters):
                    yield parameters
        except NotEvaluated as error:
            yield dataclasses.replace(self.blank, gap=str(error))

    def _expand(self, generator: Fields, outer: Parameters | None) -> Iterator[Parameters]:
        if generator.child("list"):
            return self._list(generator.child("list"), outer)
        if generator.child("git"):
            return self._git(generator.child("git"), outer)
        if generator.child("matrix"):
            return self._matrix(generator.child("matrix").children("generators"))
        kind = next((name for name in _UNEXPANDED if name in generator.value), "unknown")
        raise NotEvaluated(f"its {kind} generator cannot be expanded from the repository")

    def _parameters(self, values: dict[str, Any]) -> Parameters:
        return dataclasses.replace(self.blank, values=values if self.blank.go else dict(_flattened(values)))

    def _list(self, options: Fields, outer: Parameters | None) -> Iterator[Parameters]:
        elements = [_filled(element.value, outer) for element in options.children("elements")]
        if text := options.text("elementsYaml"):
            listed = self._mappings("elementsYaml", _filled(text, outer).encode(errors="replace"))
            if listed is None:
                raise NotEvaluated("its elementsYaml is not a list of mappings")
            elements += listed
        return map(self._parameters, elements)

    def _matrix(self, pair: list[Fields]) -> Iterator[Parameters]:
        if len(pair) != 2:
            raise NotEvaluated("its matrix does not have two generators")
        for first in self.expand(pair[0]):
            for second in self.expand(pair[1], first):
                yield dataclasses.replace(
                    first, values=merged(second.values, first.values), gap=first.gap or second.gap
                )

    def _git(self, options: Fields, outer: Parameters | None) -> Iterator[Parameters]:
        of_folders = bool(options.children("directories"))
        rules = options.children("directories" if of_folders else "files")
        wanted = [_filled(rule.text("path"), outer) for rule in rules if not rule.flag("exclude")]
        unwanted = [_filled(rule.text("path"), outer) for rule in rules if rule.flag("exclude")]
        if not wanted:
            return
        url, revision = (_filled(options.text(key), outer) for key in ("repoURL", "revision"))
        hint = wanted[0] if of_folders or "*" in wanted[0] else posixpath.dirname(wanted[0])
        opened = open_repository(url, revision, hint, self.context, options.at("repoURL"), self.report.entry)
        if isinstance(opened, Rendered):
            self.report.findings += (finding for finding in opened.findings if finding not in self.report.findings)
            raise NotEvaluated("its git generator reads another repository")
        self.report.pinned &= opened.pinned
        tree = opened.source.tree
        for path in _folders(tree) if of_folders else tree.walk():
            hits = [
                pattern for pattern in (*wanted, *unwanted) if matches(pattern, path, across_folders=not of_folders)
            ]
            if not hits or set(hits) & set(unwanted):
                continue
            if of_folders:
                yield self._at_path({}, path, None, options, outer)
                continue
            try:
                contents = self._mappings(path, tree.read(path, self.context.reader.limits.file_bytes))
            except TreeError:
                contents = None
            if contents is None:
                message = f"Argo CD cannot read parameters for {self.report.entry} from this file."
                advice = "Make it a YAML or JSON mapping, or a list of them."
                file = opened.source.shown(path)
                self.report.findings.append(Finding(rule="render.failed", file=file, message=message, help=advice))
            for values in contents or ():
                yield self._at_path(values, posixpath.dirname(path) or ".", posixpath.basename(path), options, outer)

    def _at_path(
        self, values: dict[str, Any], folder: str, file: str | None, options: Fields, outer: Parameters | None
    ) -> Parameters:
        names = {"basename": posixpath.basename(folder)} | ({"filename": file} if file else {})
        names |= {f"{key}Normalized": normalized(name) for key, name in names.items()}
        about: dict[str, Any]
        if self.blank.go:
            about = {"path": {"path": folder, "segments": folder.split("/"), **names}}
        else:
            about = {"path": folder} | {f"path.{key}": name for key, name in names.items()}
            about |= {f"path[{index}]": step for index, step in enumerate(folder.split("/"))}
        prefix = options.text("pathParamPrefix")
        own = self._parameters(values | ({prefix: about} if prefix else about))
        scope = dataclasses.replace(outer, values=merged(outer.values, own.values)) if outer else own
        try:
            extra = {key: scope.fill(text) for key, text in options.labels("values").items()}
        except NotEvaluated as error:
            return dataclasses.replace(own, gap=str(error))
        return self._parameters(merged(own.values, {"values": extra})) if extra else own

    def _mappings(self, name: str, data: bytes) -> list[dict[str, Any]] | None:
        parsed = parse(name, data, self.context.reader.limits)
        value = parsed.documents[0].value if parsed.documents else None
        items = value if type(value) is list else [{} if value is None else value]
        broken = any(finding.rule != "yaml.duplicate-key" for finding in parsed.findings)
        return None if broken or any(type(item) is not dict for item in items) else items


def _filled(value: Any, parameters: Parameters | None) -> Any:
    if parameters is None:
        return value
    if type(value) is dict:
        return {key: _filled(item, parameters) for key, item in value.items()}
    if type(value) is list:
        return [_filled(item, parameters) for item in value]
    return parameters.fill(value) if type(value) is str else value


def _folders(tree: Tree) -> list[str]:
    found = set()
    for path in tree.walk():
        while (path := posixpath.dirname(path)) and path not in found:
            found.add(path)
    return sorted(path for path in found if "/." not in f"/{path}")


def _flattened(value: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    if type(value) in (dict, list):
        for key, item in value.items() if type(value) is dict else enumerate(value):
            yield from _flattened(item, f"{prefix}.{key}" if prefix else str(key))
    else:
        yield prefix, "<nil>" if value is None else str(value).lower() if type(value) is bool else str(value)


def _selects(selector: Fields, parameters: Parameters) -> bool:
    if not selector:
        return True
    labels = dict(_flattened(parameters.values))
    for expression in selector.children("matchExpressions"):
        key, operator = expression.text("key"), expression.text("operator")
        holds = labels.get(key) in expression.texts("values") if operator.endswith("In") else key in labels
        if holds == (operator in ("NotIn", "DoesNotExist")):
            return False
    return selector.labels("matchLabels").items() <= labels.items()
