"""Regular expressions as Go reads them. Python's `re` has another syntax, and backtracks."""

from collections.abc import Callable
from functools import lru_cache


@lru_cache(maxsize=4096)
def compile_pattern(pattern: str) -> Callable[[str], bool]:
    """Gives a test of whether the pattern is found in a text. Raises ValueError for a pattern that Go refuses."""
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.max_mem = 64 << 20  # Go takes larger programs than RE2's default allows
    try:
        search = re2.compile(_utf8(pattern), options).search
    except re2.error as error:
        reason = error.args[0]
        raise ValueError(reason.decode(errors="replace") if isinstance(reason, bytes) else reason) from None

    # The same few values recur through a repository, and a call into RE2 costs far more than a look-up.
    remembered = lru_cache(maxsize=512)(lambda text: search(_utf8(text)) is not None)
    return lambda text: remembered(text) if len(text) < 256 else search(_utf8(text)) is not None


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")
