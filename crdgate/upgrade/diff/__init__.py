"""The changes between two releases of a CRD that can break an object, whether or not any is known."""

from collections.abc import Iterator

from crdgate.admission.words import listing
from crdgate.core.findings import FieldPath
from crdgate.schemas.crd import Crd
from crdgate.schemas.shape import subschemas
from crdgate.upgrade.diff.change import ANY, Change
from crdgate.upgrade.diff.fields import Break, SchemaDiff

__all__ = ["ANY", "Change", "breaking_changes"]

_REFUSED = "The API server would refuse the new CRD."
_RECREATE = "Keep it as it is. The only other way is to delete the CRD, which deletes all its objects."


def breaking_changes(old: Crd, new: Crd) -> list[Change]:
    """Those of the CRD as a whole come first."""
    return [*_identity(old, new), *_versions(old, new), *_pruning(old, new), *_schemas(old, new)]


def _identity(old: Crd, new: Crd) -> Iterator[Change]:
    if old.namespaced != new.namespaced:
        before, after = ("Namespaced", "Cluster") if old.namespaced else ("Cluster", "Namespaced")
        message = f"The scope of {old.kind} changes from {before} to {after}. {_REFUSED}"
        yield Change(None, (), _nearest(new, "scope"), message, _RECREATE, refused=True)
    if old.kind != new.kind:
        message = f"The kind {old.kind} is renamed to {new.kind}. {_REFUSED}"
        yield Change(None, (), ("spec", "names", "kind"), message, _RECREATE, refused=True)


def _versions(old: Crd, new: Crd) -> Iterator[Change]:
    stored = _stored_versions(old)
    move = f"Move manifests and clients to {listing(new.served)} first." if new.served else "Serve some version."
    for name in dict.fromkeys([*old.versions, *stored]):
        if name in stored and name not in new.versions:
            message = f"{old.kind} {name} is removed, but objects may be stored in it. {_REFUSED}"
            advice = (
                f"Go through a release that lists {name} and stores another version. Write each object again, "
                f"take {name} out of the CRD's status.storedVersions, then upgrade."
            )
            yield Change(name, (), _nearest(new, "versions"), message, advice, refused=True)
        elif name in old.served and name not in new.served:
            fate, at = "is removed", _nearest(new, "versions")
            if name in new.versions:
                index = next(i for i, each in enumerate(new.raw["spec"]["versions"]) if each["name"] == name)
                fate, at = "is no longer served", (*at, index)
                at += ("served",) if "served" in new.raw["spec"]["versions"][index] else ()
            message = f"{old.kind} {name} {fate}. The API server would refuse every request in that version."
            yield Change(name, (), at, message, move)


def _stored_versions(crd: Crd) -> list[str]:
    status = crd.raw.get("status")
    listed = status.get("storedVersions") if type(status) is dict else None
    names = [name for name in listed if type(name) is str] if type(listed) is list else []
    return [*(name for name, version in crd.versions.items() if version.storage), *names]


def _pruning(old: Crd, new: Crd) -> Iterator[Change]:
    nodes = (node for name in new.served for _, node in subschemas(new.versions[name].raw_schema, ()))
    closed = (node.get("type") == "object" and not node.get("x-kubernetes-preserve-unknown-fields") for node in nodes)
    if new.prunes and not old.prunes and any(closed):
        message = (
            f"Pruning is turned on for {new.kind}. The API server would silently drop every field that the "
            "schema does not declare, from stored objects too."
        )
        advice = "Check the stored objects first: run `crdgate upgrade` on the output of `kubectl get -o yaml`."
        yield Change(None, (), _nearest(new, "preserveUnknownFields"), message, advice)


def _schemas(old: Crd, new: Crd) -> Iterator[Change]:
    alike: dict[tuple[tuple[str, ...], str], list[tuple[str, Break]]] = {}
    diff = SchemaDiff(old_prunes=old.prunes, new_prunes=new.prunes)
    for name in new.served:
        after = new.versions[name]
        if name in old.served and after.schema_path is not None:
            for found in diff.of_resource(old.versions[name].schema, after.schema, after.schema_path):
                alike.setdefault((found.field, found.what), []).append((name, found))
    for group in alike.values():
        names, first = list(dict.fromkeys(name for name, _ in group)), group[0][1]
        message = f"In {new.kind} {listing(names, 'and')}, {first.what}"
        yield Change(names[0] if len(names) == 1 else None, first.field, first.at, message, first.help)


def _nearest(crd: Crd, field: str) -> FieldPath:
    return ("spec", field) if field in crd.raw["spec"] else ("spec",)
