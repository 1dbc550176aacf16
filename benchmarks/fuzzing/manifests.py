"""Any bytes give documents or findings; every field has a place; the short cut agrees; Secrets stay hidden."""

import itertools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from crdgate.core.findings import FieldPath
from crdgate.core.limits import Limits
from crdgate.source.manifests import masking, parse, read_manifests, simple_yaml, yaml_values

LIMITS = Limits(file_bytes=20_000, nesting=12, nodes=400)
_SLOT = b"$$"  # becomes a word of its own each time, so a word that is shown can be traced to its place
_WORD = re.compile(r"hunter\d+x")
_HEAD = "apiVersion: a.example/v1\nkind: Queue\nmetadata:\n  name: a\n"
_SECRET = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\nstringData:\n"
_TEXTS = (
    _HEAD + "spec:\n  size: 0x1F # why\n  on: yes\n  items:\n  - a: 1.5e3\n    b: 'c'\n  - \"d\"\n  none: {}\n",
    "a:\n  - b:\n    - 1_0\n    - c: ~\n  - []\nd: -x y:z\n",
    _HEAD + "a: &a {b: [1, 2], c: &c d}\nb:\n  <<: [*a, {e: *c}]\n  *c : 1\n  ? k\n  : !!binary aGk=\n",
    _HEAD + 'a: |+\n  one\n\nb: >-\n  two\nc: "\\u00e9\\n"\nd: !!float 1\nd: [a:, http://b]\n...\n--- # c\n' + _HEAD,
    '{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Q", "a": 1e3, "a": "\\ud83d"}]}\n{}',
    "apiVersion: v1\nkind: QueueList\nitems:\n- metadata: {name: a}\n- 1\n---\n- a\n---\nknid: Q\n",
    _SECRET + "  a: $$\n  a: '$$'\n  b: |\n    $$\n---\n" + _HEAD,
    _SECRET + '  a: "$$\n\tb: $$\n',
    "x: &x $$\nm: &m {kind: Secret}\n<<: *m\napiVersion: v1\ndata: {a: *x, b: [$$], c: {d: $$}}\n",
    '{"apiVersion": "v1", "kind": "Secret", "data": {"a": "$$", "a": "$$"}}',
    "apiVersion: v1\nkind: SecretList\nitems:\n- data:\n    a: $$\n",
)
SEEDS = [*(text.encode() for text in _TEXTS), _HEAD.encode("utf-16"), _HEAD.replace("\n", "\r\n").encode("utf-8-sig")]
WORDS = [
    *"$$ &a *a <<: !!str !!int !!binary !!merge !!null !!timestamp !!set ! %YAML %TAG .inf 1e400 0o7 null {{".split(),
    *("\n---\n", "\n...\n", "\n  ", "\n- ", ": ", "? ", " #", "|2", "\\/", "\\x", "\\U", "\\ud800", "kind: Secret\n"),
    *"\ufeff\x85\u2028\xa0\U0001f600\U0010fffd",
]


def prepare(folder: Path) -> Callable[[bytes], None]:
    attempt(b"[")  # what is imported on use must be imported now, to count for coverage
    return attempt


def attempt(data: bytes) -> None:
    numbers = itertools.count()
    data = re.sub(re.escape(_SLOT), lambda _: b"hunter%dx" % next(numbers), data.replace(b"hunter", b""))
    parsed, file = parse("a.yaml", data, LIMITS), read_manifests("a.yaml", data, LIMITS)
    shown: list[object] = [*parsed.findings, *file.findings]
    lines = parsed.text.split("\n")
    for finding in (*parsed.findings, *file.findings):
        assert finding.line and finding.line <= len(lines), "a finding lies outside its file"
        f"{finding.message}{finding.field}{finding.name}".encode()
    for document in parsed.documents:
        json.dumps(document.value, allow_nan=False, ensure_ascii=False).encode()
        source, part, _ = document.written
        places = [(path, document.locate(path)) for path in _paths(document.value)]  # before there is a tree
        text = parsed.text[part[0] : part[1]]
        if simple_yaml.build(text, LIMITS) and masking.has_nothing_to_hide(text):
            assert masking.mask(text, part[0], source.tree(part), False) == text, "masking's short cut differs"
        for path, place in places:
            key, value = source.tree(part).find(path)
            assert value, "a field has no position"
            assert place == source.locate(key.start, key.end) or key.text is None, "the short cut's position differs"
            assert place.line and place.column and place.column <= len(lines[place.line - 1]) + 1, "no such place"
            shown += [place, document.plain_text(path)]
    if simple := simple_yaml.build(parsed.text, LIMITS):
        assert repr((simple, False, None)) == repr(yaml_values.build(parsed.text, 0, LIMITS)), "the short cut differs"

    secrets: set[str] = set()
    for value in (each.value for each in file.objects if each.value["kind"] == "Secret"):
        for field in ("data", "stringData"):
            if isinstance(value.get(field), dict):
                secrets |= set(_WORD.findall(repr(list(value[field].values()))))
        secrets -= set(_WORD.findall(repr(value.get("metadata"))))  # an alias can make a value its name too
    if not parsed.documents and parsed.text.startswith(_SECRET) and "---" not in parsed.text:
        secrets |= set(_WORD.findall(parsed.text))
    assert not secrets & set(_WORD.findall(repr(shown))), "a Secret's value is shown"


def _paths(value: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    yield path
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _paths(child, (*path, step))
