"""Each rule of the built-in kinds, validated by crdgate and by a real API server."""

import json
import os
import random
import re
import uuid

import pytest
import yaml

from crdgate.admission.builtin import admit_builtin
from crdgate.admission.merge import Method
from crdgate.core.kube_version import KubeVersion
from crdgate.schemas.builtin import builtins_for
from crdgate.source.objects import FileOrigin, Manifest
from crdgate.sync.applying import applying
from tests.support import data_file
from tests.support.apiserver import refused

OBJECTS = yaml.safe_load(data_file("test_builtin_rules_objects.yaml").read_text())
MUTATIONS = int(os.environ.get("BUILTIN_RULES_MUTATIONS", "800"))


def clone(value):
    return json.loads(json.dumps(value))


def build(kind, edits="", name="web"):
    metadata = {"name": name, **OBJECTS[kind].get("metadata", {})}
    return edited({"kind": kind, **OBJECTS[kind], "metadata": metadata}, edits)


def edited(obj, edits):
    obj = clone(obj)
    for edit in filter(None, edits.strip().split("; ")):
        path, _, text = edit.partition("=")
        steps = [int(step) if step.isdigit() else step for step in path.split(".")]
        put(obj, steps, yaml.load(text.replace("$MEBIBYTE", "x" * 2**20), yaml.CSafeLoader))
    return obj


def put(obj, steps, value):
    for step in steps[:-1]:
        obj = obj[step]
    if value is None:
        del obj[steps[-1]]
    else:
        obj[steps[-1]] = value


def read_table():
    for line in data_file("test_builtin_rules_table.txt").read_text().splitlines():
        if line.startswith("["):
            kind, *pairs = line[1:-1].split()
            short = dict(pair.split("=") for pair in pairs)
        elif not line.startswith("#"):
            edits, field = re.sub(r"\$([A-Z])\b", lambda match, s=short: s[match[1]], line).split(" => ")
            yield pytest.param(kind, edits, [] if field == "ok" else [field.strip(".")], id=f"{kind} {line}")


TABLE = list(read_table())


def versions(kind, edits, name="web"):
    """The new object, and the old one if the row is an update."""
    first, update, second = edits.partition(">>")
    obj = build(kind, first, name)
    return (edited(obj, second), obj) if update else (obj, None)


def admit(obj, old=None, minor=34):
    manifest, version = Manifest(obj, FileOrigin("a.yaml")), KubeVersion(minor)
    _, outcome, _ = admit_builtin(manifest, old, builtins_for(version), version, Method.SERVER_SIDE)
    return outcome


def validate(obj, old=None, minor=34):
    return [refusal for refusal in admit(obj, old, minor).refusals if refusal.rule == "admission.builtin"]


def fields(refusals):
    return sorted(
        {".".join(map(str, refusal.path if refusal.field is None else refusal.field)) for refusal in refusals}
    )


def server_fields(reply):
    causes = reply.json().get("details", {}).get("causes", [])
    return {re.sub(r"\[(.*?)\]", r".\1", cause.get("field", "")).strip(".") for cause in causes}


def store(server, obj):
    reply = apply(server, obj)
    assert reply.is_success, reply.text
    if obj["kind"] == "PersistentVolumeClaim":  # no controller runs here to bind it
        bound = {**reply.json(), "status": {"phase": "Bound", "capacity": obj["spec"]["resources"]["requests"]}}
        reply = server.client.put(f"{address(server, obj)}/status", json=bound)
    return reply.json()


def address(server, obj):
    return f"{server.collection(obj)}/{obj['metadata']['name']}"


def apply(server, obj, **params):
    """A server-side apply, as Flux makes."""
    headers = {"Content-Type": "application/apply-patch+yaml"}
    params = {"fieldManager": "kustomize-controller", "force": "true", **params}
    return server.client.patch(address(server, obj), content=json.dumps(obj), headers=headers, params=params)


def merge(server, obj):
    return apply(server, obj, dryRun="All")


def fresh_name():
    return f"rules-{uuid.uuid4().hex[:8]}"


