"""Random pairs of charts, through real helm and through crdgate: what is refused, and what is gone.

A long run: python -m tests.sync.helm_differential PAIRS [FIRST_SEED]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.apiserver import CRDS, start_apiserver
from tests.support.engine import crd, report_on
from tests.support.programs import require
from tests.sync.repositories import claim, docs, flux, obj, release, stateful_set, workload

POLICY, HOOK = "helm.sh/resource-policy", "helm.sh/hook"
NAMES = ("one", "two", "three")
# For each kind, its variants. Most differ from the first in a field that may change, and some in one that may not.
VARIANTS = {
    "claim": [claim(), claim(), claim(storageClassName="fast"), claim(accessModes=["ReadWriteMany"])],
    "settings": [
        obj("v1", "ConfigMap", "", data={"mode": mode}, **fixed) for mode in "ab" for fixed in ({}, {"immutable": True})
    ],
    "secret": [obj("v1", "Secret", "", type=kind, data={"key": "YQ=="}) for kind in ("Opaque", "example.com/key")],
    "deployment": [workload("Deployment", "", replicas=count) for count in (1, 2, 3, -1)],
    "database": [
        stateful_set(),
        stateful_set(replicas=1),
        stateful_set(whenDeleted="Delete"),
        stateful_set("", "logs"),
    ],
    "crd": [crd()],
}


def random_pair(rng, reinstalls):
    """Two charts, each as {(kind, name): (variant, annotations, folder)}."""

    def entry(kind, variant=0):
        annotations = rng.choice([{}] * 5 + [{POLICY: "keep"}] * 2 + [{POLICY: "Keep"}, {POLICY: "delete"}])
        if kind == "settings" and not reinstalls and rng.random() < 0.25:  # an install would run the hook again
            annotations = {HOOK: "pre-install"}
        return variant, annotations, rng.choice(["templates", "crds"]) if kind == "crd" else "templates"

    slots = [(kind, name) for kind in VARIANTS for name in (NAMES[:1] if kind == "crd" else NAMES)]
    old = {slot: entry(slot[0], rng.randrange(2) % len(VARIANTS[slot[0]])) for slot in rng.sample(slots, 6)}
    new = {}
    for (kind, name), was in old.items():
        match rng.choice(["stay", "stay", "leave", "rename", "annotate", "annotate", "edit"]):
            case "stay":
                new[kind, name] = was
            case "rename":
                new[kind, f"{name}s"] = was
            case "annotate":
                new[kind, name] = entry(kind, was[0])
            case "edit":
                new[kind, name] = rng.randrange(len(VARIANTS[kind])), *was[1:]
    return old, new


def objects_of(chart, namespace):
    """By file."""
    objects = {}
    for (kind, name), (variant, annotations, folder) in chart.items():
        made = json.loads(json.dumps(VARIANTS[kind][variant]))
        made["metadata"] = {"name": name, "namespace": namespace}
        if kind == "crd":
            made["spec"]["group"] = f"{name}.{namespace}.example.com"
            made["metadata"] = {"name": f"queues.{made['spec']['group']}"}
        made["metadata"] |= {"annotations": annotations} if annotations else {}
        objects[f"{folder}/{kind}-{name}.yaml"] = made
    return objects


def chart_files(objects):
    metadata = {"Chart.yaml": "apiVersion: v2\nname: store\nversion: 1.0.0\n"}
    always = {"templates/always.yaml": "{apiVersion: v1, kind: ServiceAccount, metadata: {name: store}}\n"}
    return metadata | always | {path: docs(made) for path, made in objects.items()}


def predicted(old, new, names):
    """Whether crdgate refuses it, and the objects that it says are deleted."""
    base, files = (
        flux(release(releaseName=name)) | {f"chart/{path}": text for path, text in chart_files(objects).items()}
        for objects, name in zip((old, new), names, strict=True)
    )
    report = report_on(files, base)
    refusals = [found for found in report.result.findings if found.fails and not found.rule.startswith("sync.")]
    fates = report.evaluations[0].diff.deletions.fates.values()
    gone = {(fate.old.kind, fate.old.name) for fate in fates if fate.deletion and fate.old.kind != "ServiceAccount"}
    return bool(refusals), gone


def observed(server, old, new, names, namespace):
    """The same from helm, run as helm-controller does."""
    with tempfile.TemporaryDirectory() as folder:
        env = {"PATH": os.environ["PATH"], "HOME": folder, "KUBECONFIG": str(server.kubeconfig)}

        def helm(*words, chart=None):
            path = Path(tempfile.mkdtemp(dir=folder))
            for name, text in chart_files(chart).items() if chart is not None else ():
                (path / name).parent.mkdir(exist_ok=True)
                (path / name).write_text(text)
            more = [str(path), "--take-ownership", "--force-conflicts"] if chart is not None else []
            command = [require("helm"), *words, *more, "--namespace", namespace, "--timeout", "60s"]
            return subprocess.run(command, env=env, capture_output=True, text=True)

        def uids():
            read = {key: server.client.get(path).json().get("metadata", {}) for key, path in paths.items()}
            return {key: None if "deletionTimestamp" in own else own.get("uid") for key, own in read.items()}

        paths = {
            (made["kind"], made["metadata"]["name"]): f"{server.collection(made)}/{made['metadata']['name']}"
            for made in old.values()
        }
        try:
            done = helm("install", names[0], chart=old)
            assert done.returncode == 0, done.stderr
            before = uids()
            assert all(before.values())
            done = helm("upgrade", names[0], chart=new) if names[0] == names[1] else helm("uninstall", names[0])
            return done.returncode != 0, {key for key, uid in uids().items() if uid != before[key]}, done.stderr
        finally:
            for made in (*old.values(), *new.values()):
                if made["kind"] == "CustomResourceDefinition":
                    server.client.delete(f"{CRDS}/{made['metadata']['name']}")


def compare(server, seeds):
    """The counts of what the pairs showed, and the disagreements."""
    counts, disagreements = Counter(), []
    for seed in seeds:
        rng, namespace = random.Random(seed), f"pair-{seed}"
        reinstalls = rng.random() < 0.2
        names = ("store", "shop" if reinstalls else "store")
        old, new = random_pair(rng, reinstalls)
        old, new = objects_of(old, namespace), objects_of(old if reinstalls else new, namespace)
        refused, gone, error = observed(server, old, new, names, namespace)
        expected = predicted(old, new, names)
        counts.update(pairs=1, refused=refused, uninstalled=reinstalls, deleted=len(gone))
        if expected[0] != refused or (not refused and expected[1] != gone):  # a refused upgrade stops before it deletes
            disagreements.append(f"seed {seed}: helm {refused, sorted(gone)} {error.strip()}; crdgate {expected}")
    return counts, disagreements


if __name__ == "__main__":
    pairs, first = (*map(int, sys.argv[1:]), 0)[:2]
    with tempfile.TemporaryDirectory() as scratch, start_apiserver(scratch) as apiserver:
        totals, found = compare(apiserver, range(first, first + pairs))
    print(*found, f"{dict(totals)}: {len(found)} disagree", sep="\n")
    sys.exit(bool(found))
