"""The limits on files, documents and CEL, at their defaults, through the command line.

Every file ends in one mistake, so the right verdict under a limit shows that all of it was read and judged.
"""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from crdgate.cel.cost import CALL_LIMIT, OBJECT_LIMIT
from crdgate.core.limits import DEFAULT_LIMITS
from limit_trials.capped import Outcome, Trial, check

BYTES, NESTING, NODES = DEFAULT_LIMITS.file_bytes, DEFAULT_LIMITS.nesting, DEFAULT_LIMITS.nodes
HEAD = "apiVersion: a.example/v1\nkind: Box\nmetadata:\n  name: a\nspec:\n"
JSON = '{"apiVersion": "a.example/v1", "kind": "Box", "metadata": {"name": "a"}, "spec": {"any": %s, "size": "big"}}'
MISTAKE, FOUND = "  size: big\n", "spec.size"
FRAME_NODES = 14  # all but the value of `any`
ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
NUMBERS = {"type": "array", "maxItems": 1000, "items": {"type": "integer"}}
Shape = Callable[[int], str]


def crd(schema: dict[str, Any]) -> str:
    spec = {"type": "object", "properties": {"any": schema, "size": {"type": "integer"}}}
    root = {"type": "object", "properties": {"spec": spec}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": root}}
    names = {"kind": "Box", "plural": "boxes"}
    return json.dumps(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "boxes.a.example"},
            "spec": {"group": "a.example", "scope": "Namespaced", "names": names, "versions": [version]},
        }
    )


def box(value: str) -> str:
    return f"{HEAD}  any: {value}\n{MISTAKE}"


def filled(frame: str, filler: str) -> Shape:
    """A file of exactly so many bytes, with `filler` over and over in place of the frame's %s."""

    def shape(size: int) -> str:
        times, rest = divmod(size - len(frame) + 2, len(filler))
        return frame % (filler * times) + " " * rest

    return shape


