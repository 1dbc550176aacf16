"""Writes crdgate/schemas/builtin/kinds.tsv anew for the releases that are given, and keeps the others.

    python -m scripts.generate_builtin_schemas /path/to/1.29/kube-apiserver ... /path/to/1.34/kube-apiserver
    python -m scripts.generate_builtin_schemas --swagger 1.35 /path/to/1.35/api/openapi-spec/swagger.json

Each server starts twice on loopback: as it comes, then with every API switched on. Required fields, allowed values and
name rules are found by dry runs, since the published schemas get them wrong. etcd and openssl must be on the PATH.

A release with no server at hand is derived from its swagger.json, and from what was probed on the release before it.
"""

import argparse
import json
import re
import tempfile
from collections import defaultdict, deque
from functools import partial
from pathlib import Path

from crdgate.core.kube_version import KubeVersion
from crdgate.core.lifecycle import LIFECYCLES
from crdgate.schemas.builtin.compact import compact, kind_key, published_schemas
from tests.support.apiserver import start_apiserver

OUTPUT = Path(__file__).parent.parent / "crdgate/schemas/builtin/kinds.tsv"
EVERYTHING_ON = ("--runtime-config=api/all=true", "--feature-gates=AllAlpha=true,AllBeta=true")

# Published as optional, yet needed whatever the other fields hold. Each is probed like the published ones.
UNDERSTATED = {
    "APIServiceSpec": ["version"],
    "Container": ["image"],
    "EphemeralVolumeSource": ["volumeClaimTemplate"],
    "IngressClassSpec": ["controller"],
    "NamedRuleWithOperations": ["apiGroups", "apiVersions", "operations", "resources"],
    "ParamRef": ["parameterNotFoundAction"],
    "PersistentVolumeClaimSpec": ["accessModes"],
    "PersistentVolumeSpec": ["accessModes", "capacity"],
    "ReplicationControllerSpec": ["template"],
    "RuleWithOperations": ["apiGroups", "apiVersions", "operations", "resources"],
    "ValidatingAdmissionPolicyBindingSpec": ["policyName", "validationActions"],
    "ValidatingAdmissionPolicySpec": ["matchConstraints"],
}
# From the loosest rule to the strictest, each with a name that no stricter one takes.
NAME_PROBES = (("A_b:c", "path-segment"), ("a.b", "subdomain"), ("1a", "label"), ("a", "1035-label"))
# What swagger.json does not tell of a derived release, read from its types.go and feature gates.
NEW_VALUES = {
    35: {
        ("DeviceTaint", "effect"): ["None"],
        ("DeviceToleration", "effect"): ["None"],
        ("Toleration", "operator"): ["Gt", "Lt"],
    },
}
NEW_NAME_RULES = {36: {"v1 Service": "label"}}  # RelaxedServiceNameValidation


class Prober:
    """Asks a server what it refuses in one kind."""

    def __init__(self, server, key, kind, definitions, published):
        self.server, self.kind, self.definitions, self.published = server, kind, definitions, published
        api_version, name = key.split()
        self.head = {"apiVersion": api_version, "kind": name}
        self.url = server.collection(self.head)

    def causes(self, body, name="probe"):
        obj = {**self.head, **body, "metadata": {"name": name}}
        reply = self.server.client.post(self.url, json=obj, params={"dryRun": "All"})
        return reply.json().get("details", {}).get("causes", []) if reply.status_code == 422 else []

    def name_rule(self):
        if self.takes_name("") and self.takes_name("a/b"):
            return "none"
        # Where no probe passes, the name depends on the spec, and admission has a rule of its own.
        return next((rule for name, rule in NAME_PROBES if self.takes_name(name)), "subdomain")

    def takes_name(self, name):
        return not any(cause.get("field") == "metadata.name" for cause in self.causes({}, name))

    def constraints(self):
        """By definition: the fields whose absence the server refuses, and the values to which it holds others."""
        found = {}
        for name, path in structs(self.kind, self.definitions):
            entry = {"required": self.required(name, path), "enums": self.enums(name, path)}
            if entry := {keyword: value for keyword, value in entry.items() if value}:
                found[name] = entry
        return found

    def required(self, name, path):
        fields = self.definitions[name].get("properties", {})
        claimed = maybe_required(name, self.published)
        # A struct that Go holds by value is never absent: its own fields speak for it.
        claimed = [field for field in sorted(claimed) if field in fields and fields[field].get("default") != {}]
        causes = self.causes(nest(path, {})) if claimed else []
        return [field for field in claimed if any(names_field(cause, path, field) for cause in causes)]

    def enums(self, name, path):
        found = {}
        for field, schema in self.published[name].get("properties", {}).items():
            if "enum" in schema and (supported := self.supported_values(path, field, "NoSuchValue")):
                unnamed = set(schema["enum"]) - supported
                taken = {value for value in unnamed if not self.supported_values(path, field, value)}
                found[field] = sorted((supported | taken) - {""})
        return found

    def supported_values(self, path, field, value):
        """The values that the server lists when it refuses this one."""
        messages = (cause["message"] for cause in self.causes(nest(path, {field: value})))
        lists = (message.partition(f'"{value}": supported values: ')[2] for message in messages)
        return {value for text in lists for value in re.findall(r'"([^"]*)"', text)}

    def is_deprecated(self):
        return "is deprecated" in self.server.client.get(self.url).headers.get("warning", "")


