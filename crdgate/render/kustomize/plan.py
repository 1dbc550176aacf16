"""What one build needs: the files to stage, how they hang together, and what is missing."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from crdgate.core.findings import FieldPath, Finding, Skip
from crdgate.render.kustomize.files import File, Spot

# What a reference is for. Without `objects` the others are still right; without `changes` they may not be.
Role = Literal["objects", "component", "changes", "setting", "data"]

# Marks a generated object that lacks an input, so that it can be left out of the output.
INCOMPLETE = "crdgate.invalid/incomplete"


@dataclass
class Layer:
    """A kustomization, or the configuration of one builtin plugin, with what each of its references led to."""

    spot: Spot
    loaded: dict[FieldPath, File | Layer] = field(default_factory=dict)
    plugins: dict[str, list[Layer]] = field(default_factory=dict)


@dataclass
class Plan:
    root: Layer | None = None
    folder: str = ""  # the root's, in the scratch folder
    staged: dict[str, File] = field(default_factory=dict)
    rewritten: dict[str, bytes] = field(default_factory=dict)  # these win over `staged`
    layers: list[Layer] = field(default_factory=list)
    yaml: dict[str, File] = field(default_factory=dict)  # what kustomize reads as YAML
    mentions: dict[str, Spot] = field(default_factory=dict)  # where each staged path is referred to
    names: dict[str, str] = field(default_factory=dict)  # the user's words for the names made up in staging
    files: set[str] = field(default_factory=set)  # of the tree that is built
    folders: set[str] = field(default_factory=set)
    inputs: set[str] = field(default_factory=set)  # of the repository that is checked
    faults: list[Finding] = field(default_factory=list)
    gaps: list[Finding] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
    trustworthy: bool = True  # False when something that changes other objects is left out
    reaches_out: bool = False  # a file lies outside the folder of the kustomization that loads it
    downloads: bool = False  # it depends on more than the tree
    pinned: bool = True
