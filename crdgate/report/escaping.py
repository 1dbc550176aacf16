"""Makes untrusted text safe to show in a terminal and in Markdown.

In Markdown, backslashes are not enough: forges look for mentions, references and links after rendering, and skip only
code.
"""

import re
import unicodedata

# Controls, invisible formatting (bidi overrides among it), lone surrogates, line and paragraph separators.
_ACTIVE_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
_TOKEN = re.compile(r"(?P<open>\(?)(?:`(?P<quoted>[^`]+)`|(?P<word>\S+?))(?P<close>[.,;:?)]*)(?=\s|$)")
_PLAIN_WORD = re.compile(r"[A-Za-z]+(?:['-][A-Za-z]+)*|[0-9]{1,3}(?:,[0-9]{3})*|[0-9]{1,6}")
_LIKE_A_COMMIT = re.compile(r"[a-fA-F]{7}")


def inert(text: str) -> str:
    """One line of plain text, with control and invisible characters escaped, as in `\\x1b`."""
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


def code(text: str) -> str:
    text = inert(text)
    ticks = _more_ticks_than(text, 1)
    padding = " " if "`" in text or not text else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def code_block(lines: list[str]) -> str:
    """The lines must be inert already."""
    body = "\n".join(lines)
    ticks = _more_ticks_than(body, 3)
    return f"{ticks}\n{body}\n{ticks}"


def prose(text: str) -> str:
    """Keeps plain words, and turns all else into code. Only for the middle of a line: `1.` would start a list."""
    return _TOKEN.sub(_token, inert(text))


def _token(match: re.Match[str]) -> str:
    word = match["word"]
    if word and _PLAIN_WORD.fullmatch(word) and not _LIKE_A_COMMIT.search(word):
        return match[0]
    return match["open"] + code(word or match["quoted"]) + match["close"]


def _more_ticks_than(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
