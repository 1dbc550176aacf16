"""Admission of a built-in kind: its version, then decoding, metadata, required fields and the kind's own rules."""

from typing import Any

from crdgate.admission import names
from crdgate.admission.builtin.constraints import check_constraints
from crdgate.admission.builtin.naming import check_name
from crdgate.admission.builtin.versions import is_served, version_problems
from crdgate.admission.decode import Decoder
from crdgate.admission.metadata import OBJECT_META, check_identity, check_metadata, decode_metadata
from crdgate.admission.outcome import Outcome, Refusal
from crdgate.admission.problems import describe
from crdgate.core.findings import Problem
from crdgate.core.kube_version import Release
from crdgate.schemas.builtin import BuiltinKind, Builtins
from crdgate.schemas.model import Schema
from crdgate.source.objects import Manifest

_METADATA_ALONE = Schema({"type": "object", "properties": {"metadata": OBJECT_META.raw}})


def admit_builtin(
    manifest: Manifest, old: dict[str, Any] | None, builtins: Builtins, release: Release
) -> tuple[list[Problem], Outcome | None, BuiltinKind | None] | None:
    """None if the group is not built in. `old` is the stored or earlier manifest, undecoded.

    The problems are those of the version or kind. With no outcome the body was not checked, since its version is not
    served or is too old to be bundled. In that last case the problems include those of the metadata.
    """
    if not builtins.has_group(manifest.group) and "/" not in manifest.group:
        return None
    problems = version_problems(manifest, builtins, release)
    if kind := builtins.find(manifest.group, manifest.version, manifest.kind):
        return problems, _admit(manifest, old, kind, release), kind
    if is_served(manifest, release):
        problems += describe(_admit_metadata(manifest), manifest.kind, _METADATA_ALONE)
    return problems, None, None


def _admit(manifest: Manifest, old: dict[str, Any] | None, kind: BuiltinKind, release: Release) -> Outcome:
    # Imported here, so that a run with custom resources alone does not load every kind's rules.
    from crdgate.admission.builtin.rules import check_kind

    outcome = _read(manifest.value, kind)
    obj, decoded = outcome.stored, not outcome.refusals
    _add(outcome, [*check_name(manifest, obj, kind), *check_metadata(obj["metadata"])])
    if decoded:
        own = list(
            check_kind(manifest.group, manifest.version, manifest.kind, obj, _stored(old, manifest, kind), release)
        )
        _add(outcome, own)
        _add(outcome, check_constraints(obj, kind.schema))
    return outcome


def _admit_metadata(manifest: Manifest) -> Outcome:
    outcome = Outcome({"metadata": manifest.value.get("metadata")})
    decode_metadata(outcome.stored, (), outcome)
    metadata = outcome.stored["metadata"]
    _add(outcome, [*check_identity(metadata, names.path_segment, namespaced=False), *check_metadata(metadata)])
    return outcome


def _read(value: dict[str, Any], kind: BuiltinKind) -> Outcome:
    outcome = Outcome({})
    decoder = Decoder("admission.schema", outcome.dropped, outcome.refusals)
    outcome.stored = obj = decoder.decode({**value, "metadata": None}, kind.schema, ())
    obj["metadata"] = value.get("metadata")
    decode_metadata(obj, (), outcome)
    obj.pop("status", None)  # it must decode, but a write does not set it
    return outcome


def _stored(old: dict[str, Any] | None, manifest: Manifest, kind: BuiltinKind) -> dict[str, Any] | None:
    """The old object, unless it could not have been stored, or is in a version whose fields may mean other things."""
    if old is None or old.get("apiVersion") != manifest.api_version:
        return None
    outcome = _read(old, kind)
    return None if outcome.refusals else outcome.stored


def _add(outcome: Outcome, refusals: list[Refusal]) -> None:
    """One cause gives one refusal: a field that an earlier step refused is not named again."""
    if not refusals:
        return
    named = {refusal.path for refusal in outcome.refusals if not refusal.ratcheted}
    if ("metadata",) in named:
        refusals = [refusal for refusal in refusals if refusal.path[:1] != ("metadata",)]
    outcome.refusals += [refusal for refusal in refusals if refusal.path not in named]
