"""Stores each object under the old CRD, reads it under the new one, and judges both it and its manifest."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator
from typing import Any

from crdgate.admission.api_server import Cluster
from crdgate.admission.custom import admit_custom
from crdgate.admission.default import apply_defaults
from crdgate.admission.outcome import UNRESOLVED, Outcome, Refusal
from crdgate.admission.problems import sentence
from crdgate.admission.prune import copy_json
from crdgate.admission.ratchet import same_json
from crdgate.admission.words import listing
from crdgate.core.findings import FieldPath, Problem
from crdgate.schemas.catalog import Definition, GroupKind
from crdgate.schemas.crd import Crd
from crdgate.schemas.legacy import as_served
from crdgate.schemas.model import Schema
from crdgate.source.objects import ABSENT, Manifest, value_at
from crdgate.upgrade.defaults import changed_defaults
from crdgate.upgrade.losses import Losses, Stated, declares
from crdgate.upgrade.storage import as_stored, needs_webhook, read_back


class Replay:
    def __init__(self, old: Cluster, new: Cluster, removed: Collection[GroupKind], stated: Stated) -> None:
        """`removed` are the kinds whose CRDs leave the cluster. Any other without one is only out of sight."""
        self.old, self.new, self._removed, self._stated = old, new, removed, stated
        self._changes: dict[GroupKind, tuple[Crd, Crd | None] | None] = {}

    def change(self, group: str, kind: str) -> tuple[Crd, Crd | None] | None:
        """The CRD before and after, if the upgrade changes it. After is None for a CRD that is removed."""
        if (group, kind) not in self._changes:
            self._changes[group, kind] = self._find_change(group, kind)
        return self._changes[group, kind]

    def removes(self, group: str, kind: str) -> bool:
        return (group, kind) in self._removed and self.change(group, kind) is not None

    def changed_crds(self) -> list[tuple[Definition, Crd, Crd]]:
        """Each new definition that differs from its old one, with the CRD before and after."""
        changes = ((kind, self.change(*kind) or (None, None)) for kind in self.new.catalog.kinds())
        return [(self.new.catalog.definitions(*kind)[0], old, new) for kind, (old, new) in changes if old and new]

    def _find_change(self, group: str, kind: str) -> tuple[Crd, Crd | None] | None:
        before = self.old.catalog.definitions(group, kind)
        after = self.new.catalog.definitions(group, kind)
        if len(before) != 1 or not before[0].exact:
            return None
        if not after or not after[0].exact:
            return (before[0].crd, None) if (group, kind) in self._removed and before[0].crd else None
        if len(after) != 1 or before[0].same_as(after[0]) or not before[0].crd or not after[0].crd:
            return None
        return as_served(before[0].crd, self.old.release), as_served(after[0].crd, self.new.release)

    def problems(self, manifest: Manifest, earlier: Manifest) -> list[Problem]:
        """What the upgrade does to a manifest, and to the object that was stored from its `earlier` version."""
        old, new = self.change(manifest.group, manifest.kind) or (None, None)
        if old and new is None:
            return [_kind_removed(old)]
        if old is None or new is None or manifest.version not in old.served:
            return []
        if manifest.version not in new.served:
            return [_version_unserved(manifest, new)]
        return list(self._replay(manifest, earlier if earlier.version == manifest.version else manifest, old, new))

    def _replay(self, manifest: Manifest, earlier: Manifest, old: Crd, new: Crd) -> Iterator[Problem]:
        before, after, release = old.versions[manifest.version], new.versions[manifest.version], self.new.release
        was = admit_custom(manifest.value, old, before, self.old.release)
        now = admit_custom(manifest.value, new, after, release)
        stored = as_stored(earlier.value, old, before)
        reread, dropped = read_back(stored, old, new, after)

        losses = Losses(manifest, earlier, before.schema, after.schema, now.stored, self._stated)
        paths = dict.fromkeys(field.path for field in (*now.dropped, *dropped))
        told = [
            path for path in paths if all(value_at(each, path) is not ABSENT for each in (manifest.value, was.stored))
        ]
        yield from map(losses.of_manifest, told)
        held = [field for field in dropped if value_at(stored, field.path) is not ABSENT]
        yield from losses.of_storage(held, told)

        refusals = [
            each for each in _beyond(now, was) if not _is_newly_set(each.path, manifest, earlier, before.schema)
        ]
        if refusals:
            ratchets = not admit_custom(manifest.value, new, after, release, reread).refused
            yield from (_now_invalid(refusal, manifest.kind, ratchets) for refusal in refusals)
        applied = reread if same_json(manifest.value, earlier.value) else _with_old_defaults(manifest, old)
        stale = [] if was.refused and earlier is manifest else _beyond(admit_custom(applied, new, after, release), now)
        yield from (_stored_invalid(refusal, manifest.kind) for refusal in stale)

        named = {refusal.path for refusal in stale}
        yield from (
            each for each in changed_defaults(manifest.value, before.schema, after.schema) if each.path not in named
        )
        if needs_webhook(old, new, manifest.version):
            yield _webhook_unknown(manifest)


def _beyond(outcome: Outcome, known: Outcome) -> list[Refusal]:
    """The refusals of one outcome that the other lacks."""
    had = set(map(_identity, known.refusals))
    return [each for each in outcome.refusals if each.rule != UNRESOLVED and _identity(each) not in had]


def _is_newly_set(path: FieldPath, manifest: Manifest, earlier: Manifest, old: Schema) -> bool:
    """A fault in a field that only the new CRD has, and that this commit first sets, is the edit's own."""
    field = next((path[:depth] for depth in range(1, len(path) + 1) if not declares(old, path[:depth])), None)
    return field is not None and value_at(earlier.value, field) is ABSENT is not value_at(manifest.value, field)


