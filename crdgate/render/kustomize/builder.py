"""Runs kustomize on a staged copy of what a kustomization uses."""

from __future__ import annotations

import base64
import dataclasses
import json
import posixpath
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from crdgate.core.cache import PARSED_SIZE_FACTOR, cache_key, cached, read_cached, write_cached
from crdgate.core.errors import TreeError
from crdgate.core.fields import dig
from crdgate.core.findings import FieldPath, Finding, Location, Skip, SkipCode
from crdgate.core.limits import Limits
from crdgate.render.cache import while_unchanged
from crdgate.render.kustomize.files import File, Spot, without_lists
from crdgate.render.kustomize.lineage import BuiltOrigin, Lineage
from crdgate.render.kustomize.plan import INCOMPLETE, STAND_IN, BuildPlan, Layer, add_stand_in, is_component, nowhere_in
from crdgate.render.kustomize.planner import Planner
from crdgate.render.model import Context, Rendered
from crdgate.render.process import RendererMissing, RenderFailed, renderer_identity, run_renderer, stage
from crdgate.source.inputs import Input, Reader
from crdgate.source.manifests import parse
from crdgate.source.objects import Manifest

_MAX_WORDS = 1200
_WARNING = re.compile(r"^# Warning:.*\n?", re.MULTILINE)
# Each kustomization on the way down adds these, with a false start at reading its folder as a file.
_DESCENT = re.compile(r".*(?:recursed accumulation of path|couldn't make target for path) '[^']*': ", re.DOTALL)
_PATCH_TEXT = re.compile(r'\[patch: "(?:[^"\\]|\\.)*"\]')
_QUOTED_INPUT = re.compile(r"(?:[{`\n]|map\[|(?<=literal source)|(?<=literal sources)|(?<=utf8 bytes)).*", re.DOTALL)
_PATCH_TARGET = re.compile(r'(?:no matches for Id|strategic merge patch) "?(\w+)\.[^/\s]*/(\S+)')
_SECRET = re.compile(rb"Secret|secretGenerator")


def explain(words: str, plan: BuildPlan, root: Spot, entry: str) -> Finding:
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


def _place(words: str, plan: BuildPlan) -> Location | None:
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


def _secret_values(plan: BuildPlan) -> Iterator[str]:
    for value in _written_secrets(plan):
        yield from (value, json.dumps(value)[1:-1], base64.b64encode(value.encode()).decode())
        yield from (line.strip() for line in value.splitlines())


def _written_secrets(plan: BuildPlan) -> Iterator[str]:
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


_MOST_STAND_INS = 30
_BYTES_AN_OBJECT = 4000  # with its way back to the source
_ORIGIN = "config.kubernetes.io/origin"
_ORIGIN_PATH = re.compile(r"^path: (.*)$", re.MULTILINE)
_ABOUT_YAML = re.compile(r"yaml: |MalformedYAML|already defined|already set|invalid document separator")


def build(
    source: Input,
    folder: str,
    context: Context,
    *,
    entry: str,
    overlay: dict[str, Any] | None = None,
    overlay_origin: Callable[[FieldPath], Location] | None = None,
    resources: list[str] | None = None,
    load_restrictions: bool = True,
) -> Rendered:
    """Bad input gives findings, never an exception.

    `overlay` holds the kustomization fields that Flux or Argo CD add, and `overlay_origin` says where each was
    written. `resources`, as paths in the tree, stands in for a missing kustomization file.
    """
    added = None
    if overlay or overlay_origin:
        added = Spot(overlay or {}, overlay_origin or nowhere_in(source.shown(folder) or "."))
    work = partial(_build, source, folder, context, entry, added, resources, load_restrictions)
    if context.reader.cache is None:
        return work()[0]
    places = tuple(_places(added)) if added else ()
    key = "build", folder, entry, repr((overlay, resources)), places, load_restrictions, _identity_if_any()
    return while_unchanged(source, context, key, work).copy()


def _places(spot: Spot) -> Iterator[Location]:
    """Where a value was written, and each part of it."""
    yield spot.locate()
    for part in map(spot.at, spot.value) if isinstance(spot.value, dict) else spot.items():
        yield from _places(part)


def _build(
    source: Input,
    folder: str,
    context: Context,
    entry: str,
    added: Spot | None,
    resources: list[str] | None,
    load_restrictions: bool,
) -> tuple[Rendered, int | None]:
    """With its weight, if it may be remembered."""
    plan = Planner(source, context, download=True).start(folder, added, resources)
    rendered = Rendered(entry, findings=plan.faults + plan.gaps, skips=plan.skips, inputs=plan.inputs)
    rendered.foreign, rendered.pinned = source.tree is not context.repository.tree, plan.pinned
    if plan.root is None or plan.faults or not plan.trustworthy:
        cause = "cannot be built" if plan.faults else "lacks an input that may change any of its objects"
        code: SkipCode = "render-failed" if plan.faults else "unavailable"
        rendered.skips.append(Skip(code=code, reason=f"{entry} {cause}", count=0, file=source.shown(folder) or "."))
    else:
        _render(plan, plan.root, rendered, context.reader, load_restrictions and not plan.reaches_out)
    rendered.findings = list(dict.fromkeys(rendered.findings))
    if plan.downloads or not rendered.manifests:  # a failure may be the machine's, and pass
        return rendered, None
    return rendered, _BYTES_AN_OBJECT * len(rendered.manifests)


