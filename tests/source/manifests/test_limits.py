"""The edges of the limits, lowered. benchmarks/limits.py tries them at their defaults."""

import json
import tracemalloc

import pytest

from crdgate.core.limits import Limits
from crdgate.source.manifests import parse
from tests.support import run_crdgate
from tests.support.service import CRD

QUEUE = "apiVersion: shop.example.com/v1\nkind: Queue\nmetadata: {name: a}\nspec:\n  region: %s\n"


def messages(text, **limits):
    return [finding.message for finding in parse("a.yaml", text.encode(), Limits(**limits)).findings]


@pytest.mark.parametrize(
    ("text", "limit", "size"),
    [
        ("a: é", "file_bytes", 5),
        ("a:\n  b:\n  - c: {}\n", "nesting", 5),
        ("a: [[{b: 1}]]", "nesting", 4),
        ('{"a": [[{"b": "[[["}]]}', "nesting", 4),
        ("a:\n- b: 1\n- c: 2\n", "nodes", 9),
        ("a: &a [1, 2]\nb: [*a, *a]", "nodes", 13),
        ('{"a": [1, [], "\\",,,,,,,,,,"]}', "nodes", 6),
    ],
)
def test_each_limit_is_exact(text, limit, size):
    assert messages(text, **{limit: size}) == []
    (message,) = messages(text, **{limit: size - 1})
    assert f" {size - 1} " in message


def test_each_value_of_a_json_stream_has_the_limit_to_itself():
    assert messages('{"a": [1, 2, 3]}' * 10, nodes=6) == []


def test_the_aliases_of_all_documents_in_a_file_count_together():
    document = f"a: &a {'x' * 100}\nb: [*a, *a, *a, *a, *a]\n---\n"
    assert messages(document * 2, file_bytes=1000) == []
    (message,) = messages(document * 3, file_bytes=1000)
    assert "aliases expand to more than 1,000 characters" in message


@pytest.mark.parametrize("document", ["\n---", "{}"])
def test_a_file_of_countless_tiny_documents_is_refused(document):
    assert messages(document * 1000, file_bytes=10_000) == []
    assert messages(document * 1001, file_bytes=10_000) == [
        "this file has more than 1,000 documents, so it was not checked"
    ]


@pytest.mark.parametrize(
    ("text", "nodes", "most_bytes"),
    [
        ('{"a": [' + "[]," * 100_000 + "1]}", 1000, 2_000_000),
        ("a:\n" + "- b\n" * 100_000, 1000, 3_000_000),
        ("a: 1\na: 2" + "\n" * 100_000, 1000, 2_000_000),
        ('a: 1\na: "?' + "\\\\" * 100_000 + '"', 1000, 2_000_000),
        ("a: 1\na: " + "[" * 190 + "1," * 3000 + "]" * 190, 10_000, 3_000_000),
    ],
    ids=["JSON nodes", "YAML nodes", "lines", "escapes", "deep paths"],
)
def test_memory_follows_the_limits_and_the_text(text, nodes, most_bytes):
    messages("a: [")  # imports what is imported on use
    tracemalloc.start()
    try:
        assert len(messages(text, nodes=nodes)) == 1
        assert tracemalloc.get_traced_memory()[1] < most_bytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("variable", "value", "code", "words"),
    [
        ("FILE_BYTES", "50", 1, "limit of 50"),
        ("NODES", "5", 1, "more than 5 nodes"),
        ("NESTING", "501", 2, "CRDGATE_LIMITS__NESTING must be at most 500"),
        ("RENDER_SECONDS", "2m", 2, "CRDGATE_LIMITS__RENDER_SECONDS must be a whole number"),
    ],
)
def test_the_command_line_takes_limits_from_variables(tmp_path, monkeypatch, variable, value, code, words):
    (tmp_path / "a.yaml").write_text(QUEUE % "west")
    monkeypatch.setenv(f"CRDGATE_LIMITS__{variable}", value)
    done = run_crdgate("check", "a.yaml", cwd=tmp_path)
    assert done.returncode == code and words in done.stdout + done.stderr


def test_the_deepest_nesting_that_can_be_set_is_validated(tmp_path, monkeypatch):
    schema = "{type: object, additionalProperties: " * 490 + "{type: string}" + "}" * 490
    (tmp_path / "crd.yaml").write_text(CRD.replace("{type: string}", schema))
    (tmp_path / "a.yaml").write_text(QUEUE % ("{a: " * 490 + "[" * 8 + "]" * 8 + "}" * 490))
    monkeypatch.setenv("CRDGATE_LIMITS__NESTING", "500")
    done = run_crdgate("check", "a.yaml", "--crds", "crd.yaml", "--old", "a.yaml", "--format", "json", cwd=tmp_path)
    assert [each["field"] for each in json.loads(done.stdout)["findings"]] == ["spec.region" + ".a" * 490]
