"""Makes untrusted text safe to show, and measures it."""

import unicodedata

# Controls, invisible formatting (bidi overrides among it), lone surrogates, line and paragraph separators.
_ACTIVE_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})


def inert(text: str) -> str:
    """One line of plain text: whatever a terminal would act on is spelt out, as `\\x1b`."""
    if text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in _ACTIVE_CATEGORIES else char for char in text)


def cells(text: str) -> int:
    """How many terminal columns inert text takes."""
    return len(text) if text.isascii() else sum(map(_char_cells, text))


def _char_cells(char: str) -> int:
    if unicodedata.category(char) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(char) in ("W", "F") else 1
