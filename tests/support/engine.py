"""Small CRDs and objects for tests, and the engine run on files in memory."""

import json

from crdgate.check import Request, run_check
from crdgate.trees import MemoryTree

GROUP = "shop.example.com"
TEXT, INTEGER = {"type": "string"}, {"type": "integer"}


def struct(required=(), **properties):
    return {"type": "object", "properties": properties, **({"required": list(required)} if required else {})}


def crd(spec_schema=None, kind="Queue", scope="Namespaced", root=None, **version):
    """A CRD with one version, v1. Further keywords go into that version."""
    schema = root or struct(spec=spec_schema or struct(replicas=INTEGER))
    plural = kind.lower() + "s"
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}, **version}
            ],
        },
    }


def resource(spec=None, kind="Queue", name="orders", **fields):
    return {"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": {"name": name}, "spec": spec or {}, **fields}


def tree(files):
    """A value is text, or an object to write as JSON."""
    texts = {name: each if isinstance(each, str) else json.dumps(each, indent=1) for name, each in files.items()}
    return MemoryTree({name: text.encode() for name, text in texts.items()})


def check_files(files, **options):
    return run_check(Request(tree=None if files is None else tree(files), **options))


def found(result):
    return [(finding.rule, finding.field) for finding in result.findings]
