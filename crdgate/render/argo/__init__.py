"""Renders Argo CD Applications and ApplicationSets."""

from crdgate.render.argo.application import follow_application
from crdgate.render.argo.application_set import follow_set
from crdgate.render.argo.fields import Malformed
from crdgate.render.model import Context, ObjectIndex, Rendered
from crdgate.source.objects import Manifest

__all__ = ["follow"]


def follow(manifest: Manifest, context: Context, lookup: ObjectIndex) -> list[Rendered]:
    """Renders one level only: the caller follows any Applications among the results."""
    try:
        if manifest.kind == "ApplicationSet":
            return follow_set(manifest, context, lookup)
        return follow_application(manifest, context, lookup)
    except Malformed:
        return []
