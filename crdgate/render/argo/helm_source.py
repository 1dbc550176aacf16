"""Renders an Application's source that is a chart, in git or in a chart repository."""

import dataclasses
import posixpath
from collections.abc import Iterator
from typing import Any

from crdgate.core.errors import CouldNotRun
from crdgate.core.fields import merged
from crdgate.core.findings import Location
from crdgate.core.kube_version import KubeVersion
from crdgate.render.argo.fields import Fields
from crdgate.render.argo.globs import matches
from crdgate.render.argo.source import ApplicationSource
from crdgate.render.helm import template, template_remote
from crdgate.render.helm.chart import fetch
from crdgate.render.helm.errors import is_syntax_error
from crdgate.render.model import CannotRender, Context, Rendered
from crdgate.render.repositories import OpenedRepository
from crdgate.render.sops import is_encrypted
from crdgate.source.inputs import Input
from crdgate.source.manifests import parse
from crdgate.source.trees.base import join


def render_chart(source: ApplicationSource, opened: OpenedRepository, folder: str) -> Rendered:
    try:
        settings = _settings(source, opened, folder)
    except CannotRender as error:
        source.claim(opened.source, opened.source.tree.walk(folder))
        alone = template(
            opened.source, folder, _context(source), entry=source.entry, release_name="release", namespace=None
        )
        error.rendered.findings += [finding for finding in alone.findings if is_syntax_error(finding.message)]
        raise
    return template(opened.source, folder, _context(source), at=source.fields.at("path"), **settings)


def render_remote_chart(source: ApplicationSource) -> Rendered:
    url, name = source.fields.text("repoURL"), source.fields.text("chart")
    at = source.fields.at("chart" if name else "repoURL")
    if not name:
        url, _, name = url.rstrip("/").rpartition("/")
    url = url if "://" in url else f"oci://{url}"
    version = source.fields.text("targetRevision") or None
    fetched, remote = fetch(url, name, version, source.context, at)
    source.remotes.append(remote)
    settings = _settings(source, OpenedRepository(fetched, foreign=True) if fetched else None, "")
    return template_remote(url, name, version, _context(source), at=at, **settings)


def _context(source: ApplicationSource) -> Context:
    try:
        kube_version = KubeVersion.parse(source.fields.child("helm").text("kubeVersion"))
    except CouldNotRun:
        return source.context
    return dataclasses.replace(source.context, kube_version=kube_version)


def _settings(source: ApplicationSource, chart: OpenedRepository | None, folder: str) -> dict[str, Any]:
    options = source.fields.child("helm")
    values = []
    for index, name in enumerate(options.texts("valueFiles")):
        at = options.at("valueFiles", index)
        for files, path in _files(source, name, chart, folder, at, options.flag("ignoreMissingValueFiles")):
            values.append(_values(source, files.shown(path), source.read(files, path, at), None))
    if options.value.get("valuesObject") is not None:
        values.append(options.child("valuesObject").value)
    elif text := options.text("values"):
        values.append(_values(source, "helm.values", text.encode(errors="replace"), options.at("values")))
    parameters = [
        (fields.text("name"), source.expand(fields.text("value")), fields.flag("forceString"))
        for fields in options.children("parameters")
    ]
    for fields in options.children("fileParameters"):
        for files, path in _files(source, fields.text("path"), chart, folder, fields.at("path"), False):
            text = source.read(files, path, fields.at("path")).decode(errors="replace")
            parameters.append((fields.text("name"), text.translate({ord(c): f"\\{c}" for c in "\\,{"}), True))
    return {
        "entry": source.entry,
        "release_name": options.text("releaseName") or source.name,
        "namespace": options.text("namespace") or source.namespace,
        "values": values,
        "parameters": parameters,
        "include_crds": not options.flag("skipCrds"),
        "api_versions": options.texts("apiVersions"),
        "check_values": not options.flag("skipSchemaValidation"),
        "standalone": source.incomplete,
    }


def _files(
    source: ApplicationSource, name: str, chart: OpenedRepository | None, folder: str, at: Location, optional: bool
) -> Iterator[tuple[Input, str]]:
    if "://" in name:
        raise source.unresolved("it takes values from a URL or a helm plugin", at)
    first, _, rest = name.partition("/")
    holder = _source_by_ref(source, first)
    if holder:
        path = source.expand(rest).lstrip("/")
        chart = source.open(holder, posixpath.dirname(path))
    elif first.startswith("$") and not first.lstrip("${").startswith(("ARGOCD_", "KUBE_")):
        raise source.failed(f"no source has `ref: {first[1:]}`", at)
    else:
        path = source.expand(name)
        path = path.lstrip("/") if path.startswith("/") else join(folder, path)
    if chart is None:
        return  # the chart is out of reach, which is reported once, for the chart
    path, tree = posixpath.normpath(path), chart.source.tree
    found = [path]
    if tree.kind(path) is None and any(sign in path for sign in "*?["):
        patterns = {path, path.replace("**/", "")}
        deep = "**" in path
        found = [file for file in tree.walk() if any(matches(one, file, across_folders=deep) for one in patterns)]
    for file in found or [path]:
        if not optional or tree.kind(file):
            yield chart.source, source.resolve(chart, file, at)


def _source_by_ref(source: ApplicationSource, variable: str) -> Fields | None:
    holders = (other for other in source.spec.children("sources") if other.text("ref"))
    return next((fields for fields in holders if variable == f"${fields.text('ref')}"), None)


def _values(source: ApplicationSource, name: str, data: bytes, at: Location | None) -> dict[str, Any]:
    """`at` is given for values that are no file of their own."""
    parsed = parse(name, data, source.context.reader.limits)
    for finding in parsed.findings:
        if finding.rule != "yaml.duplicate-key":
            cause = f"{name} is not YAML that helm can read, at line {finding.line}"
            raise source.failed(cause, at or Location(name, finding.line, finding.column))
    values: dict[str, Any] = {}
    for document in parsed.documents:
        if document.value is not None and type(document.value) is not dict:
            raise source.failed(f"{name} is not a mapping of values", at or Location(name))
        values = merged(values, document.value or {})
    if is_encrypted(values):
        raise source.unresolved(f"the values in {name} are encrypted", at or Location(name))
    return values
