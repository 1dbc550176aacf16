"""Random edits of pods and workloads get the real server's verdict, when created and when applied server-side."""

import os
import random
import uuid

import pytest
import yaml

from crdgate.admission.builtin import admit_builtin
from crdgate.admission.builtin.defaults import set_defaults
from crdgate.admission.builtin.rules import check_kind
from crdgate.admission.builtin.rules.values import amount
from crdgate.admission.merge import Method
from crdgate.admission.prune import copy_json
from crdgate.core.kube_version import KubeVersion
from crdgate.schemas.builtin import builtins_for
from crdgate.source.objects import Manifest
from tests.support import data_file

OBJECTS = yaml.safe_load(data_file("test_workloads_objects.yaml").read_text())
SEED, COUNT = int(os.environ.get("WORKLOADS_SEED", "1")), int(os.environ.get("WORKLOADS_EDITS", "300"))
TEXTS = ["", "a", "a", "example.com", "A", "a b", "a_b", "/a", "..", "a/../b", "*", "0", "1", "10%", "1-0", "a" * 64]
NUMBERS = [0, 0, 1, 1, 2, -1, 80, 101, 512, 65536, 100001, 2**31 - 1]
QUANTITIES = [0, 1, "-1", "100m", "1500m", "3Mi", "1Gi", "1024Mi", "1k"]
# crdgate lets these pass, since a cluster may have their feature gates on, or the classes that they need.
UP_TO_THE_CLUSTER = {"fileKeyRef", "priority", "priorityClassName", "runtimeClassName"}
OF_THE_SERVER = {"status", "managedFields", "uid", "resourceVersion", "ownerReferences", "namespace", "finalizers"}
ADDED_AFTER_DEFAULTING = {
    "Pod": {"priority", "preemptionPolicy", "tolerations", "type", "localhostProfile"},
    "Job": {"batch.kubernetes.io/controller-uid"},
}


def example(rng):
    pod = copy_json(rng.choice(list(OBJECTS["pods"].values())))
    pod.setdefault("metadata", {})["labels"] = {"app": "web"}
    if rng.random() < 0.3:
        return {"apiVersion": "v1", "kind": "Pod", **pod}, ()
    obj = {"metadata": {}, **copy_json(rng.choice(OBJECTS["workloads"]))}
    if obj["apiVersion"] == "batch/v1":
        pod["spec"]["restartPolicy"] = "Never"
    for path, parent in list(places(obj)):
        if path[-1] == "template":
            parent["template"] = pod
            return obj, (*path, "spec") if rng.random() < 0.5 else ()
    return obj, ()


def places(value, path=()):
    for step in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        if path or step not in ("apiVersion", "kind"):
            yield (*path, step), value
            yield from places(value[step], (*path, step))


def invent(schema, rng, texts):
    if "enum" in schema.raw and rng.random() < 0.8:
        return rng.choice(schema.raw["enum"])
    if schema.raw.get("format") == "quantity":
        return rng.choice(QUANTITIES)
    if schema.type == "array":
        return [invent(schema.items, rng, texts) for _ in range(rng.choice((0, 1, 1, 1, 2)))]
    if schema.additional is not None:
        return {rng.choice(["cpu", "memory", *texts]): invent(schema.additional, rng, texts)}
    if schema.type == "object":
        names = [name for name in addable(schema) if name in schema.required or rng.random() < 0.3]
        return {name: invent(schema.child(name), rng, texts) for name in names}
    if schema.raw.get("format") == "date-time":
        return "2026-01-02T03:04:05Z"
    return rng.choice({"boolean": [True, False], "integer": NUMBERS, "string": texts}.get(schema.type, TEXTS + NUMBERS))


def addable(schema):
    left_out = UP_TO_THE_CLUSTER | OF_THE_SERVER
    return sorted(schema.properties.declared.keys() - left_out)


def edit(obj, rng, root, spared=()):
    """Makes one random edit outside `spared`, and says which."""
    found = [(path, parent) for path, parent in places(obj) if not spared or path[: len(spared)] != spared]
    path, parent = rng.choice([place for place in found if place[0][0] != "metadata" or obj["kind"] == "Pod"] or found)
    schema, value = root, parent[path[-1]]
    for step in path:
        schema = schema and schema.child(step)
    texts = TEXTS if rng.random() < 0.6 else [at[step[-1]] for step, at in found if isinstance(at[step[-1]], str)]
    if path in (("metadata",), ("metadata", "name")) or not schema:
        return "none"
    if rng.random() < 0.2:
        del parent[path[-1]]
        return f"{path} removed"
    if isinstance(value, dict) and addable(schema) and rng.random() < 0.9:
        name = rng.choice(addable(schema))
        path, parent, schema = (*path, name), value, schema.child(name)
    if isinstance(value, list) and value and rng.random() < 0.7:
        extra = rng.choice([copy_json(value[0]), invent(schema.items, rng, texts)])
        parent[path[-1]] = rng.choice([value[::-1], [*value, extra]])
    else:
        parent[path[-1]] = invent(schema, rng, texts)
    return f"{path} = {parent[path[-1]]!r:.400}"


