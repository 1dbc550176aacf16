"""Small readers for the parts of a pack."""

from typing import Any, NamedTuple

from crdgate.config.validation import refusal
from crdgate.policy.paths import Pattern, parse_pattern
from crdgate.source.manifests import Document


class FieldRef(NamedTuple):
    """A field that a rule names, and where it does. With several patterns, it stands for any of them."""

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
    try:
        return parse_pattern(source.value if text is None else text)
    except ValueError as error:
        raise refusal(source, (), str(error)) from None


def field_ref(source: Document) -> FieldRef:
    return FieldRef((pattern_at(source),), source)
