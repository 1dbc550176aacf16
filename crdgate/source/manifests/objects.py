"""Picks the Kubernetes objects out of a file, and leaves other YAML and JSON alone."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from crdgate.core.findings import FieldPath, Finding, Location, format_path
from crdgate.core.limits import DEFAULT_LIMITS, Limits
from crdgate.source.manifests.document import Document, identity
from crdgate.source.manifests.faults import KUBECTL_REFUSES
from crdgate.source.manifests.reader import parse

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_TYPE_FIELDS = {"apiVersion": "the API group and version, such as `apps/v1`", "kind": "a kind, such as `Deployment`"}
_API_VERSION = re.compile(r"(?:[a-z0-9.-]+/)?v\d+(?:(?:alpha|beta)\d+)?")
_FIRST_KEY = re.compile(r"""^([ \t]{0,200}+)["']?\w++["']? *:""", re.MULTILINE)
_FLOW_START = re.compile(r"^(?:--- +)?[^\S\n]{0,80}+\{(?![{%])", re.MULTILINE)
_MANIFEST_KEYS = r"""["']?(apiVersion|kind|metadata)["']?[ \t]*:"""


class ManifestFile(NamedTuple):
    objects: list[Document]
    findings: list[Finding]


def is_manifest_name(path: str) -> bool:
    return path.lower().endswith((".yaml", ".yml", ".json"))


def read_manifests(file: str, data: bytes, limits: Limits = DEFAULT_LIMITS) -> ManifestFile:
    if data.startswith(_LFS_POINTER):
        message = "This is a Git LFS pointer, so what it stands for was not checked."
        advice = "If it holds manifests, keep them in git itself: Flux cannot read LFS, and Argo CD only if told to."
        finding = Finding(rule="coverage.unresolved", severity="warning", message=message, help=advice)
        return ManifestFile([], [finding.at(Location(file, 1, 1))])
    parsed = parse(file, data, limits)
    objects: list[Document] = []
    findings: list[Finding] = []
    non_objects = []
    for document in parsed.documents:
        if not _is_object(document.value):
            non_objects.append(document)
        elif _is_list(document.value):
            _unwrap(document, objects, findings)
        else:
            objects.append(document)
    if non_objects:
        # kubectl refuses every document that is no object, which matters if the file is one that it is given.
        among_manifests = any("metadata" in document.value for document in objects)
        for other in non_objects:
            if among_manifests or _meant_as_manifest(other.value):
                findings.append(_not_an_object(other))
    if parsed.findings:
        has_objects = len(non_objects) < len(parsed.documents)
        unread = any(finding.rule != "yaml.duplicate-key" for finding in parsed.findings)
        if has_objects or findings or (unread and _looks_like_manifest(parsed.text)):
            findings = sorted(parsed.findings + findings, key=Finding.sort_key)
    return ManifestFile(objects, findings)


def _is_object(value: Any) -> bool:
    return type(value) is dict and _is_name(value.get("apiVersion")) and _is_name(value.get("kind"))


def _is_name(value: Any) -> bool:
    return type(value) is str and value != ""


def _unwrap(document: Document, objects: list[Document], findings: list[Finding]) -> None:
    pending = [document]
    while pending:
        document = pending.pop()
        if not _is_object(document.value):
            findings.append(_not_an_object(document))
        elif not _is_list(document.value):
            objects.append(document)
        elif isinstance(document.value.get("items") or [], list):
            pending += reversed(list(_items(document)))
        else:
            findings.append(_finding(document, ("items",), "`items` is not a list", "start each item with `- `"))


def _is_list(value: dict[str, Any]) -> bool:
    if "items" not in value:
        return value["kind"] == "List" and len(value.keys() - {"metadata"}) == 2
    items = value["items"]
    return value["kind"].endswith("List") or (type(items) is list and bool(items) and all(map(_is_object, items)))


def _items(document: Document) -> Iterator[Document]:
    inherited = {"apiVersion": document.value["apiVersion"], "kind": document.value["kind"].removesuffix("List")}
    for index, value in enumerate(document.value.get("items") or ()):
        item = document.child(("items", index))
        # The items of a typed list may leave out both fields, as the server does when it lists them.
        if inherited["kind"] and type(value) is dict and not value.get("kind") and not value.get("apiVersion"):
            item = item.with_value(value | inherited)
        yield item


def _meant_as_manifest(value: Any) -> bool:
    if type(value) is list:
        return bool(value) and all(_is_object(item) and "metadata" in item for item in value)
    if type(value) is not dict:
        return False
    if value.get("kind") in ("Kustomization", "Component") and "spec" not in value:
        return False  # kustomize's own files need no apiVersion
    metadata = value.get("metadata")
    named = type(metadata) is dict and ("name" in metadata or "generateName" in metadata)
    version, kind = (_spelling(value, field) for field in _TYPE_FIELDS)
    versioned = version and type(value[version]) is str and _API_VERSION.fullmatch(value[version])
    if version and kind:
        return bool(named or versioned or "spec" in value)
    if named:
        return bool(versioned or "spec" in value or (kind and str(value[kind])[:1].isupper()))
    if kind and value[kind] == "List":
        return _meant_as_manifest(value.get("items")) if type(value.get("items")) is list else False
    return bool(versioned and "/" in versioned[0] and "spec" in value)


def _spelling(value: dict[str, Any], field: str) -> str | None:
    """`field`, or the key that looks like a misspelling of it."""
    if field in value:
        return field
    from difflib import get_close_matches

    keys = {key.lower(): key for key in value if abs(len(key) - len(field)) <= 3}
    near = get_close_matches(field.lower(), keys, 1, 0.75 if field == "kind" else 0.85)
    return keys[near[0]] if near else None


def _not_an_object(document: Document) -> Finding:
    value = document.value
    if type(value) is list:
        help = "separate the objects with `---`, or put them under the `items` of a `kind: List`"
        return _finding(document, (), "it is a list, not an object with `apiVersion` and `kind`", help)
    if type(value) is not dict:
        return _finding(
            document, (), "it is not an object with `apiVersion` and `kind`", "remove it, or comment it out"
        )
    problems: list[tuple[FieldPath, str, str]] = []
    for field, meaning in _TYPE_FIELDS.items():
        key = _spelling(value, field)
        if key is None:
            problems.append(((), f"it has no `{field}`", f"add `{field}` with {meaning}"))
        elif key != field:
            problems.append(((key,), f"it has no `{field}`, only `{key}`", f"rename `{key}` to `{field}`"))
        elif not _is_name(value[field]):
            problem = "is empty" if value[field] in (None, "") else "is not a string"
            problems.append(((field,), f"`{field}` {problem}", f"set `{field}` to {meaning}"))
    paths, causes, helps = zip(*problems, strict=True)
    if paths == ((), ()):
        help = "add them, or remove the `---` above if this belongs to the document before"
        return _finding(document, (), "it has no `apiVersion` and no `kind`", help)
    return _finding(document, max(paths, key=len), ", and ".join(causes), "; ".join(helps))


def _finding(document: Document, path: FieldPath, cause: str, help: str) -> Finding:
    return Finding(
        rule="admission.metadata",
        field=format_path(path) or None,
        message=KUBECTL_REFUSES + cause,
        help=help,
        **identity(document.value),
    ).at(document.locate(path))


def _looks_like_manifest(text: str) -> bool:
    """Whether text that cannot be parsed has two of `apiVersion`, `kind` and `metadata` at its top level."""
    text = text.replace("\0", "").lstrip("\ufffd")  # or a manifest in UTF-32 would pass as some other file
    if "{" in text and _FLOW_START.search(text):
        keys = _manifest_keys(r"[{,\n][ \t]*", text)
        if "apiVersion" in keys and len(keys) > 1:
            return True
    first = _FIRST_KEY.search(text)
    indent = first[1] if first and not re.search(r"^- ", text[: first.start()], re.MULTILINE) else ""
    return len(_manifest_keys(f"^(?:{indent})?", text)) > 1


def _manifest_keys(before: str, text: str) -> set[str]:
    """Stops at `apiVersion` and one more key, since the text may be huge."""
    keys = set()
    for match in re.finditer(before + _MANIFEST_KEYS, text, re.MULTILINE):
        keys.add(match[1])
        if "apiVersion" in keys and len(keys) > 1:
            break
    return keys