def structs(kind, definitions):
    """Each definition that the kind uses outside metadata and status, with the shortest path to it."""
    queue, seen = deque([({"$ref": kind["definition"]}, ())]), set()
    while queue:
        schema, path = queue.popleft()
        if "items" in schema:
            queue.append((schema["items"], (*path, 0)))
        elif (name := schema.get("$ref")) and name not in seen:
            seen.add(name)
            yield name, path
            fields = definitions[name].get("properties", {})
            queue += [(fields[field], (*path, field)) for field in fields if field not in ("metadata", "status")]


def maybe_required(name, published):
    return {*published[name].get("required", ()), *UNDERSTATED.get(name.rpartition(".")[2], ())}


def nest(path, value):
    for step in reversed(path):
        value = [value] if step == 0 else {step: value}
    return value


def names_field(cause, path, field):
    """The server's paths are loose about list indexes and case, and some skip a step."""
    said = re.sub(r"\[\d+\]", "", cause.get("field", "")).lower().split(".")
    meant = [step.lower() for step in (*path, field) if step != 0]
    return said[-2:] == meant[-2:] or said[: len(meant)] == meant


def probe_kinds(server, known=()):
    """The server's kinds in compact form, without those already known."""
    client = server.client
    paths = [path for path in client.get("/openapi/v3").json()["paths"] if re.fullmatch(r"api/v1|apis/.+/.+", path)]
    openapi = [client.get(f"/openapi/v3/{path}").json() for path in paths]
    found, published = compact([client.get(f"/{path}").json() for path in paths], openapi), published_schemas(openapi)
    found["kinds"] = {key: kind for key, kind in found["kinds"].items() if key not in known}
    for key, kind in found["kinds"].items():
        prober = Prober(server, key, kind, found["definitions"], published)
        if prober.is_deprecated():
            kind["deprecated"] = True
        kind["names"] = prober.name_rule()
        kind["constraints"] = {} if key.endswith(" CustomResourceDefinition") else prober.constraints()
    return found


def read_release(binary):
    with tempfile.TemporaryDirectory() as folder:
        with start_apiserver(Path(folder, "default"), binary) as server:
            minor = int(re.match(r"v1\.(\d+)", server.client.get("/version").json()["gitVersion"])[1])
            default = probe_kinds(server)
        with start_apiserver(Path(folder, "everything"), binary, EVERYTHING_ON) as server:
            optional = probe_kinds(server, default["kinds"])
    kinds = default["kinds"] | {key: {**kind, "off_by_default": True} for key, kind in optional["kinds"].items()}
    return minor, {"kinds": kinds, "definitions": default["definitions"] | optional["definitions"]}


