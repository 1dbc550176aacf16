"""A patch for an object of a base that was not fetched stops the whole build. A stand-in lets the rest be checked."""

from __future__ import annotations

import json
import re

from crdgate.render.kustomize.plan import INCOMPLETE
from crdgate.render.model import KUSTOMIZATION_NAMES
from crdgate.source.trees.base import join

STAND_IN = "stand-in"  # the value of its INCOMPLETE annotation
_NO_TARGET = re.compile(r"no matches for Id (\w+)\.(\w+)\.([^/\s]+)/(\S+)\.([^.\s;]+);")
_FOLDER = re.compile(r"recursed accumulation of path '([^']+)'")


def add_stand_in(files: dict[str, bytes], root: str, complaint: str) -> str | None:
    """Adds the object that kustomize missed to the kustomization that patches it, and gives that one's folder."""
    missed = _NO_TARGET.search(complaint)
    folder = [root, *_FOLDER.findall(complaint)][-1]
    if missed is None or join(folder, KUSTOMIZATION_NAMES[0]) not in files:
        return None
    kind, version, group, name, namespace = missed.groups()
    metadata = {"name": name, "annotations": {INCOMPLETE: STAND_IN}}
    if namespace != "[noNs]":
        metadata["namespace"] = namespace
    api_version = version if group == "[noGrp]" else f"{group}/{version}"
    file = f"stand-in-{len(files)}.json"
    kustomization = json.loads(files[join(folder, KUSTOMIZATION_NAMES[0])])
    resources = kustomization.get("resources") or []
    if not isinstance(resources, list) or join(folder, file) in files:
        return None
    files[join(folder, file)] = json.dumps({"apiVersion": api_version, "kind": kind, "metadata": metadata}).encode()
    changed = kustomization | {"resources": [*resources, file]}
    files[join(folder, KUSTOMIZATION_NAMES[0])] = json.dumps(changed, ensure_ascii=False).encode()
    return folder


def is_component(files: dict[str, bytes], folder: str) -> bool:
    """Built alone, a component would miss the objects of those that use it too."""
    return bool(json.loads(files[join(folder, KUSTOMIZATION_NAMES[0])]).get("kind") == "Component")