def documents(size: int) -> str:
    one = HEAD.replace("name: a", "name: a%07d") + "  any:\n" + "  - name: an item of the usual length\n" * 25 + "---\n"
    return ("".join(one % number for number in range(size // len(one % 0) - 1)) + box("1")).ljust(size)


def keys(nodes: int, pair: str) -> str:
    """Keys and values of so many nodes, counting their mapping."""
    count, odd = divmod(nodes - 3, 2)
    return "".join(pair % (f"k{number}", 1) for number in range(count)) + pair % ("z", [1] * odd)


def aliases(nodes: int) -> str:
    times, rest = divmod(nodes - FRAME_NODES - 1, 1000)
    return box(f"[&a [{'1, ' * 999}], {'*a, ' * (times - 1)}{'1, ' * rest}]")


def expanding(count: int) -> str:
    """The aliases of each document stand for three million characters."""
    return "---\n".join(aliases(NODES).replace("name: a", f"name: a{number}") for number in range(count))


def nested(depth: int, opening: str = "[", closing: str = "]") -> str:
    return opening * (depth - 2) + "1" + closing * (depth - 2)


def indented(depth: int) -> str:
    return "".join(f"\n{' ' * (3 + level)}a:" for level in range(depth - 2)) + " 1"


def chained(depth: int) -> str:
    return "\n  - &a0 [1]" + "".join(f"\n  - &a{level + 1} [*a{level}]" for level in range(depth - 4))


FILES: dict[str, Shape] = {
    "one plain scalar": filled(box("%s"), "word-"),
    "one scalar of digits": filled(box("%s"), "1"),
    "one scalar of escapes": filled(box('"%s"'), "\\\\"),
    "one block of short lines": filled(box("|%s"), "\n   a"),
    "one JSON string": filled(JSON % '"%s"', "a\\n"),
    "comments": filled(box("1%s"), "\n#"),
    "blank lines": filled(box("1%s"), "\n"),
    "a Secret's value": filled(
        "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData:\n  a: %s\n---\n" + box("1"), "data "
    ),
    "many documents": documents,
}
NODE_SHAPES: dict[str, Shape] = {
    "block keys": lambda nodes: box(keys(nodes - FRAME_NODES, "\n    %s: %s")),
    "flow keys": lambda nodes: box("{" + keys(nodes - FRAME_NODES, "%s: %s, ") + "}"),
    "block list": lambda nodes: box("\n  - a" * (nodes - FRAME_NODES - 1)),
    "flow lists 190 deep": lambda nodes: box("[" * 190 + "[]," * (nodes - FRAME_NODES - 190) + "]" * 190),
    "JSON keys": lambda nodes: JSON % ("{" + keys(nodes - FRAME_NODES, ', "%s": %s')[1:] + "}"),
    "aliases": aliases,
}
DEPTHS: dict[str, Shape] = {
    "flow lists": lambda depth: box(nested(depth)),
    "block mappings": lambda depth: box(indented(depth)),
    "JSON": lambda depth: JSON % nested(depth, '{"a": ', "}"),
    "aliases": lambda depth: box(chained(depth)),
}
# Far more than a million nodes fit in a file, so these are refused on both sides: quickly, is the point.
CROWDED: dict[str, Shape] = {
    "JSON lists": filled(JSON % "[%s1]", "[],"),
    "JSON numbers": filled(JSON % "[%s1]", "1.5,"),
    "block list": filled(box("%s"), "\n  - a"),
}


def edge(
    shape: Shape,
    limit: int,
    refusal: str,
    folder: Path,
    schema: dict[str, Any] = ANYTHING,
    found: str = FOUND,
    options: tuple[str, ...] = (),
) -> Iterator[Outcome]:
    (folder / "crd.json").write_text(crd(schema))
    for size, words in ((limit, found), (limit + 1, refusal)):
        (folder / "box.yaml").write_text(shape(size))
        yield check(folder, ["box.yaml", "--crds", "crd.json", *options], 1, words)


def update(refusal: str, folder: Path) -> Iterator[Outcome]:
    (folder / "old.yaml").write_text(DEPTHS["JSON"](NESTING).replace('"big"', "1"))
    return edge(DEPTHS["JSON"], NESTING, refusal, folder, options=("--old", "old.yaml"))


def with_rules(schema: dict[str, Any], *rules: str) -> dict[str, Any]:
    return schema | {"x-kubernetes-validations": [{"rule": rule, "message": "the last rule ran"} for rule in rules]}


def cost(searches: int, limit: int, refusal: str, folder: Path) -> Iterator[Outcome]:
    """Each search costs a tenth of the text's length times a tenth of the length of what is sought."""
    rules = [f"!self.contains('{number:b>1000}')" for number in range(searches)]
    (folder / "crd.json").write_text(crd(with_rules({"type": "string", "maxLength": 200_000}, *rules, "self == ''")))
    for share, words in ((0.999, "the last rule ran"), (1.001, refusal)):
        (folder / "box.yaml").write_text(f"{HEAD}  any: {'a' * int(share * limit / searches / 10)}\n")
        yield check(folder, ["box.yaml", "--crds", "crd.json"], 1, words)


def loop(folder: Path) -> Iterator[Outcome]:
    """The slowest way to spend: each of the n * n steps costs 5."""
    (folder / "crd.json").write_text(crd(with_rules(NUMBERS, "self.all(a, self.all(b, b > 0))", "self == []")))
    for items, words in ((446, "the last rule ran"), (448, f"limit of {CALL_LIMIT:,}")):
        (folder / "box.yaml").write_text(f"{HEAD}  any: {[1] * items}\n")
        yield check(folder, ["box.yaml", "--crds", "crd.json"], 1, words)


def trials() -> Iterator[tuple[str, Trial]]:
    too_large, too_deep, too_many = f"limit of {BYTES:,}", f"more than {NESTING} levels", f"more than {NODES:,} nodes"
    for name, shape in FILES.items():
        yield f"file 64 MiB: {name}", partial(edge, shape, BYTES, too_large)
    for name, shape in CROWDED.items():
        yield f"file 64 MiB: too many nodes, {name}", partial(edge, shape, BYTES, too_large, found=too_many)
    yield "file 64 MiB: aliases in many documents", partial(edge, expanding, 22, f"more than {BYTES:,} characters")
    most = DEFAULT_LIMITS.documents
    yield (
        "documents 1,048,576: empty",
        partial(edge, lambda count: box("1") + "---\n" * count, most, f"{most:,} documents"),
    )
    for name, shape in NODE_SHAPES.items():
        yield f"nodes 1,000,000: {name}", partial(edge, shape, NODES, too_many)
    for name, shape in DEPTHS.items():
        yield f"nesting 200: {name}", partial(edge, shape, NESTING, too_deep)
    deep = partial(edge, lambda depth: f"{HEAD}  any: {indented(depth)}\n", NESTING, too_deep)
    compared = with_rules({"type": "object", "properties": {"a": ANYTHING}}, "self != self")
    yield "nesting 200: through CEL", partial(deep, schema=compared, found="the last rule ran")
    yield "nesting 200: as an update", partial(update, too_deep)
    maps: dict[str, Any] = {"type": "string"}
    for _ in range(NESTING - 11):  # as deep as the CRD's own nesting allows
        maps = {"type": "object", "additionalProperties": maps}
    for format in ("text", "json", "markdown", "sarif", "junit", "gitlab", "github"):
        trial = partial(deep, schema=maps, found="a.a.a.a", options=("--format", format))
        yield f"nesting 200: a finding at the bottom, as {format}", trial
    yield "CEL call 1,000,000: one search", partial(cost, 1, CALL_LIMIT, f"limit of {CALL_LIMIT:,}")
    yield "CEL call 1,000,000: a loop in a loop", loop
    yield "CEL object 10,000,000: twenty searches", partial(cost, 20, OBJECT_LIMIT, "cost budget")
