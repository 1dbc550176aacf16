"""Runs the cases, and counts what they exercised."""

from collections import Counter
from dataclasses import dataclass, field

from crdgate.admission.custom import admit_custom
from crdgate.core.kube_version import KubeVersion
from tests.admission.differential.batch import Batch
from tests.admission.differential.compare import disagreement
from tests.support.apiserver import refused

CASES_IN_A_BATCH = 400
UPDATES_OF_AN_OBJECT = 3


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    disagreements: list = field(default_factory=list)


def run_cases(server, cases, seed):
    """The same seed gives the same cases. Half are updates."""
    kube_version = KubeVersion.parse(server.client.get("/version").json()["gitVersion"])
    sizes = [min(CASES_IN_A_BATCH, cases - start) for start in range(0, cases, CASES_IN_A_BATCH)]
    batches = [Batch(server, seed, number) for number in range(len(sizes))]
    # All are installed first, since the server delays each creation in a CRD's first five seconds.
    server.install_crd(*(batch.lax for batch in batches))
    tally = Tally()
    for batch, size in zip(batches, sizes, strict=True):
        batch.choose_schema()
        for manifest, old in _cases(batch, size):
            _run_case(batch, manifest, old, kube_version, tally)
    return tally


def _cases(batch, size):
    names = (f"stored-{number}" for number in range(size // 2 // UPDATES_OF_AN_OBJECT))
    stored = [batch.store(batch.random_object(name, batch.rng.choice((0, 1, 1, 2)))) for name in names]
    batch.tighten()
    updates = [(batch.random_update(old), old) for old in stored for _ in range(UPDATES_OF_AN_OBJECT)]
    return updates + [(batch.random_creation(f"new-{number}"), None) for number in range(size - len(updates))]


def _run_case(batch, manifest, old, kube_version, tally):
    reply = batch.send(manifest, old)
    tally.counts["refused" if refused(reply) else "accepted"] += 1
    try:
        outcome = admit_custom(manifest, batch.crd, batch.crd.versions["v1"], kube_version, old=old)
    except Exception as error:
        difference = f"crash: {error!r}"
    else:
        difference = disagreement(reply, outcome)
        tally.counts.update(_traits(reply, outcome))
    tally.counts.update(["cases", "updates" if old else "creations"])
    if difference:
        case = {"difference": difference, "kind": batch.kind, "schemas": batch.schemas_used_by(manifest, old)}
        case |= {"manifest": manifest, "old": old, "server": reply.json().get("message")}
        tally.disagreements.append(case)


def _traits(reply, outcome):
    if outcome.dropped:
        yield "pruned"
    if reply.is_success and any(refusal.ratcheted for refusal in outcome.refusals):
        yield "accepted by ratcheting"
    if not reply.is_success and any(
        refusal.rule == "admission.cel" and not refusal.ratcheted for refusal in outcome.refusals
    ):
        yield "refused by CEL"
