"""All that there is to say of a CRD that is applied: what the server refuses, and what it takes to no good."""

import dataclasses
from typing import Any

from crdgate.admission.crds import check_crd
from crdgate.admission.crds.faults import RULE
from crdgate.admission.crds.ignored import check_ignored
from crdgate.admission.crds.unconverted import check_unconverted
from crdgate.admission.custom import unusable
from crdgate.admission.outcome import Outcome
from crdgate.core.findings import Problem
from crdgate.core.kube_version import Release
from crdgate.schemas.catalog import Definition
from crdgate.schemas.crd import UnusableCrd
from crdgate.schemas.legacy import ignored_parts
from crdgate.source.objects import Manifest


def review_crd(manifest: Manifest, old: dict[str, Any] | None, outcome: Outcome, release: Release) -> list[Problem]:
    """Adds the CRD's refusals to `outcome`, which holds the decoder's. Gives the problems that are not refusals."""
    crd = Definition(manifest).loaded
    if isinstance(crd, UnusableCrd):
        refusals = unusable(crd)
    else:
        refusals = check_crd(crd, release, (old and Definition(Manifest(old, manifest.origin)).crd) or None)
    named = {refusal.path for refusal in refusals}
    for refusal in outcome.refusals:
        if refusal.path not in named:
            rule = refusal.rule if refusal.path[:1] == ("metadata",) else RULE
            refusals.append(dataclasses.replace(refusal, rule=rule))
    outcome.refusals = refusals
    if isinstance(crd, UnusableCrd) or outcome.refused:
        return []
    if problems := list(check_ignored(crd, release)):
        explained = {part.path for part in ignored_parts(crd, release)}
        outcome.dropped = [each for each in outcome.dropped if each.path not in explained]
    return [*problems, *check_unconverted(crd, release)]
