import random

import pytest

from crdgate.core.limits import Limits
from crdgate.source.manifests import is_manifest_name, parse, read_manifests

HEAD = "apiVersion: a.example/v1\nkind: Q\nmetadata: {name: a}\n"
ITEM = "{apiVersion: a.example/v1, kind: Q, metadata: {name: a}}"


def read(text, **limits):
    return read_manifests("a.yaml", text.encode(), Limits(**limits))


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("spec:\n\ta: 1\n", 5, "tab"),
        ("spec:\n  a: 1\n\tb: 1\n", 6, "tab"),
        ("spec:\n<<<<<<< HEAD\n  a: 1\n=======\n  a: 2\n>>>>>>> b\n", 5, "merge conflict"),
        ("spec: {{ .Values.a }}\n", 4, "template"),
        ("{{- if .Values.a }}\nspec: 1\n{{- end }}\n", 4, "template"),
        ("spec: 'a\nb: 1\n", 4, "never closed"),
        ("spec: [a\nb: 1\n", 4, "not closed"),
        ("spec:\n    a: 1\n  b: 1\n", 6, "line up"),
        ("spec:\xa01\nb: 2\n", 4, "no-break space"),
        ("```\n", 4, "code fence"),
        ("spec: !<%c0%80> a\n", 1, "tag"),
        ("spec: a\x1bb\n", 4, "control character"),
    ],
)
def test_a_broken_document_is_explained_and_hides_no_other(text, line, words):
    result = read(f"{HEAD}{text}---\n{HEAD}")
    (finding,) = result.findings
    assert (finding.rule, finding.line, finding.kind, finding.name) == ("yaml.syntax", line, "Q", "a")
    assert words in finding.message and finding.help and finding.frame
    assert len(result.objects) == 1


def test_a_document_that_kubectl_would_drop_after_dots_is_reported():
    assert [(finding.line, "silently" in finding.message) for finding in read(f"{HEAD}...\n{HEAD}").findings] == [
        (5, True)
    ]


def test_broken_json_is_explained_as_json():
    (finding,) = read('{\n\t"apiVersion": "v1",\n\t"kind": "Q"\n\t"spec": 1\n}').findings
    assert (finding.line, "not valid JSON" in finding.message) == (4, True)


@pytest.mark.parametrize(("line", "severity"), [(b"spec: caf\xe9", "error"), (b"a: 1 #caf\xe9", "warning")])
def test_undecodable_bytes_fail_only_where_they_change_a_value(line, severity):
    result = read_manifests("a.yaml", HEAD.encode() + line)
    assert [(finding.severity, finding.line, finding.column) for finding in result.findings] == [(severity, 4, 10)]
    assert "UTF-8" in result.findings[0].message and len(result.objects) == 1


@pytest.mark.parametrize(
    "text",
    [
        HEAD + "spec:\n  a: 1\n  'a': 2\n",
        '{"apiVersion": "v1",\n"kind": "Q",\n"metadata": {"name": "a"},\n"spec": {\n"a": 1,\n"a": 2}}',
    ],
)
def test_a_repeated_key_names_both_lines_and_the_last_wins(text):
    result = read(text)
    (finding,) = result.findings
    assert (finding.rule, finding.line, finding.field, finding.name) == ("yaml.duplicate-key", 6, "spec.a", "a")
    assert "line 5" in finding.message and result.objects[0].value["spec"] == {"a": 2}


