"""Argo CD Applications and ApplicationSets, followed to what they deploy."""

from crdgate.render.argo.application import follow_application
from crdgate.render.argo.application_set import follow_set
from crdgate.render.argo.fields import Malformed
from crdgate.render.model import Context, Lookup, Rendered
from crdgate.source.objects import Manifest

__all__ = ["follow"]


def follow(manifest: Manifest, context: Context, lookup: Lookup) -> list[Rendered]:
    """One step only: Applications among the results are for the caller to follow."""
    try:
        if manifest.kind == "ApplicationSet":
            return follow_set(manifest, context, lookup)
        return follow_application(manifest, context, lookup)
    except Malformed:
        return []
