import json

import pytest

from crdgate.source.manifests import parse, read_manifests

SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\n"
OTHER = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: plain}\ndata: {a: visible}\n"
AS_JSON = json.dumps({"apiVersion": "v1", "data": {"p": "hunter2"}, "kind": "Secret", "metadata": {}})
APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def paths(value, path=()):
    yield path
    for step, child in (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    ):
        yield from paths(child, (*path, step))


@pytest.mark.parametrize(
    "text",
    [
        SECRET + "data:\n  p: hunter2\n",
        SECRET + "stringData:\n  p: |\n    hunter2: hunter2\n    # hunter2\n  type: hunter2\n",
        SECRET + "stringData: {p: 'hunter2', q: \"x\n  hunter2\", r:hunter2, s: a,hunter2}\n",
        SECRET + "stringdata:\n  p: hunter2\n",
        SECRET + "data:\np: hunter2\n",
        SECRET + "data:\n  # p: hunter2\n  p: a # hunter2\n",
        SECRET + "data:\n  p: hunter2\n  p: hunter2\ndata: {}\n",
        SECRET + "data:\n  p:hunter2\n",
        SECRET + "data: {p: hunter2}\n---\n" + OTHER,
        OTHER + "---\ndata: {p: hunter2}\n" + SECRET,
        SECRET + "---\np: hunter2\n",
        SECRET.replace("Secret", "Secert") + "data: {type: hunter2}\n",
        SECRET.replace("kind: Secret\n", "") + "data: {p: hunter2}\n",
        f"apiVersion: v1\nkind: Secret\nmetadata:\n  annotations:\n    {APPLIED}: |\n      {AS_JSON}\n",
        AS_JSON,
        AS_JSON + AS_JSON[:-1],
        f"apiVersion: v1\nkind: List\nitems:\n- {AS_JSON}\n",
        "apiVersion: v1\nkind: SecretList\nitems:\n- data: {p: hunter2}\n",
        "kind: List\nitems:\n- {kind: ConfigMap, data: &d {p: &p hunter2}}\n- {kind: Secret, data: {<<: *d}}\n",
        "apiVersion: v1\nkind: Secret\nmetadata: {labels: {a: &p hunter2}}\ndata: {p: *p}\n",
        SECRET + "stringData:\n\tp: hunter2\n",
        SECRET + "stringData:\n  p: *hunter2\n",
        SECRET + "stringData:\n  p: !!int hunter2\n",
        SECRET + "stringData:\n  p: |\n    hunter2: a\n  q: 'hunter2\n",
        SECRET + "stringData:\n  p: |\n-----BEGIN KEY-----\nhunter2\n-----END KEY-----\n",
        SECRET + "data:\n<<<<<<< HEAD\n  p: hunter2\n=======\n  p: hunter2\n>>>>>>> b\n",
        OTHER + "---\n# kind: Secret\n# data: {p: hunter2}\n",
        "kind: Kustomization\nsecretGenerator:\n- literals: [p=hunter2]\n",
        "kind: Kustomization\npatches:\n- patch: |\n    kind: Secret\n    data: {p: hunter2}\n",
        "- {op: add, path: /data/p, value: hunter2}\n",
    ],
)
def test_no_frame_or_message_shows_a_secrets_value(text):
    parsed = parse("a.yaml", text.encode())
    shown = [*parsed.findings, *read_manifests("a.yaml", text.encode()).findings]
    for document in parsed.documents:
        shown += [(document.locate(path), document.plain_text(path)) for path in paths(document.value)]
    assert "Frame(" in repr(shown)
    assert "hunter2" not in repr(shown)


def test_masking_keeps_keys_names_and_columns():
    secret, other = parse("a.yaml", f"{SECRET}data: {{p: hunter2, q: x}}\n---\n{OTHER}".encode()).documents
    location = secret.locate(("data", "q"))
    assert location.frame.lines[1:3] == ("metadata: {name: db}", "data: {p: ***    , q: *}")
    assert location.column == 20
    assert other.locate(("data",)).frame.lines[-1] == "data: {a: visible}"


def test_a_reference_to_a_secret_is_not_masked():
    text = "kind: Gateway\nrefs: [{kind: Secret, name: tls}] # note"
    assert parse("a.yaml", text.encode()).documents[0].locate(("refs",)).frame.lines == tuple(text.split("\n"))
