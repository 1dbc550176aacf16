"""The top kustomization as Flux rewrites it: read leniently into kustomize's types, with its own fields added."""

import json
from dataclasses import replace
from typing import Any

from crdgate.core.fields import dig, items, mapping
from crdgate.core.findings import Finding
from crdgate.render.kustomize.files import Located
from crdgate.render.kustomize.plan import with_overlay


def _fields(texts: str = "", others: str = "", **nested: Any) -> dict[str, Any]:
    """A struct, by its fields' names in lower case. `str` is text, a list holds a type, and `*` is a map's any key."""
    fields = dict.fromkeys(texts.split(), str) | dict.fromkeys(others.split()) | nested
    return {name.lower(): kind for name, kind in fields.items()}


_MAP = {"*": str}
_ID = "group version kind name namespace"
_SELECTOR = _fields(f"{_ID} annotationSelector labelSelector", "isClusterScoped")
_PATCH = _fields("path patch", target=_SELECTOR, options=_fields(others="allowNameChange allowKindChange"))
_IMAGE = _fields("name newName tagSuffix newTag digest")
_OPTIONS = _fields(others="disableNameSuffixHash immutable", labels=_MAP, annotations=_MAP)
_GENERATOR = _fields("namespace name behavior env", "literals files envs", options=_OPTIONS)
_FIELD_OPTIONS = _fields("delimiter encoding", "index create")
_KUSTOMIZATION = _fields(
    "apiVersion kind namePrefix nameSuffix namespace",
    "resources components crds bases configurations generators transformers validators buildMetadata vars "
    "patchesStrategicMerge sortOptions helmGlobals helmCharts helmChartInflationGenerator",
    metadata=_fields("name namespace", labels=_MAP, annotations=_MAP),
    openapi=_MAP,
    commonLabels=_MAP,
    commonAnnotations=_MAP,
    labels=[_fields(others="includeSelectors includeTemplates includeVolumeClaimTemplates fields", pairs=_MAP)],
    patches=[_PATCH],
    patchesJson6902=[_PATCH],
    images=[_IMAGE],
    imageTags=[_IMAGE],
    replicas=[_fields("name", "count")],
    replacements=[
        _fields(
            "path sourceValue",
            source=_fields(f"{_ID} fieldPath", "isClusterScoped", options=_FIELD_OPTIONS),
            targets=[_fields(others="fieldPaths", select=_SELECTOR, reject=[_SELECTOR], options=_FIELD_OPTIONS)],
        )
    ],
    configMapGenerator=[_GENERATOR],
    secretGenerator=[_GENERATOR | _fields("type")],
    generatorOptions=_OPTIONS,
)


def as_flux_writes(own: Located, overlay: Located | None) -> tuple[Located, list[Finding]]:
    """The kustomization, and a warning for each key that is dropped."""
    dropped: list[Located] = []
    node = replace(own, value=_decoded(own, _KUSTOMIZATION, dropped))
    if overlay:
        images = [_merged_image(image, items(node.value, "images")) for image in items(overlay.value, "images")]
        node = with_overlay(node, replace(overlay, value=overlay.value | {"images": images}))
    return node, list(map(_dropped, dropped))


def _decoded(node: Located, kind: Any, dropped: list[Located]) -> Any:
    """A value of the wrong shape stays, for kustomize to refuse."""
    value = node.value
    if kind is str and type(value) in (int, float, bool):
        return f"{value:g}" if type(value) is float else json.dumps(value)
    if type(kind) is list and type(value) is list:
        return [_decoded(item, kind[0], dropped) for item in node.items()]
    if type(kind) is dict and type(value) is dict:
        known = [key for key in value if "*" in kind or key.lower() in kind]
        dropped += [node.at(key) for key in value if key not in known]
        return {key: _decoded(node.at(key), kind.get(key.lower(), kind.get("*")), dropped) for key in known}
    return value


def _merged_image(image: dict[str, str], own: list[Any]) -> dict[str, Any]:
    """A tag and a digest are replaced together."""
    earlier = mapping(next((other for other in own if dig(other, "name") == image["name"]), None))
    replaced = ("newTag", "digest") if image.keys() & {"newTag", "digest"} else ()
    return {key: value for key, value in earlier.items() if key not in replaced} | image


def _dropped(node: Located) -> Finding:
    return Finding(
        rule="render.failed",
        severity="warning",
        message=f"kustomize has no field `{node.path[-1]}`. Flux drops it, but `kustomize build` fails.",
        help="Correct or remove it: it has no effect.",
    ).at(node.locate())