@pytest.mark.parametrize(("kind", "edits", "expected"), TABLE)
def test_a_rule_refuses_at_its_field(kind, edits, expected):
    refusals = validate(*versions(kind, edits))
    assert fields(refusals) == expected
    for refusal in refusals:
        assert refusal.help and refusal.rule == "admission.builtin"
        assert not re.search("hunter2|aHVudGVy", refusal.cause + refusal.help)


@pytest.mark.parametrize(("kind", "edits", "expected"), TABLE)
def test_the_real_server_gives_the_same_verdict_and_field(apiserver, kind, edits, expected):
    obj, old = versions(kind, edits, fresh_name())
    if old:
        live = store(apiserver, old)
        reply = merge(apiserver, obj)
        apiserver.client.delete(address(apiserver, old))
        assert fields(validate(obj, live)) == expected
    elif obj["kind"] == "Service":  # a dry run does not look at node ports
        reply = apiserver.create(obj)
        apiserver.client.delete(address(apiserver, obj))
    else:
        reply = apiserver.dry_run(obj)
    assert refused(reply) == bool(expected), reply.text
    assert set(expected) <= server_fields(reply), reply.text


@pytest.mark.parametrize("kind", OBJECTS)
def test_the_defaults_of_a_live_object_are_no_change(apiserver, kind):
    obj = build(kind, name=fresh_name())
    reply = apiserver.dry_run(obj)
    assert reply.is_success, reply.text
    assert validate(obj) == validate(obj, reply.json()) == validate(reply.json(), reply.json()) == []


def leaves(obj):
    return {path: value for path, value in places(obj) if not isinstance(value, dict | list)}


