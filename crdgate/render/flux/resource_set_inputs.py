"""The input sets of a ResourceSet: its own and those of its providers, combined by its strategy."""

import math
import re
import zlib
from functools import partial
from itertools import product
from typing import Any

from crdgate.core.fields import dig, items, mapping, text
from crdgate.core.findings import FieldPath
from crdgate.core.selectors import selects, why_invalid
from crdgate.render.flux.errors import failed
from crdgate.render.model import ObjectIndex
from crdgate.source.objects import Manifest

_PROVIDER = "ResourceSetInputProvider"
_MAX_PERMUTATIONS = 10_000  # the operator's own limit

Inputs = dict[str, Any]


def read_inputs(owner: Manifest, lookup: ObjectIndex) -> tuple[list[Inputs], list[str]]:
    """The input sets that are known, and why there may be others."""
    providers, gaps = _providers(owner, lookup)
    given = [(owner, [inputs for inputs in items(owner.value, "spec", "inputs") if type(inputs) is dict])]
    for provider in providers:
        if (kind := text(provider.value, "spec", "type")) == "Static":
            # The real id comes from the provider's uid.
            identifier = _id(f"{provider.namespace}/{provider.name}")
            given.append((provider, [mapping(provider.value, "spec", "defaultValues") | {"id": identifier}]))
        else:
            gaps.append(f"only the cluster has the inputs of its {kind} provider")
    named = [
        (provider, [inputs | {"provider": _reference(provider, owner)} for inputs in sets]) for provider, sets in given
    ]
    strategy = mapping(owner.value, "spec", "inputStrategy")
    if strategy.get("name") != "Permute":
        return [inputs for _, sets in named for inputs in sets], gaps
    named = [(provider, sets) for provider, sets in named if sets or strategy.get("includeEmptyProviders")]
    return _permutations(owner, named) if named and not gaps else [], gaps


def _providers(owner: Manifest, lookup: ObjectIndex) -> tuple[list[Manifest], list[str]]:
    found: dict[str, Manifest] = {}
    gaps = []
    for index, reference in enumerate(items(owner.value, "spec", "inputsFrom")):
        path: FieldPath = ("spec", "inputsFrom", index)
        name, selector = text(reference, "name"), dig(reference, "selector")
        if cause := why_invalid(selector) if name or selector is not None else "a provider needs a name or a selector":
            raise failed(owner, path, cause, "Correct this entry of inputsFrom.")
        if name:
            matches = [lookup.find(owner.group, _PROVIDER, owner.namespace, name)]
        else:
            chosen = lookup.every(owner.group, _PROVIDER, partial(_is_selected, selector, owner.namespace))
            matches = [lookup.find(owner.group, _PROVIDER, owner.namespace, match.name or "") for match in chosen]
        if not matches or None in matches:
            gaps.append("an input provider is not in the repository")
        found |= {match.name or "": match for match in matches if match}
    return [found[name] for name in sorted(found)], gaps


def _is_selected(selector: Any, namespace: str | None, provider: Manifest) -> bool:
    is_near = provider.namespace == namespace or None in (provider.namespace, namespace)
    return is_near and selects(selector, mapping(provider.value, "metadata", "labels"))


def _reference(provider: Manifest, owner: Manifest) -> dict[str, str | None]:
    namespace = provider.namespace or owner.namespace or "default"
    return {"apiVersion": provider.api_version, "kind": provider.kind, "name": provider.name, "namespace": namespace}


def _permutations(owner: Manifest, named: list[tuple[Manifest, list[Inputs]]]) -> list[Inputs]:
    if math.prod(len(sets) for _, sets in named) > _MAX_PERMUTATIONS:
        cause = f"its inputs have more than {_MAX_PERMUTATIONS:,} permutations"
        raise failed(owner, ("spec", "inputStrategy"), cause, "Split it into several ResourceSets.")
    keys = ["_".join(re.findall("[a-z0-9]+", (provider.name or "").lower())) for provider, _ in named]
    return [
        {key: inputs for key, (_, inputs) in zip(keys, choice, strict=True)}
        | {"id": _id("/".join(f"{key}={number}" for key, (number, _) in zip(keys, choice, strict=True)))}
        for choice in product(*(enumerate(sets) for _, sets in named))
    ]


def _id(name: str) -> str:
    return str(zlib.adler32(name.encode(errors="replace")))
