"""Puts untrusted text into Markdown.

Backslashes are not enough: forges look for mentions, references and links after rendering, and spare only code.
"""

import re

from crdgate.report.terminal import inert

_TOKEN = re.compile(r"(?P<open>\(?)(?:`(?P<quoted>[^`]+)`|(?P<word>\S+?))(?P<close>[.,;:?)]*)(?=\s|$)")
_PLAIN_WORD = re.compile(r"[A-Za-z]+(?:['-][A-Za-z]+)*|[0-9]{1,3}(?:,[0-9]{3})*|[0-9]{1,6}")
_LIKE_A_COMMIT = re.compile(r"[a-fA-F]{7}")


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
    """Plain words stay as they are, and all else becomes code. For the middle of a line: `1.` would start a list."""
    return _TOKEN.sub(_token, inert(text))


def _token(match: re.Match[str]) -> str:
    word = match["word"]
    if word and _PLAIN_WORD.fullmatch(word) and not _LIKE_A_COMMIT.search(word):
        return match[0]
    return match["open"] + code(word or match["quoted"]) + match["close"]


def _more_ticks_than(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