@pytest.mark.parametrize("kind", OBJECTS)
def test_every_default_is_what_the_server_stores(apiserver, kind):
    obj = build(kind, name=fresh_name())
    written, stored = leaves(obj), leaves(apiserver.dry_run(obj).json())
    defaults = {path: value for path, value in leaves(admit(obj).stored).items() if path not in written}
    assert defaults == {path: stored.get(path) for path in defaults}


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ("", []),
        ("spec.versionPriority=1001", ["spec.versionPriority"]),
        ("spec.caBundle=YQ==", ["spec.insecureSkipTLSVerify"]),
    ],
)
def test_an_api_service_gets_the_servers_verdict(apiserver, edits, expected):
    """Not in the table, whose objects are stored: one that nothing serves would break discovery."""
    spec = {"group": "example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100}
    spec |= {"service": {"name": "absent", "namespace": "absent"}, "insecureSkipTLSVerify": True}
    obj = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.example.com"}}
    obj = edited({**obj, "spec": spec}, edits)
    assert fields(validate(obj)) == expected == sorted(server_fields(apiserver.dry_run(obj)))


def test_a_service_may_stop_being_an_external_name_by_dropping_its_type():
    assert validate(build("Service"), build("Service", "spec.type=ExternalName; spec.externalName=example.com")) == []


def test_a_huge_quantity_is_added_up_without_writing_it_out():
    edits = (
        "spec.resources={requests: {memory: 1Gi}}; spec.initContainers.0.resources={limits: {memory: '1e999999999'}}"
    )
    assert fields(validate(build("Pod", edits))) == ["spec.resources.requests.memory"]


def test_a_selector_that_misses_shows_both_sets_of_labels():
    [refusal] = validate(build("Deployment", "spec.selector.matchLabels.app=api"))
    assert "app=api" in refusal.cause and "app=web" in refusal.cause


def test_the_annotations_that_the_help_names_clear_an_immutable_change():
    obj, old = versions("Job", ">> spec.template.spec.containers.0.image=run:2")
    [refusal] = validate(obj, old)
    assert "containers[0].image" in refusal.cause
    annotations = re.findall("`(.*?)`", refusal.help)
    assert len(annotations) == 2
    for annotation in annotations:
        obj["metadata"]["annotations"] = yaml.safe_load(annotation)
        assert applying(Manifest(obj, FileOrigin("a.yaml"))).recreates


@pytest.mark.parametrize(
    ("kind", "edits", "refusing", "silent"),
    [
        ("CronJob", "spec.schedule=TZ=UTC 0 3 * * *", 29, 28),
        ("StatefulSet", "spec.volumeClaimTemplates=~", 34, 33),
        ("Pod", "spec.containers.0.env.0.name=1 a", 31, 32),
        ("Pod", "spec.containers.0.restartPolicy=Always", 33, 34),
        ("Pod", "spec.containers.0.lifecycle.preStop={sleep: {seconds: 0}}", 32, 33),
        ("Pod", "spec.dnsConfig={searches: [_tcp.example.com]}", 32, 33),
        ("Pod", "spec.resources={requests: {memory: 1Mi}}", 34, 33),
        ("Job", "spec.managedBy=queue", 32, 31),
        ("HorizontalPodAutoscaler", "spec.scaleTargetRef.apiVersion=~", 34, 33),
        ("Ingress", "spec.rules.0.http.paths.0.backend.service.name=1a", 35, 36),
        ("Service", "spec.trafficDistribution=PreferSameNode", 32, 34),
    ],
)
def test_a_rule_follows_the_kube_version(kind, edits, refusing, silent):
    assert validate(build(kind, edits), minor=refusing)
    assert not validate(build(kind, edits), minor=silent)


def places(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, item in items:
        if path or step not in ("apiVersion", "kind", "metadata"):
            yield (*path, step), item
            yield from places(item, (*path, step))


def mutate(obj, rng):
    obj = clone(obj)
    for _ in range(rng.choice((1, 1, 2))):
        if not (found := list(places(obj))):
            break
        path, value = rng.choice(found)
        if isinstance(value, str):
            other = rng.choice([item for _, item in found if isinstance(item, str)])
            odd = rng.choice(["0", "1", "a.b", "a_b", "/a", "..", "*", "None", "0%", "100%", "a" * 64, "a/b", "1a"])
            choices = ["", value.upper(), value.lower(), f"{value}-", f" {value}", other, odd, odd]
        elif isinstance(value, bool):
            choices = [not value]
        elif isinstance(value, int):
            choices = [0, 1, -1, 100, 101, 65535, 65536, value + 1]
        else:
            choices = [type(value)(), value * 2 if isinstance(value, list) else {}]
        put(obj, path, clone(rng.choice([None, *choices])))
    return obj


@pytest.mark.parametrize("updating", [False, True], ids=["created", "updated"])
def test_no_mutation_that_the_server_takes_is_refused(apiserver, updating):
    rng = random.Random(1)
    # No controller runs here to finish deleting a Namespace.
    originals = [build(kind, name=fresh_name()) for kind in OBJECTS if not (updating and kind == "Namespace")]
    live = {obj["metadata"]["name"]: store(apiserver, obj) for obj in originals if updating}
    weights = [len(list(places(obj))) for obj in originals]
    alarms, accepted, invalid, caught = [], 0, 0, 0
    for original in rng.choices(originals, weights, k=MUTATIONS):
        obj = mutate(original, rng)
        reply = merge(apiserver, obj) if updating else apiserver.dry_run(obj)
        if reply.status_code == 422:
            invalid += 1
            caught += bool(validate(obj, original if updating else None))
        elif reply.is_success:
            accepted += 1
            # A merge fills gaps, which a manifest that is incomplete in itself cannot count on.
            if updating and apiserver.dry_run(edited(obj, "metadata.name=anew")).status_code == 422:
                continue
            for old in (original, live[obj["metadata"]["name"]]) if updating else (None,):
                alarms += [f"{obj['kind']}: {refusal.cause}" for refusal in validate(obj, old)]
    for obj in live.values():
        apiserver.client.delete(address(apiserver, obj))
    print(f"{accepted} accepted, {invalid} refused, of which {caught} caught")
    assert sorted(set(alarms)) == []
    assert accepted > MUTATIONS / 10 and caught > invalid * 0.8
