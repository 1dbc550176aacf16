"""The variables of a Kustomization's `postBuild`, and how sure each is."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field

from crdgate.core.fields import dig, items, mapping, text
from crdgate.render.flux.data import read_data
from crdgate.render.flux.stops import is_unknown
from crdgate.render.model import Lookup
from crdgate.source.objects import Manifest

PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
_NAME = re.compile(r"[_A-Za-z][_A-Za-z0-9]*")


@dataclass
class Variables:
    values: dict[str, str | None] = field(default_factory=dict)  # None: set, to what only the cluster knows
    open: bool = False  # an object that only the cluster holds may set any name
    overridable: set[str] = field(default_factory=set)  # such an object comes later, and would win
    secrets: set[str] = field(default_factory=set)
    always: bool = False

    @property
    def expands(self) -> bool:
        return bool(self.values) or self.open or self.always

    @property
    def invalid_names(self) -> list[str]:
        return sorted(name for name in self.values if not _NAME.fullmatch(name))

    def set(self, name: str, value: str | None) -> None:
        self.values[name] = value and value.replace("\n", "")  # as Flux does
        self.overridable.discard(name)

    def leave_open(self) -> None:
        self.open = True
        self.overridable.update(self.values)


def read_variables(kustomization: Manifest, lookup: Lookup) -> Variables:
    post_build = mapping(kustomization.value, "spec", "postBuild")
    variables = Variables(always=text(post_build, "substituteStrategy") == "Always")
    for reference in items(post_build, "substituteFrom"):
        data = read_data(reference, kustomization.namespace, lookup)
        if data is None:
            variables.leave_open()
            continue
        for name, value in data.items():
            variables.set(name, value)
            if value and dig(reference, "kind") == "Secret":
                variables.secrets.add(value.replace("\n", ""))
    for name, value in mapping(post_build, "substitute").items():
        if is_unknown(kustomization, ("spec", "postBuild", "substitute", name)):
            variables.set(name, None)
        else:
            variables.set(name, "" if value is None else value if isinstance(value, str) else json.dumps(value))
    return variables


def inherited_placeholders(kustomization: Manifest) -> set[str]:
    """The variables that a parent left unknown in fields, such as patches, that end up in the objects."""
    return {
        name
        for path, placeholder in kustomization.unknown.items()
        if path[:2] != ("spec", "postBuild")
        for name in PLACEHOLDER.findall(placeholder)
    }