def apply(server, path, obj, **params):
    headers = {"Content-Type": "application/apply-patch+yaml"}
    return server.client.patch(
        path, json=obj, headers=headers, params={"fieldManager": "test", "force": True, **params}
    )


def compare(server, updating, seed, count):
    """Yields each edit, the server's complaint and crdgate's."""
    rng, version = random.Random(seed), KubeVersion(int(server.client.get("/version").json()["minor"]))
    builtins, collections = builtins_for(version), {}
    for _ in range(count):
        old, spared = example(rng)
        old["metadata"]["name"] = name = f"edits-{uuid.uuid4().hex[:8]}"
        schema = builtins.find(*old["apiVersion"].rpartition("/")[::2], old["kind"]).schema
        new = copy_json(old)
        what = [old["kind"], *(edit(new, rng, schema, spared) for _ in range(rng.choice((1, 1, 1, 2))))]
        new["metadata"]["name"] = name
        if any(path[-1] == "successPolicy" and "completions" not in parent for path, parent in places(new)):
            continue  # the server's validation panics, and it hangs up
        collection = collections.get(old["kind"]) or collections.setdefault(old["kind"], server.collection(old))
        if updating:
            if rng.random() < 0.4:
                old, new, what = new, old, [*what, "undone"]
            if apply(server, f"{collection}/{name}", old).is_error:
                continue
            reply = apply(server, f"{collection}/{name}", new, dryRun="All")
            server.client.delete(f"{collection}/{name}", params={"propagationPolicy": "Background"})
        else:
            reply = server.client.post(collection, json=new, params={"dryRun": "All"})
        if reply.status_code == 500 and "failed to create typed patch object" in reply.text:
            continue  # server-side apply's own rules, such as on keys that repeat
        outcome = admit_builtin(Manifest(new, None), old if updating else None, builtins, version, Method.SERVER_SIDE)[
            1
        ]
        complaint = reply.json()["message"] if reply.is_error else ""
        yield what, complaint, [refusal.cause for refusal in outcome.refusals]


def test_the_examples_are_valid_and_get_the_servers_defaults(apiserver):
    rng, version = random.Random(SEED), KubeVersion(34)
    for _ in range(100):
        obj, _ = example(rng)
        obj["metadata"]["name"] = "defaults"
        reply = apiserver.dry_run(obj)
        assert reply.is_success, reply.text
        schema = builtins_for(version).find(*obj["apiVersion"].rpartition("/")[::2], obj["kind"]).schema
        stored = reply.json()
        set_defaults(obj, schema)
        assert check_kind(obj, None, schema, version) == []
        assert differences(obj, stored) <= ADDED_AFTER_DEFAULTING.get(obj["kind"], set()), obj["kind"]


def differences(ours, theirs, name=""):
    if isinstance(theirs, dict):
        keys = ((ours or {}).keys() | theirs.keys()) - {"metadata", "status"}
        return {found for key in keys for found in differences((ours or {}).get(key), theirs.get(key), key)}
    if isinstance(theirs, list) and isinstance(ours, list) and len(ours) == len(theirs):
        return {found for pair in zip(ours, theirs, strict=True) for found in differences(*pair, name)}
    return set() if ours == theirs or (not ours and not theirs) or (amount(ours) or 0) == amount(theirs) else {name}


@pytest.mark.parametrize("updating", [False, True], ids=["created", "applied"])
def test_random_edits_get_the_servers_verdict(apiserver, updating):
    results = list(compare(apiserver, updating, SEED, COUNT))
    refused = [(what, complaint, causes) for what, complaint, causes in results if complaint]
    missed = [(what, complaint) for what, complaint, causes in refused if not causes]
    print(f"{len(results)} edits, {len(refused)} refused, {len(missed)} missed")
    assert [(what, causes) for what, complaint, causes in results if causes and not complaint] == []
    assert len(missed) <= len(results) / 100, missed
    assert len(results) / 5 < len(refused) < len(results) * 4 / 5
