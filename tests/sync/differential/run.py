"""Stores each first manifest, tries its successors in dry runs, and compares the verdicts with crdgate's."""

import random
import re
from collections import Counter

from crdgate.admission.api_server import ApiServer
from crdgate.core.kube_version import KubeVersion
from crdgate.render.helm.output import with_namespace
from crdgate.schemas.catalog import Catalog, Definition
from crdgate.source.objects import App, FileOrigin, Manifest
from crdgate.sync.apply import apply
from tests.admission.differential.batch import Batch
from tests.sync.differential.clients import ClientSide, ServerSide
from tests.sync.differential.pairs import BUILTIN_KINDS, SUCCESSORS, builtin_history, custom_history

CUSTOM_SHARE = 0.45
_ROUND = 200  # first manifests for each way of applying, and for one CRD
# What the cluster's other objects decide, which no manifest shows.
_CLUSTER_STATE = re.compile("already allocated|failed to allocate|is forbidden|Operation cannot be fulfilled")


def run_pairs(server, pairs, seed, kinds=None):
    """The counts, and the disagreements. The same seed gives the same pairs."""
    counts, disagreements, number = Counter(), [], 0
    minor = int(server.client.get("/version").json()["minor"])
    while counts["pairs"] < pairs:
        rng, batch = random.Random(f"{seed}/{number}"), Batch(server, seed, number * 4 + 1)
        server.install_crd(batch.lax)
        batch.choose_schema()
        batch.tighten()
        model = ApiServer(Catalog([[Definition(_manifest(batch.tight))]]), KubeVersion(minor))
        size = min(_ROUND, (pairs - counts["pairs"]) // SUCCESSORS // 2 + 2)
        for client in (ServerSide(server), ClientSide(server)):
            prefix = f"{type(client).__name__.lower()}-{number}"
            histories = [_history(rng, batch, f"{prefix}-{index}", kinds) for index in range(size)]
            for old, new, error in _trials(client, histories):
                if counts["pairs"] < pairs and not _CLUSTER_STATE.search(error):
                    disagreements += _compare(model, client, old, new, error, counts)
        number += 1
    return counts, disagreements


def _history(rng, batch, name, kinds):
    kind = rng.choice(kinds) if kinds else "Queue" if rng.random() < CUSTOM_SHARE else rng.choice(BUILTIN_KINDS)
    return custom_history(rng, batch, name) if kind == "Queue" else builtin_history(rng, kind, name)


def _trials(client, histories):
    errors = client.apply([old for old, _ in histories], dry_run=False)
    stored = [history for history, error in zip(histories, errors, strict=True) if not error]
    for old, _ in stored:
        if old["kind"] == "PersistentVolumeClaim":  # no controller runs here to bind it
            status = {"status": {"phase": "Bound", "capacity": old["spec"]["resources"]["requests"]}}
            headers = {"Content-Type": "application/merge-patch+json"}
            client.server.client.patch(f"{client.address(old)}/status", json=status, headers=headers)
    for turn in range(SUCCESSORS):
        pairs = [(old, news[turn]) for old, news in stored if news[turn] != old]
        errors = client.apply([new for _, new in pairs], dry_run=True)
        yield from ((*pair, error) for pair, error in zip(pairs, errors, strict=True))
    for old, _ in stored:
        if old["kind"] in ("Service", "PriorityClass"):  # these hold addresses, ports or the global default
            client.server.client.delete(client.address(old))


def _compare(model, client, old, new, error, counts):
    spec = {"syncPolicy": {"syncOptions": list(client.options)}}
    app = App("app", manifest=_manifest({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "spec": spec}))
    before, after = (_manifest(with_namespace(obj, "default")).deployed_by(app) for obj in (old, new))
    admission = apply(model, after, before, model.store(before))
    counts.update(["pairs", type(client).__name__, "refused" if error else "accepted"])
    counts.update({problem.rule for problem in admission.problems})
    if admission.refused == bool(error):
        return []
    fault = "missed" if error else "false alarm"
    counts[fault] += 1
    said = error or [problem.message for problem in admission.problems]
    case = {"fault": fault, "client": type(client).__name__, "said": said, "old": old, "new": new}
    spec_schema = admission.schema and not model.builtins.has_group(after.group) and admission.schema.child("spec")
    return [
        case | {"schemas": {name: spec_schema.properties.declared[name] for name in old["spec"]}}
        if spec_schema
        else case
    ]


def _manifest(value):
    return Manifest(value, FileOrigin("object.yaml"))
