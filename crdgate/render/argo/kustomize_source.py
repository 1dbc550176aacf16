"""A source that is a kustomization, with the Application's options laid over it."""

import re
from typing import Any

from crdgate.render.argo.fields import Within
from crdgate.render.argo.source import Source
from crdgate.render.model import Rendered
from crdgate.source.inputs import Input
from crdgate.source.trees.base import join

_IMAGE = re.compile(r"(.*?)(?::([^:/@]*))?(?:@(.*))?", re.DOTALL)


def render_kustomization(source: Source, files: Input, folder: str) -> Rendered:
    from crdgate.render.kustomize import build

    return build(
        files,
        folder,
        source.context,
        entry=source.entry,
        overlay=_overlay(source, files, folder) or None,
        overlay_origin=Within(source.fields.origin, (*source.fields.path, "kustomize")).locate,
        load_restrictions=_restricts_loading(source),
    )


def _overlay(source: Source, files: Input, folder: str) -> dict[str, Any]:
    options = source.fields.child("kustomize")
    overlay: dict[str, Any] = {key: options.text(key) for key in ("namePrefix", "nameSuffix", "namespace")}
    overlay["images"] = [_image(source.expand(each)) for each in options.texts("images")]
    overlay["replicas"] = [
        {"name": each.text("name"), "count": _number(each.value.get("count"))} for each in options.children("replicas")
    ]
    if labels := {key: source.expand(value) for key, value in options.labels("commonLabels").items()}:
        reach = {
            "includeSelectors": not options.flag("labelWithoutSelector"),
            "includeTemplates": options.flag("labelIncludeTemplates"),
        }
        overlay["labels"] = [{"pairs": labels, **reach}]
    expand = source.expand if options.flag("commonAnnotationsEnvsubst") else str
    overlay["commonAnnotations"] = {key: expand(value) for key, value in options.labels("commonAnnotations").items()}
    overlay["patches"] = [each.value for each in options.children("patches")]
    overlay["components"] = [
        each
        for each in options.texts("components")
        if not options.flag("ignoreMissingComponents") or files.tree.kind(join(folder, each))
    ]
    return {key: value for key, value in overlay.items() if value}


def _image(text: str) -> dict[str, str]:
    """Reads `[name=]image[:tag][@digest]`."""
    name, _, image = text.rpartition("=")
    match = _IMAGE.fullmatch(image)
    assert match
    parts = {"name": name or match[1], "newName": name and match[1], "newTag": match[2], "digest": match[3]}
    return {key: value for key, value in parts.items() if value and value != "*"}


def _number(value: Any) -> Any:
    return int(value) if type(value) is str and re.fullmatch("[0-9]{1,9}", value) else value


def _restricts_loading(source: Source) -> bool:
    """Only where the repository holds Argo CD's settings can it be known that they do not lift the restriction."""
    settings = source.lookup.find("", "ConfigMap", None, "argocd-cm")
    return settings is not None and "LoadRestrictionsNone" not in str(settings.value.get("data"))
