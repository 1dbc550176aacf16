"""An object's way through etcd: written under the old CRD, read back under the new one."""

from typing import Any

from crdgate.admission.custom import read_custom
from crdgate.admission.outcome import Dropped
from crdgate.schemas.crd import Crd, CrdVersion


def as_stored(manifest: dict[str, Any], crd: Crd, version: CrdVersion) -> dict[str, Any]:
    """Pruned and defaulted as the version that it was sent in, then as the storage version."""
    stored = read_custom(manifest, crd, version).stored
    if version.has_status:
        stored.pop("status", None)
    storage = _storage(crd)
    if storage is not None and storage is not version and not crd.converts_by_webhook:
        stored = read_custom(read_custom(stored, crd, storage).stored, crd, version).stored
        if version.has_status:
            stored.pop("status", None)
    return stored


def read_back(stored: dict[str, Any], old: Crd, new: Crd, version: CrdVersion) -> tuple[dict[str, Any], list[Dropped]]:
    """etcd still holds the old storage version, so the new CRD's schema for that version prunes first."""
    dropped: list[Dropped] = []
    storage = _storage(old)
    held_as = new.versions.get(storage.name) if storage else None
    if held_as is not None and held_as is not version and not needs_webhook(old, new, version.name):
        first = read_custom(stored, new, held_as)
        stored, dropped = first.stored, first.dropped
    outcome = read_custom(stored, new, version)
    return outcome.stored, dropped + outcome.dropped


def needs_webhook(old: Crd, new: Crd, version: str) -> bool:
    """Whether a conversion webhook stands between etcd and this version, before or after the upgrade."""
    storage = _storage(old)
    return storage is not None and storage.name != version and (old.converts_by_webhook or new.converts_by_webhook)


def _storage(crd: Crd) -> CrdVersion | None:
    return next((version for version in crd.versions.values() if version.storage), None)