@pytest.mark.parametrize(
    ("text", "limits"),
    [
        (HEAD + "spec: &a {b: *a}", {}),
        (HEAD + "spec: " + "[" * 100_000, {}),
        ('{"apiVersion": "v1", "kind": "Q", "spec": ' + "[" * 100_000, {}),
        ('{"apiVersion": "v1", "kind": "Q", "spec": [[[1]]]}', {"nesting": 3}),
        ('{"apiVersion": "v1", "kind": "Q", "spec": [1, 2, 3, 4]}', {"nodes": 10}),
        (HEAD + "a: &a [[1]]\nb: &b [*a]\nc: [*b]", {"nesting": 4}),
        (HEAD + "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), {}),
        (HEAD + f"a: &a {'x' * 300}\nb: [*a, *a, *a, *a]", {"file_bytes": 1000}),
        (HEAD + "spec: [1, 2, 3, 4]", {"nodes": 12}),
        (HEAD, {"file_bytes": 10}),
    ],
    ids=range(10),
)
def test_past_a_limit_the_document_is_refused(text, limits):
    result = read(text, **limits)
    assert ([finding.rule for finding in result.findings], result.objects) == (["yaml.limit"], [])


def test_a_document_at_the_limit_is_read():
    assert read(HEAD + "a: &a [[1]]\nb: &b [*a]\nc: [*b]", nesting=5).findings == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEAD.replace("apiVersion", "apiversion"), "only `apiversion`"),
        (HEAD.replace("kind", "knid"), "only `knid`"),
        (HEAD.replace("kind: Q\n", ""), "no `kind`"),
        (HEAD.replace("apiVersion: a.example/v1\n", ""), "no `apiVersion`"),
        (HEAD.replace("a.example/v1", "1"), "`apiVersion` is not a string"),
        (HEAD.replace("Q", ""), "`kind` is empty"),
        (HEAD + "---\nspec: {}", "no `apiVersion` and no `kind`"),
        (f"- {ITEM}", "is a list"),
        ("apiVersion: v1\nkind: List\nitems:\n- metadata: {name: a}", "no `apiVersion`"),
        ("apiVersion: v1\nkind: List\nitems: {a: 1}", "`items` is not a list"),
    ],
)
def test_a_document_meant_as_a_manifest_is_told_what_it_lacks(text, words):
    (finding,) = read(text).findings
    assert finding.rule == "admission.metadata" and words in finding.message


@pytest.mark.parametrize(
    "text",
    [
        "apiVersion: v2\nname: chart\nversion: 1.0.0\n",
        "kind: pipeline\nname: default\nsteps: []\n",
        "kind: DaemonSet\nreplicas: 1\nreplicas: 2\n",
        "apiVersion: 1\ndatasources: []\n",
        "kind: Kustomization\nmetadata: {name: a}\nresources: []\n",
        "- hosts: all\n  definition:\n    apiVersion: v1\n    kind: {{ kind }}\n",
        "extra:\n  - apiVersion: v1\n    kind: Q\n\tbroken",
        '{/* comment */ "strict": true,,}',
        "",
    ],
)
def test_other_files_are_left_alone(text):
    assert (read(text).objects, read(text).findings) == ([], [])


def test_nested_and_typed_lists_are_unwrapped_in_order():
    typed = "{apiVersion: b.example/v1, kind: QueueList, items: [{metadata: {name: b}}]}"
    objects = read(f"apiVersion: v1\nkind: List\nitems:\n- {typed}\n- {ITEM}\n").objects
    found = [(each.value["apiVersion"], each.value["kind"], each.locate(("metadata",)).line) for each in objects]
    assert found == [("b.example/v1", "Queue", 4), ("a.example/v1", "Q", 5)]


def test_manifests_are_known_by_their_ending_in_any_case():
    assert list(map(is_manifest_name, ["a.YAML", "a/b.yml", "a.Json", "a.yaml.j2"])) == [True, True, True, False]


WORDS = """&a *a &b *b <<: !!int !!binary !!float ! ? : - , [ ] { } " ' | > # --- ... %YAML {{ \\ \\/ \\ud83d
a: b: data: items: kind: Secret List "a": "" 1 .inf 1e999 ~ no 0x é 😀 \ufeff \x00"""
BREAKS = ["\n", "\n", "\n  ", "\n- ", "\n---\n", "\t", "\r", "\x85", "\u2028"]
PIECES = [*WORDS.split(), *BREAKS, HEAD, ITEM, '{"a": [1, {"b": 2}]}']


def test_no_input_crashes_the_reader_and_every_field_has_a_place():
    chance, located = random.Random(1), 0
    for _ in range(6000):
        text = "".join(chance.choice(PIECES) + chance.choice(["", " "]) for _ in range(chance.randrange(12)))
        data = (chance.choice(["", HEAD, HEAD + "a: "]) + text).encode(chance.choice(["utf-8"] * 9 + ["utf-16"]))
        data = data[: chance.choice([None, None, -1])]
        read_manifests("a", data)
        parsed = parse("a", data)
        assert all(1 <= finding.line <= parsed.text.count("\n") + 1 for finding in parsed.findings), data
        for document in parsed.documents:
            for key in document.value if isinstance(document.value, dict) else ():
                document.plain_text((key,))
                assert document.locate((key,)).line, data
                located += 1
    assert located > 1000
