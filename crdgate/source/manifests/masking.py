"""Hides a Secret's values from frames, and keeps every other character in its column.

Findings point at mistakes, and a mistake can put a value anywhere: under `stringdata`, one indent out, in a
comment. So inside a Secret everything is hidden but what is known to be harmless.
"""

import re
from collections.abc import Iterator

from crdgate.core.credentials import Span
from crdgate.core.masking import blank
from crdgate.source.manifests.positions import Node

_MENTION = re.compile(
    r"""kind[\s\\"':=]*(?:[&!]\S{1,80}\s+["']?)?secret(?:list)?\b|string_?data|secretGenerator"""
    r"""|type[\s\\"':]*(?:opaque|kubernetes\.io/)|&\S{1,80}\s+["']?secret\b""",
    re.IGNORECASE,
)
_MENTION_WORDS = ("ecret", "gdata", "g_data", "opaque", "ubernete")  # every mention has one
# For text in lower case. A pattern that starts with a word is searched many times faster.
_DATA_KEY = re.compile(r"""data(?:(?<![a-z]data)|(?<=stringdata)(?<![a-z]stringdata))\\?["']?\s*:""")
_CONFIG_MAP = re.compile(r"^kind: *ConfigMap *$", re.MULTILINE)
_HARMLESS_START = re.compile(
    r"""(?:apiVersion|kind): *[\w./]+ *$|(?:<{7}|={7}|>{7}|-{3})(?= |$)|[ \t{}\[\],]*$"""
    r"""|[ \t]*(?:- +)?(?:"?(?:apiVersion|kind|metadata|name|namespace|type|data|stringData)"?:(?= |$))?"""
)
_HARMLESS_FIELDS = ("apiversion", "kind", "type", "immutable")
_HARMLESS_METADATA = ("name", "namespace", "generateName")
_OWN_KIND_SECRET = re.compile(r"\nkind:.*secret")
_KEY_NAME = re.compile(r"[\w./<-]*")
_COMMENT = re.compile(r"#.*")


def mentions_secret(text: str) -> bool:
    lower = text.lower()  # looking for a word is many times quicker than the pattern
    return any(word in lower for word in _MENTION_WORDS) and bool(_MENTION.search(text))


def has_nothing_to_hide(text: str) -> bool:
    """For plain block style, where no escape, tag or alias can spell a word. A reference to a Secret is harmless."""
    words = f"\n{text.lower()}"
    if "secret" not in words:
        words = words.replace("metadata", " ")
    elif _OWN_KIND_SECRET.search(words) or "secretlist" in words or "secretgenerator" in words:
        return False
    return "data" not in words.replace("\nmetadata:", "\n") and not ("#" in text and mentions_secret(text))


def mask_unread(text: str, file_mentions_secret: bool) -> str:
    """Masks a document that could not be parsed, where a key cannot be told from a line of a value."""
    if not file_mentions_secret and (not _DATA_KEY.search(text.lower()) or _CONFIG_MAP.search(text)):
        return text
    lines = []
    for line in text.split("\n"):
        harmless = _HARMLESS_START.match(line)
        kept = harmless.end() if harmless else 0
        lines.append(blank(line, [(kept, len(line))]))
    return "\n".join(lines)


def mask(text: str, offset: int, root: Node, near_a_secret: bool) -> str:
    """Masks a parsed document, whose text starts at `offset` in its file."""
    nodes = [node for _, node in root.walk()]
    secret_nodes = [secret for node in nodes for secret in _secret_nodes(node)]
    # A stray `---` can cut a Secret's values off from its kind.
    kind = _kind(root)
    if kind == "secret" or (not kind and (near_a_secret or "data" in (root.fields or ()))):
        secret_nodes.append(root)
    spans = [(node.start, node.end) for node in _nodes_to_hide(secret_nodes)]
    spans += [(node.start, node.end) for node in nodes if node.text and _embeds_secret(node.text)]
    if secret_nodes or mentions_secret(text):
        spans += _comments(text, offset, nodes, everywhere=bool(secret_nodes))
    return blank(text, ((max(start - offset, 0), end - offset) for start, end in spans))