def _identity(refusal: Refusal) -> tuple[FieldPath, str, str]:
    return refusal.path, refusal.rule, refusal.help if refusal.rule == "admission.cel" else ""


def _with_old_defaults(manifest: Manifest, old: Crd) -> dict[str, Any]:
    """The stored object once a changed manifest is applied over it: the old defaults stay where it sets nothing."""
    applied: dict[str, Any] = copy_json(manifest.value)
    apply_defaults(applied, old.versions[manifest.version].schema)
    return applied


def _from_refusal(rule: str, refusal: Refusal, message: str, advice: str) -> Problem:
    return dataclasses.replace(Problem(rule, refusal.path, message, advice), field=refusal.field)


def _now_invalid(refusal: Refusal, kind: str, ratchets: bool) -> Problem:
    if ratchets:
        effect = f"Ratcheting hides this until the field is edited or the {kind} is created again; then it is refused."
    else:
        effect = f"The API server will refuse the next change to this {kind}."
    message = sentence(f"Under the new CRD, {refusal.cause}", effect)
    return _from_refusal("upgrade.now-invalid", refusal, message, refusal.help)


def _stored_invalid(refusal: Refusal, kind: str) -> Problem:
    cause = f"The stored {kind} holds the old CRD's defaults, and under the new CRD {refusal.cause}"
    message = sentence(
        cause, "The manifest is fine, but the operator may fail to read the object, and a restore is refused."
    )
    advice = "Set the field in the manifest, in its new form, so that applying it replaces the old default."
    return _from_refusal("upgrade.stored-invalid", refusal, message, advice)


def _kind_removed(old: Crd) -> Problem:
    message = f"The CRD of {old.kind} is removed. Deleting a CRD deletes every object of its kind, this one too."
    advice = "Keep the CRD. If something else installs it now, name that source in .crdgate.yaml."
    return Problem("upgrade.kind-removed", ("kind",), message, advice)


def _version_unserved(manifest: Manifest, new: Crd) -> Problem:
    message = f"The new CRD no longer serves {manifest.api_version}, so this {new.kind} can no longer be applied."
    served = listing(f"{new.group}/{name}" for name in new.served)
    advice = f"Move it to {served} before the upgrade." if served else "The new CRD serves no version at all."
    return Problem("upgrade.version-unserved", ("apiVersion",), message, advice)


def _webhook_unknown(manifest: Manifest) -> Problem:
    message = (
        f"A conversion webhook stands between {manifest.api_version} {manifest.kind} and its storage version. "
        "What it does to stored objects is unknown; they were replayed as if it lost nothing."
    )
    return Problem(UNRESOLVED, ("apiVersion",), message, "See the operator's release notes.", "warning", once=True)
