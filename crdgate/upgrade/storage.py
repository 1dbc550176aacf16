"""An object's way through etcd: written under the old CRD, read back under the new one.

The server prunes and defaults when it decodes an object, from a request or from etcd. When it converts one to another
version, it only prunes.
"""

from typing import Any

from crdgate.admission.custom import read_custom
from crdgate.admission.outcome import Dropped
from crdgate.admission.prune import prune
from crdgate.schemas.crd import Crd, CrdVersion


def as_stored(manifest: dict[str, Any], crd: Crd, version: CrdVersion) -> dict[str, Any]:
    """What etcd holds: decoded as the version that it was sent in, then converted to the storage version."""
    stored = read_custom(manifest, crd, version).stored
    if version.has_status:
        stored.pop("status", None)
    storage = _storage(crd)
    if storage is None or storage is version or crd.converts_by_webhook:
        return stored
    return _convert(stored, crd, storage, [])


def read_back(stored: dict[str, Any], old: Crd, new: Crd, version: CrdVersion) -> tuple[dict[str, Any], list[Dropped]]:
    """etcd still holds the old storage version, so the new CRD's schema for that version decodes the object."""
    storage = _storage(old)
    held_as = new.versions.get(storage.name) if storage else None
    if held_as is None or held_as is version or needs_webhook(old, new, version.name):
        outcome = read_custom(stored, new, version)
        return outcome.stored, outcome.dropped
    outcome = read_custom(stored, new, held_as)
    return _convert(outcome.stored, new, version, outcome.dropped), outcome.dropped


def needs_webhook(old: Crd, new: Crd, version: str) -> bool:
    """Whether a conversion webhook stands between etcd and this version, before or after the upgrade."""
    storage = _storage(old)
    return storage is not None and storage.name != version and (old.converts_by_webhook or new.converts_by_webhook)


def _convert(resource: dict[str, Any], crd: Crd, version: CrdVersion, dropped: list[Dropped]) -> dict[str, Any]:
    return prune(resource, version.schema, dropped) if crd.prunes else resource


def _storage(crd: Crd) -> CrdVersion | None:
    return next((version for version in crd.versions.values() if version.storage), None)
