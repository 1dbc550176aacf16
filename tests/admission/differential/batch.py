"""One CRD of many random fields, and the objects that go through it.

It starts with a schema that takes anything, so that invalid objects can be stored, and is then tightened.
"""

import random
import re

from crdgate.schemas.crd import load_crd
from tests.admission.differential.rules import random_rule
from tests.admission.differential.schemas import OPEN, random_schema
from tests.admission.differential.values import changed, fitting, metadata
from tests.support.engine import GROUP, INTEGER, TEXT, crd, resource, struct
from tests.support.programs import wait_for

FIELDS = 50
SCALE = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.n", "labelSelectorPath": ".spec.selector"}
_REFUSED_PART = re.compile(r"properties\[(spec|status)\]\.properties\[(f\d+)\](.*)")
_STEP = re.compile(r"properties\[([^\]]+)\]|([\w-]+)")


class Batch:
    def __init__(self, server, seed, number):
        self.server, self.client, self.rng = server, server.client, random.Random(f"{seed}/{number}")
        self.kind = f"Seed{seed}Batch{number}"
        self.lax = crd(kind=self.kind, root={"type": "object", **OPEN})
        self.url = f"/apis/{GROUP}/v1/namespaces/default/{self.lax['spec']['names']['plural']}"
        self.subresources = [{"status": {}, "scale": SCALE}, {}, {"status": {}}, {"scale": SCALE}][number % 4]

    def choose_schema(self):
        self.parts = {"spec": self._random_fields(FIELDS), "status": self._random_fields(3)}
        self.root = struct(tightened=INTEGER, **{part: struct() for part in self.parts})
        for part, fields in self.parts.items():
            self.root["properties"][part]["properties"] = fields
        self.parts["spec"] |= {"replicas": dict(INTEGER), "selector": {**TEXT, "maxLength": 60}}
        self.root["x-kubernetes-validations"] = [{"rule": "!self.metadata.name.endsWith('77')"}]
        spec = self.root["properties"]["spec"]
        few = struct(replicas=INTEGER, selector=TEXT)
        spec["x-kubernetes-validations"] = [
            {"rule": f"!has(self.replicas) || ({random_rule(self.rng, few, False)['rule']})"}
        ]
        self.tight = crd(kind=self.kind, root=self.root, subresources=self.subresources)
        while (reply := self.server.replace_crd(self.tight, dryRun="All")).is_error:
            assert reply.status_code == 422, reply.text
            before = repr(self.root)
            places = [cause["field"] for cause in reply.json()["details"]["causes"]]
            for place in places:
                self._remove_keyword(place)
            if repr(self.root) == before:
                for match in filter(None, map(_REFUSED_PART.search, places)):
                    self.parts[match[1]].pop(match[2], None)
            assert repr(self.root) != before, reply.text
        self.crd = load_crd(self.tight)

    def tighten(self):
        self.server.replace_crd(self.tight).raise_for_status()
        # The server goes on with the old schema for a moment. Only the new one refuses this.
        probe = resource(kind=self.kind, tightened="no")
        wait_for("the new schema", lambda: self.send(probe).status_code == 422)

    def store(self, manifest):
        return self.client.post(self.url, json=manifest).raise_for_status().json()

    def send(self, manifest, old=None):
        params = {"dryRun": "All", "fieldValidation": "Warn"}
        if old is None:
            return self.client.post(self.url, json=manifest, params=params)
        versioned = {**manifest["metadata"], "resourceVersion": old["metadata"]["resourceVersion"]}
        return self.client.put(
            f"{self.url}/{versioned['name']}", json={**manifest, "metadata": versioned}, params=params
        )

    def random_object(self, name, changes):
        manifest = resource(kind=self.kind, name=name)
        for part in ["spec"] * self.rng.choice((1, 1, 2)) + ["status"] * (self.rng.random() < 0.1):
            self._set_field(manifest, part)
        for _ in range(changes):
            manifest = self._changed(manifest)
        return manifest

    def random_creation(self, name):
        manifest = self.random_object(name, self.rng.choice((0, 0, 1, 1, 2)))
        manifest["metadata"] |= metadata(self.rng, odd=0.04)
        return manifest

    def random_update(self, stored):
        manifest = {**stored, "metadata": {"name": stored["metadata"]["name"], **metadata(self.rng, odd=0.02)}}
        for _ in range(self.rng.choice((0, 1, 1, 1, 2))):
            manifest = self._changed(manifest)
        if self.rng.random() < 0.2:
            self._set_field(manifest, "spec")
        return manifest

    def schemas_used_by(self, *manifests):
        names = [
            (part, name) for manifest in manifests if manifest for part in self.parts for name in manifest.get(part, ())
        ]
        return {f"{part}.{name}": self.parts[part].get(name) for part, name in names}

    def _set_field(self, manifest, part):
        if self.parts[part]:
            name, schema = self.rng.choice(list(self.parts[part].items()))
            manifest[part] = {**manifest.get(part, {}), name: fitting(self.rng, schema)}

    def _changed(self, manifest):
        part, name = self.rng.choice([(part, name) for part in self.parts for name in manifest.get(part, ())])
        value = changed(self.rng, manifest[part][name], self.parts[part][name])
        return {**manifest, part: {**manifest[part], name: value}}

    def _random_fields(self, count):
        fields = {f"f{number}": random_schema(self.rng, self.rng.choice((1, 2, 2, 3))) for number in range(count)}
        for schema in fields.values():
            schema.pop("default", None)  # it would be in every object
        return fields

    def _remove_keyword(self, place):
        """Takes out a default or rules that the server refused. For any other fault the whole field has to go."""
        match = _REFUSED_PART.search(place)
        node = match and self.parts[match[1]].get(match[2])
        for name, keyword in _STEP.findall(match[3]) if match else ():
            if not isinstance(node, dict):
                return
            if keyword in ("default", "x-kubernetes-validations"):
                node.pop(keyword, None)
                return
            node = node.get("properties", {}).get(name) if name else node.get(keyword)
