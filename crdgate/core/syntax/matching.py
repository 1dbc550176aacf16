"""Patterns that compile on first use. Classes such as \\d are ASCII, as in Go."""

import functools
import re
from collections.abc import Callable

SPACE = r"[\t\n\f\r ]"  # Go's \s has no vertical tab


@functools.cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def matcher(pattern: str) -> Callable[[str], bool]:
    """A test that the whole text matches."""
    return lambda text: compiled(pattern).fullmatch(text) is not None