def derive_release(minor, swagger, previous):
    """The fields are swagger.json's. It has no defaults and nothing can be probed, so those come from `previous`."""
    openapi = [{"components": {"schemas": swagger["definitions"]}}]
    release, published = compact(discovery_of(swagger), openapi), published_schemas(openapi)
    for name, definition in release["definitions"].items():
        earlier = predecessor(name, previous["definitions"]).get("properties", {})
        for field, schema in definition.get("properties", {}).items():
            if "default" in earlier.get(field, {}) and schema.get("type") == earlier[field].get("type"):
                schema["default"] = earlier[field]["default"]
    lifecycles = {kind_key(*key): lifecycle for key, lifecycle in LIFECYCLES.items()}
    for key, kind in release["kinds"].items():
        earlier = predecessor(key, previous["kinds"])
        kind["names"] = NEW_NAME_RULES.get(minor, {}).get(key) or earlier.get("names", "path-segment")
        kind["constraints"] = {
            name: constraints
            for name, _ in structs(kind, release["definitions"])
            if (constraints := carried_over(name, earlier.get("constraints", {}), published, minor))
        }
        flags = {"deprecated": lifecycles[key].is_deprecated(minor), "off_by_default": lifecycles[key].off_by_default}
        kind |= {flag: True for flag, holds in flags.items() if holds}
    return release


def discovery_of(swagger):
    """An APIResourceList for each collection among the paths."""
    for path, operations in swagger["paths"].items():
        operation = operations.get("post") or operations.get("get") or {}
        gvk, namespaced = operation.get("x-kubernetes-group-version-kind"), "{namespace}" in path
        # A namespaced kind can also be listed across namespaces, and ComponentStatus can only be listed.
        if gvk and "{name}" not in path and ("post" in operations or gvk["kind"] == "ComponentStatus"):
            resource = {"name": path.rpartition("/")[2], "kind": gvk["kind"], "namespaced": namespaced}
            yield {"groupVersion": f"{gvk['group']}/{gvk['version']}".lstrip("/"), "resources": [resource]}


def predecessor(name, earlier):
    """The entry of that name, or else that of the latest other API version. Empty for what is new."""
    unversioned = partial(re.sub, r"\bv\d+((alpha|beta)\d+)?\b", "")
    if name not in earlier:
        name = max((other for other in earlier if unversioned(other) == unversioned(name)), default=None)
    return earlier.get(name, {})


def carried_over(name, earlier, published, minor):
    """What was probed of a definition, less what this release no longer has or requires."""
    probed, fields = predecessor(name, earlier), published[name].get("properties", {})
    added = NEW_VALUES.get(minor, {})
    constraints = {
        "required": sorted(fields.keys() & probed.get("required", ()) & maybe_required(name, published)),
        "enums": {
            field: sorted({*values, *added.get((name.rpartition(".")[2], field), ())})
            for field, values in probed.get("enums", {}).items()
            if field in fields
        },
    }
    return {keyword: value for keyword, value in constraints.items() if value}


def read_table(path):
    releases = defaultdict(lambda: {"kinds": {}, "definitions": {}})
    for line in path.read_text().splitlines():
        section, name, minors, text = line.split("\t")
        for minor in minors.split(","):
            releases[int(minor)][section][name] = json.loads(text)
    return dict(releases)


def render(releases):
    """A line for each form of a kind or definition: section, name, the releases that share it, and its JSON."""
    shared = defaultdict(list)
    for minor, release in sorted(releases.items()):
        for section, entries in release.items():
            for name, value in entries.items():
                shared[section, name, json.dumps(value, sort_keys=True, separators=(",", ":"))].append(str(minor))
    lines = (f"{section}\t{name}\t{','.join(minors)}\t{text}\n" for (section, name, text), minors in shared.items())
    return "".join(sorted(lines))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("servers", nargs="*", metavar="KUBE_APISERVER")
    parser.add_argument("--swagger", nargs=2, action="append", default=[], metavar=("RELEASE", "FILE"))
    parser.add_argument("--output", type=Path, default=OUTPUT)
    arguments = parser.parse_args()
    releases = read_table(OUTPUT) | dict(map(read_release, arguments.servers))
    for minor, path in sorted((KubeVersion.parse(release).minor, path) for release, path in arguments.swagger):
        releases[minor] = derive_release(minor, json.loads(Path(path).read_bytes()), releases[minor - 1])
    arguments.output.write_text(render(releases))
    print(f"Wrote {', '.join(f'1.{minor}' for minor in sorted(releases))} to {arguments.output}")


if __name__ == "__main__":
    main()
