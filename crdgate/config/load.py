"""Loads `.crdgate.yaml`. Errors name their line."""

from __future__ import annotations

import json
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crdgate.config.model import (
    ArgoCluster,
    ArgoSettings,
    CrdSource,
    Exemption,
    Settings,
    TargetSettings,
    compile_globs,
    inside_path,
)
from crdgate.config.validation import read_documents, refusal, validated
from crdgate.core.errors import CouldNotRun
from crdgate.core.findings import FieldPath
from crdgate.core.limits import DEFAULT_LIMITS, Limits
from crdgate.source.manifests import Document

SETTINGS_FILE = ".crdgate.yaml"
_MISNAMED = ".crdgate.yml"

if TYPE_CHECKING:
    from crdgate.source.trees import Tree


def settings_schema() -> dict[str, Any]:
    schema: dict[str, Any] = json.loads(Path(__file__).with_name("settings.schema.json").read_bytes())
    return schema


def load_settings(tree: Tree, limits: Limits = DEFAULT_LIMITS) -> Settings:
    names = tree.children("")
    if SETTINGS_FILE in names:
        return parse_settings(tree.read(SETTINGS_FILE, limits.file_bytes), limits)
    if _MISNAMED in names:
        raise CouldNotRun(f"{_MISNAMED} would not be read. Rename it to {SETTINGS_FILE}.")
    return Settings()


def parse_settings(data: bytes, limits: Limits = DEFAULT_LIMITS, file: str = SETTINGS_FILE) -> Settings:
    documents = read_documents(file, data, limits)
    if not documents:
        return Settings()
    if len(documents) > 1:
        raise refusal(documents[1], (), "a second document starts here. Join the two, and remove the `---`.")
    document = documents[0].with_value(validated(documents[0], settings_schema()))
    return Settings(
        targets={name: _target(document.child(("targets", name))) for name in document.value.get("targets", ())},
        argocd=_argocd(document.value.get("argocd", {})),
        ignore=tuple(map(_glob, _items(document, "ignore"))),
        policies=tuple(map(_path, _items(document, "policies"))),
        rules=document.value.get("rules", {}),
        exemptions=tuple(map(_exemption, _items(document, "exemptions"))),
    )


def _items(parent: Document, key: str) -> list[Document]:
    return [parent.child((key, index)) for index in range(len(parent.value.get(key, ())))]


def _path(document: Document, at: FieldPath = ()) -> str:
    try:
        return inside_path(document.child(at).value)
    except CouldNotRun as error:
        raise refusal(document, at, str(error)) from None


def _glob(item: Document) -> str:
    text: str = item.value
    glob = text[1:] if text.startswith("./") else text
    try:
        compile_globs((glob,))
    except Exception:  # pathspec, re and re2 each have an error of their own
        raise refusal(item, (), f"{text!r} is not a pattern. Write it as in .gitignore.") from None
    return glob


def _target(target: Document) -> TargetSettings:
    return TargetSettings(
        paths=tuple(dict.fromkeys(map(_path, _items(target, "paths")))) or ("",),
        kubernetes=target.value.get("kubernetes"),
        crds=tuple(map(_source, _items(target, "crds"))),
        variables=target.value.get("variables", {}),
        line=target.locate().line,
    )


def _argocd(value: dict[str, Any]) -> ArgoSettings:
    clusters = {name: ArgoCluster(**cluster) for name, cluster in value.get("clusters", {}).items()}
    return ArgoSettings(value.get("plugins", {}), clusters)


def _source(source: Document) -> CrdSource:
    fields = dict(source.value)
    if "path" in fields:
        fields["path"] = _path(source, ("path",))
    elif "git" in fields:
        fields["path"] = ""
    if "sha256" in fields:
        fields["sha256"] = fields["sha256"].lower().removeprefix("sha256:")
    return CrdSource(**fields, line=source.locate().line)


def _exemption(exemption: Document) -> Exemption:
    fields = dict(exemption.value)
    if "expires" in fields:
        try:
            fields["expires"] = date.fromisoformat(fields["expires"])
        except ValueError as error:
            raise refusal(exemption, ("expires",), f"`{fields['expires']}` is not a date: {error}.") from None
    return Exemption(**fields, line=exemption.locate().line)
