import pickle

import pytest

from crdgate.core.findings import Frame
from crdgate.source.manifests import parse, source

TEXT = """\
first: document
---
base: &base {size: 1, größe: 2}
spec:
  region: no
  quoted: "no"
  rules:
    - name: a
    - plain
  limits:
    <<: *base
    size: 9
  again: *base
  on: 1
"""


def place(document, *path):
    location = document.locate(path)
    return location.line, location.column


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_fields_are_found_however_the_file_was_saved(encoding, newline):
    document = parse("a.yaml", f"\ufeff{TEXT}".replace("\n", newline).encode(encoding)).documents[1]
    assert place(document) == (3, 1)
    assert place(document, "spec", "rules", 0) == (8, 7)
    assert place(document, "spec", "rules", 1) == (9, 7)
    assert place(document, "spec", "rules", 5, "name") == (7, 3)
    assert place(document, "spec", "limits", "size") == (12, 5)
    assert place(document, "spec", "limits", "größe") == (3, 23)
    assert place(document, "spec", "again", "size") == (3, 14)
    assert place(document, "spec", "true") == (14, 3)


def test_a_view_pickles_and_keeps_its_place():
    spec = pickle.loads(pickle.dumps(parse("a.yaml", TEXT.encode()).documents[1].child(("spec",))))
    assert spec.locate(("region",)).frame == Frame(3, tuple(TEXT.splitlines()[2:7]), 6)
    assert [spec.has(path) for path in [("rules", 1), ("rules", 2), ("region", "x")]] == [True, False, False]
    assert [spec.plain_text((name,)) for name in ("region", "quoted", "rules", "absent")] == ["no", None, None, None]


def test_columns_count_characters_in_json_and_yaml():
    assert place(parse("a", '{"a": 1}\n{\n\t"😀\\"": [1, {"b": 2}]}'.encode()).documents[1], '😀"', 1, "b") == (3, 14)
    assert place(parse("a", "a: '😀\u2028 '\nb: {😀: 1, c: 2}".encode()).documents[0], "b", "c") == (2, 11)


def test_long_lines_are_cut_and_a_place_past_the_cut_has_no_frame():
    document = parse("a", f"{{a: {'x' * 500}, b: 1}}".encode()).documents[0]
    assert document.locate(("a",)).frame.lines == ("{a: " + "x" * 196 + "…",)
    assert (document.locate(("b",)).column, document.locate(("b",)).frame) == (507, None)


def test_positions_are_built_only_on_demand_and_once(monkeypatch):
    built, build = [], source.yaml_tree
    monkeypatch.setattr(source, "yaml_tree", lambda *arguments: built.append(1) or build(*arguments))
    document = parse("a", "".join(f"k{n}: [v]\n" for n in range(100)).encode()).documents[0]
    assert built == []
    assert [place(document, f"k{n}")[0] for n in range(100)] == list(range(1, 101))
    assert built == [1]
