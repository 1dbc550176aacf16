"""libyaml's events, corrected in the three places where kubectl's older port of it reads otherwise."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from yaml import CollectionEndEvent, CollectionStartEvent, ScalarEvent
from yaml._yaml import CParser

from crdgate.source.manifests.faults import refused

# To kubectl `[a:]` holds the text `a:`. libyaml refuses it, so it is shown another character there.
_LAST_COLON = re.compile(r":(?=[,\]}])(?<=[\w:/=.-]:)")
_STAND_IN = "\U0010fffd"
_ESCAPED_SLASH = re.compile(r"(?<!\\)(?:\\\\)*+\\/")


def event_reader(text: str, offset: int) -> Callable[[], Any]:
    """Gives a function that returns the next event of `text`, which starts at `offset` in its file."""
    if "?" in text or "\\/" in text or _LAST_COLON.search(text):
        return _corrected(text, offset).__next__
    return CParser(text).get_event


def _corrected(text: str, offset: int) -> Iterator[Any]:
    shown, colons = (text, 0) if _STAND_IN in text else _LAST_COLON.subn(_STAND_IN, text)
    next_event: Any = CParser(shown).get_event
    flow_depth = 0
    while event := next_event():
        if type(event) is ScalarEvent:
            scalar: Any = event
            if colons:
                scalar.value = scalar.value.replace(_STAND_IN, ":")
            if flow_depth and not scalar.style and "?" in scalar.value:
                cause = "an unquoted value inside `[ ]` or `{ }` cannot hold a `?`"
                raise refused(offset + scalar.start_mark.index, cause, "quote the value")
            if scalar.style == '"' and (
                slash := _ESCAPED_SLASH.search(text, scalar.start_mark.index, scalar.end_mark.index)
            ):
                cause = "`\\/` is an unknown escape in YAML"
                raise refused(offset + slash.end() - 2, cause, "use single quotes, or remove the backslash")
        elif isinstance(event, CollectionStartEvent):
            flow_depth += bool(event.flow_style)
        elif flow_depth and isinstance(event, CollectionEndEvent):
            flow_depth -= 1
        yield event
