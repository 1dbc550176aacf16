"""Regular expressions: users' patterns, and crdgate's own.

Users' patterns run on RE2, as in Go: Python's `re` has another syntax, and backtracks. crdgate's own compile on
first use, and their character classes are ASCII, as in Go.
"""

import functools
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from crdgate.core.syntax.quoting import utf8

SPACE = r"[\t\n\f\r ]"  # Go's \s has no vertical tab


@functools.cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def matcher(pattern: str) -> Callable[[str], bool]:
    """A test that the whole text matches."""
    return lambda text: compiled(pattern).fullmatch(text) is not None


@lru_cache(maxsize=4096)
def compile_pattern(pattern: str) -> Callable[[str], bool]:
    """Returns a test of whether a text contains the pattern. Raises ValueError for a pattern that Go refuses."""
    search = _program(pattern).search
    # The same few values recur through a repository, and a call into RE2 costs far more than a look-up.
    cached_search = lru_cache(maxsize=512)(lambda text: search(utf8(text)) is not None)
    return lambda text: cached_search(text) if len(text) < 256 else search(utf8(text)) is not None


def find_all(pattern: str, text: str) -> Iterator[str]:
    """Go's FindAllString: an empty match counts neither right after another match nor inside a character."""
    raw = utf8(text)
    spans = (match.span() for match in _program(pattern).finditer(raw))
    return _pieces(raw, spans)


def _pieces(raw: bytes, spans: Iterator[tuple[int, int]]) -> Iterator[str]:
    previous_end = -1
    for start, end in spans:
        if start < end or (start != previous_end and not b"\x80" <= raw[start : start + 1] < b"\xc0"):
            yield raw[start:end].decode(errors="replace")
        previous_end = end


@lru_cache(maxsize=4096)
def _program(pattern: str) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.max_mem = 64 << 20  # Go takes larger programs than RE2's default allows
    try:
        return re2.compile(utf8(pattern), options)
    except re2.error as error:
        reason = error.args[0]
        raise ValueError(reason.decode(errors="replace") if isinstance(reason, bytes) else reason) from None
