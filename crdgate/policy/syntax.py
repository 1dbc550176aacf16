"""The shorthands of a pack's YAML: paths with wildcards, and a single value in place of a list."""

import re
from typing import Any, NamedTuple

from crdgate.config.validation import refusal
from crdgate.policy.paths import Pattern, Wildcard
from crdgate.source.manifests import Document

_STEP = re.compile(
    r"""\.(?P<name>[^\s.\[\]*"']+|\*)|\.?\[(?:(?P<index>[0-9]{1,9}|\*)|"(?P<a>[^"]+)"|'(?P<b>[^']+)')]"""
)


class FieldRef(NamedTuple):
    """A field that a rule names, and the line that names it. Several patterns are alternatives."""

    patterns: tuple[Pattern, ...]
    source: Document


def as_list(value: Any) -> list[Any]:
    return value if type(value) is list else [] if value is None else [value]


def item_documents(source: Document, key: str | None = None) -> list[Document]:
    """Each item of a list, or the one value that stands in its place."""
    source = source if key is None else source.child((key,))
    if type(source.value) is list:
        return [source.child((index,)) for index in range(len(source.value))]
    return [] if source.value is None else [source]


def pattern_at(source: Document, text: str | None = None) -> Pattern:
    """Parses the path that `source` holds, or else `text`. Raises CouldNotRun at the line of `source`."""
    text = source.value if text is None else text
    steps: list[str | int | Wildcard] = []
    dotted, at = f".{text}", 0
    while at < len(dotted):
        step = _STEP.match(dotted, at)
        if step is None:
            advice = 'Write it as spec.rules[*].name or metadata.labels["a.b/c"].'
            raise refusal(source, (), f"{text!r} is not a path. {advice}")
        if step["index"]:
            steps.append(Wildcard.ITEM if step["index"] == "*" else int(step["index"]))
        else:
            steps.append(Wildcard.VALUE if step["name"] == "*" else step["name"] or step["a"] or step["b"])
        at = step.end()
    return tuple(steps)


def field_ref(source: Document) -> FieldRef:
    return FieldRef((pattern_at(source),), source)