def _kind(node: Node) -> str:
    return (_text(node, "kind") or _text(node, "Kind")).strip().lower()


def _text(node: Node, name: str) -> str:
    field = (node.fields or {}).get(name)
    return (field[1].text or "") if field else ""


def _secret_nodes(node: Node) -> Iterator[Node]:
    """The parts of this mapping, itself included, whose values are secret."""
    if not node.fields:
        return
    kind, names = _kind(node), {name.lower() for name in node.fields}
    # `{kind: Secret, name: tls}` only refers to one, and a CRD's schema may describe a `stringData` field.
    if kind == "secret" and names & {"metadata", "data", "stringdata"}:
        yield node
    elif "data" in node.fields and kind != "configmap" and _text(node, "apiVersion") == "v1":
        yield _wrapped(node.fields["data"][1])  # its kind is missing or misspelt
    elif "value" in node.fields and _text(node, "path").startswith(("/data", "/stringData")):
        yield _wrapped(node.fields["value"][1])  # a JSON patch
    for name, (_, value) in node.fields.items():
        if name == "items" and kind == "secretlist":
            yield from value.children
        elif name == "secretGenerator" or (name.lower() == "stringdata" and not _is_schema(value)):
            yield _wrapped(value)


def _is_schema(node: Node) -> bool:
    return "additionalProperties" in (node.fields or ())


def _wrapped(node: Node) -> Node:
    """Puts the node in a list, so that none of its keys passes for a Secret's own `type` or `kind`."""
    wrapper = Node(node.start, node.start)
    wrapper.children = [node]
    return wrapper


def _nodes_to_hide(secret_nodes: list[Node]) -> Iterator[Node]:
    pending: list[Node] = []
    for secret in set(secret_nodes):
        pending += [secret] if secret.fields is None else _unless_harmless(secret)
    seen: set[Node] = set()
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        if node.text is not None:
            yield node
        elif node.fields is None:
            pending += node.children
        else:
            for key, value in node.pairs():
                # In `{password:hunter2}` and `{password: a,b}` the value, or some of it, is read as a key.
                if not _KEY_NAME.fullmatch(key.text or "") or (node.style and value.start == value.end):
                    yield key
                pending.append(value)


def _unless_harmless(secret: Node) -> Iterator[Node]:
    for key, value in secret.pairs():
        if not _KEY_NAME.fullmatch(key.text or ""):
            yield key
        if key.text == "metadata" and value.fields is not None:
            for inner, field in value.pairs():
                if inner.text in ("labels", "annotations") and field.fields is not None:
                    for name, text in field.pairs():
                        if text.text is None or (name.text or "").endswith(("last-applied-configuration", "/original")):
                            yield text
                elif inner.text not in _HARMLESS_METADATA or field.text is None or "\n" in field.text:
                    yield field
        elif (key.text or "").lower() not in _HARMLESS_FIELDS or value.text is None or " " in value.text:
            yield value


def _embeds_secret(text: str) -> bool:
    """Whether a string holds a Secret's manifest, as an inline patch does."""
    return bool(_DATA_KEY.search(text.lower()) and _MENTION.search(text))


def _comments(text: str, offset: int, nodes: list[Node], everywhere: bool) -> Iterator[Span]:
    """The comments of a document that holds a Secret, or that has one commented out."""
    scalars = {child for node in nodes for child in (node, *node.children) if child.text is not None}
    gaps, done = [], 0
    for start, end in sorted((node.start - offset, node.end - offset) for node in scalars):
        gaps.append((done, start))
        done = max(done, end)
    comments = [match for gap in (*gaps, (done, len(text))) for match in _COMMENT.finditer(text, *gap)]
    if everywhere or any(_MENTION.search(comment[0]) for comment in comments):
        yield from ((offset + comment.start() + 1, offset + comment.end()) for comment in comments)