def _render(plan: BuildPlan, root: Layer, rendered: Rendered, reader: Reader, restricted: bool) -> None:
    entry, cause = rendered.entry, "cannot be built"
    code: SkipCode = "render-failed"
    try:
        output = _run(plan, reader.limits, restricted)
        rendered.findings += [each for each in _yaml_findings(plan) if each.rule == "yaml.duplicate-key"]
        return _read_output(output, plan, root, rendered, reader)
    except TreeError as error:
        message = f"kustomize cannot build {entry}: {error}"
        finding = Finding(rule="render.failed", message=message, help="Mend or remove that file.")
        rendered.findings.append(finding.at(root.spot.locate()))
    except RendererMissing as error:
        finding = Finding(
            rule="render.unavailable",
            message=f"{error}, so {entry} was not checked",
            help="Install kustomize or kubectl, and put it on PATH.",
        )
        rendered.findings.append(finding.at(root.spot.locate()))
    except RenderFailed as error:
        faults = _yaml_findings(plan) if _ABOUT_YAML.search(error.words) else []
        if faults or not plan.gaps:
            rendered.findings += faults or [explain(error.words, plan, root.spot, entry)]
        else:
            code, cause = "unavailable", "cannot be built without the inputs that were left out"
    rendered.skips.append(Skip(code=code, reason=f"{entry} {cause}", count=0, file=root.spot.locate().file))
    return None


def _yaml_findings(plan: BuildPlan) -> list[Finding]:
    return [finding for file in plan.yaml.values() for finding in file.parsed.findings]


def _program() -> tuple[str, str, str]:
    """Its name, its command and its identity."""
    try:
        return "kustomize", "build", renderer_identity("kustomize")
    except RendererMissing as missing:
        try:
            return "kubectl", "kustomize", renderer_identity("kubectl")
        except RendererMissing:
            raise missing from None


def _identity_if_any() -> str:
    try:
        return _program()[2]
    except RendererMissing:
        return ""


def _run(plan: BuildPlan, limits: Limits, restricted: bool) -> bytes:
    files = {path: file.data for path, file in plan.staged.items()} | plan.rewritten
    contents = (part for item in sorted(files.items()) for part in item)
    key = cache_key(_program()[2], plan.folder, f"restricted={restricted} gaps={bool(plan.gaps)}", *contents)
    if (output := read_cached("kustomize", key)) is not None:
        return output
    folder, spare = plan.folder, _MOST_STAND_INS if plan.gaps else 0
    while True:
        try:
            output = _kustomize(files, folder, limits, restricted)
        except RenderFailed as error:
            # The base that failed is mended alone, which is quicker than building the whole each time.
            mended = add_stand_in(files, folder, error.words) if spare else None
            if mended is None and folder == plan.folder:
                raise
            spare -= mended is not None
            folder = plan.folder if mended is None or is_component(files, mended) else mended
            continue
        if folder == plan.folder:
            write_cached("kustomize", key, output)
            return output
        folder = plan.folder


def _kustomize(files: dict[str, bytes], folder: str, limits: Limits, restricted: bool) -> bytes:
    program, command, _ = _program()
    arguments = [command, f"./{folder}", *([] if restricted else ["--load-restrictor=LoadRestrictionsNone"])]
    with stage(files) as scratch:
        try:
            return run_renderer(program, arguments, scratch, limits)
        except RenderFailed as error:
            raise RenderFailed(error.words.replace(f"{scratch}/", "").replace(str(scratch), ".")) from None


def _read_output(output: bytes, plan: BuildPlan, root: Layer, rendered: Rendered, reader: Reader) -> None:
    keep_origin = "originAnnotations" in (dig(root.spot.value, "buildMetadata") or ())
    read = partial(_built_objects, output, rendered.entry, keep_origin, reader.limits)
    key = "built", cache_key(output), rendered.entry, keep_origin
    lineage = Lineage(root, reader.limits)
    for value, path, manifest in cached(reader.cache, key, read, PARSED_SIZE_FACTOR * len(output)):
        if INCOMPLETE in (dig(value, "metadata", "annotations") or {}):
            reason = "an input of its generator was left out"
            rendered.skips.append(Skip(code="unavailable", reason=reason, api_version="v1", kind=value["kind"]))
            continue
        base = plan.staged.get(posixpath.normpath(f"{plan.folder}/{path}")) if path is not None else None
        origin = BuiltOrigin(value, lineage, base.shown if base else None)
        if manifest:
            rendered.manifests.append(manifest.traced_to(origin))
            continue
        message = f"kubectl will refuse this document: it has no `{_lacking(value)}`"
        finding = Finding(rule="admission.metadata", message=message, help=f"add `{_lacking(value)}`")
        rendered.findings.append(finding.at(origin.locate(())))


def _built_objects(
    output: bytes, entry: str, keep_origin: bool, limits: Limits
) -> list[tuple[Any, str | None, Manifest | None]]:
    """Each document's value, the file that kustomize says it came from, and its object if it is one."""
    parsed = parse(entry, output, dataclasses.replace(limits, file_bytes=len(output)))
    if parsed.findings:
        raise RenderFailed(f"its output cannot be read: {parsed.findings[0].message}")
    built = []
    for document in parsed.documents:
        value, annotations = document.value, dig(document.value, "metadata", "annotations") or {}
        if annotations.get(INCOMPLETE) == STAND_IN:
            continue
        path = _ORIGIN_PATH.search(str(annotations.get(_ORIGIN)))
        if _ORIGIN in annotations and not keep_origin:
            del annotations[_ORIGIN]
            if not annotations:
                del value["metadata"]["annotations"]
        built.append((value, path[1] if path else None, None if _lacking(value) else Manifest(value, document, entry)))
    return built


def _lacking(value: Any) -> str | None:
    return next((name for name in ("apiVersion", "kind") if not isinstance(dig(value, name), str)), None)
