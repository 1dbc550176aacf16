"""Admission of a custom resource: the server's steps, in the server's order."""

from typing import Any

from crdgate.admission import names
from crdgate.admission.default import apply_defaults
from crdgate.admission.list_types import check_list_types
from crdgate.admission.metadata import check_embedded, check_identity, check_metadata, decode_metadata
from crdgate.admission.outcome import Outcome
from crdgate.admission.prune import copy_json, prune
from crdgate.admission.scale import check_scale
from crdgate.admission.validate import Validation
from crdgate.admission.walk import embedded_resources, parts_of
from crdgate.schemas.crd import Crd, CrdVersion
from crdgate.schemas.release import Release


def admit_custom(manifest: dict[str, Any], crd: Crd, version: CrdVersion, release: Release) -> Outcome:
    outcome = read_custom(manifest, crd, version)
    resource, refusals = outcome.stored, outcome.refusals
    undecoded = {refusal.path for refusal in refusals}
    if version.has_status:
        resource.pop("status", None)  # only the status subresource writes it

    metadata = resource.setdefault("metadata", {})
    identity = check_identity(metadata, names.dns_subdomain, crd.namespaced)
    refusals += [refusal for refusal in identity if undecoded.isdisjoint((refusal.path, ("metadata",)))]
    refusals += check_metadata(metadata)
    validation = Validation(release.minor)
    validation.check(resource, version.schema, (), None)
    refusals += validation.refusals
    if version.scale:
        named = {refusal.path for refusal in refusals if not refusal.ratcheted}
        refusals += [refusal for refusal in check_scale(resource, version.scale) if refusal.path not in named]
    for path, inner in embedded_resources(validation.parts):
        refusals += check_embedded(inner, path)
    refusals += check_list_types(validation.parts)
    return outcome


def read_custom(manifest: dict[str, Any], crd: Crd, version: CrdVersion) -> Outcome:
    """What the server does on decoding an object, from a request or from storage: prune, then default."""
    outcome = Outcome({})
    schema = version.schema
    outcome.stored = resource = prune(manifest, schema, outcome.dropped) if crd.prunes else copy_json(manifest)
    decode_metadata(resource, (), outcome)
    if version.embeds_resources:
        for path, inner in embedded_resources(parts_of(resource, schema)):
            decode_metadata(inner, path, outcome)
    apply_defaults(resource, schema)
    return outcome
