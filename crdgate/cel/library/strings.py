"""cel-go's string functions (version 2), and Kubernetes' `find` and `findAll`. Positions count code points."""

from itertools import islice
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from crdgate.cel.errors import CelError
from crdgate.cel.library.common import MAX_CHARACTERS, check_limit, double_scan_cost, regex_cost, scan_cost, walk_cost
from crdgate.cel.registry import function, member
from crdgate.cel.values import no_overload
from crdgate.core.syntax import patterns
from crdgate.core.syntax.quoting import SHORT_ESCAPES

_TO_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)
_TO_UPPER = str.maketrans(ascii_lowercase, ascii_uppercase)
# Unicode's white space. Python's str.strip also strips four separator characters.
_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def _check_index(index: int, last: int) -> None:
    if not 0 <= index <= last:
        raise CelError(f"index out of range: {index}")


@member("charAt", str, int)
def char_at(text: str, index: int) -> str:
    _check_index(index, len(text))
    return text[index : index + 1]


@member("indexOf", str, str, cost=walk_cost)
@member("indexOf", str, str, int, cost=walk_cost)
def index_of(text: str, part: str, start: int = 0) -> int:
    if not part:
        return start
    _check_index(start, start)
    return text.find(part, start)


@member("lastIndexOf", str, str, cost=walk_cost)
def last_index_of(text: str, part: str) -> int:
    return text.rfind(part)


@member("lastIndexOf", str, str, int, cost=walk_cost)
def last_index_from(text: str, part: str, start: int) -> int:
    if not part:
        return start
    _check_index(start, start)
    return text.rfind(part, 0, start + len(part)) if start < len(text) else -1


@member("lowerAscii", str, cost=scan_cost)
def lower_ascii(text: str) -> str:
    return text.lower() if text.isascii() else text.translate(_TO_LOWER)


@member("upperAscii", str, cost=scan_cost)
def upper_ascii(text: str) -> str:
    return text.upper() if text.isascii() else text.translate(_TO_UPPER)


@member("replace", str, str, str, cost=double_scan_cost)
@member("replace", str, str, str, int, cost=double_scan_cost)
def replace(text: str, old: str, new: str, most: int = -1) -> str:
    if len(new) > len(old):
        count = text.count(old) if most < 0 else min(most, text.count(old))
        check_limit(len(text) + count * (len(new) - len(old)), MAX_CHARACTERS)
    return text.replace(old, new, most)


@member("split", str, str, cost=double_scan_cost)
@member("split", str, str, int, cost=double_scan_cost)
def split(text: str, separator: str, most: int = -1) -> list[str]:
    if most == 0:
        return []
    if separator:
        return text.split(separator, max(most - 1, -1))
    return [*text[: most - 1], text[most - 1 :]] if 0 < most < len(text) else list(text)


@member("substring", str, int, cost=scan_cost)
def tail(text: str, start: int) -> str:
    _check_index(start, len(text))
    return text[start:]


@member("substring", str, int, int, cost=scan_cost)
def substring(text: str, start: int, end: int) -> str:
    if start > end:
        raise CelError(f"invalid substring range. start: {start}, end: {end}")
    _check_index(start, len(text))
    _check_index(end, len(text))
    return text[start:end]


@member("trim", str, cost=scan_cost)
def trim(text: str) -> str:
    return text.strip(_SPACE)


def _join_cost(parts: list[Any], separator: str = "") -> int:
    """The server charges by the result's length. Computing that first avoids building a huge string."""
    length = sum(len(part) for part in parts if type(part) is str) + len(separator) * max(len(parts) - 1, 0)
    return (length + 4) // 5


@member("join", list, cost=_join_cost)
@member("join", list, str, cost=_join_cost)
def join(parts: list[Any], separator: str = "") -> str:
    if any(type(part) is not str for part in parts):
        raise no_overload("join", parts)
    return separator.join(parts)


@function("strings.quote", str, cost=scan_cost, since=29)
def quote(text: str) -> str:
    return f'"{text.translate(SHORT_ESCAPES)}"'


def _find_cost(text: str, pattern: str, _most: int = -1) -> int:
    return regex_cost(text, len(pattern))


@member("find", str, str, cost=_find_cost)
def find(text: str, pattern: str) -> str:
    return "".join(find_all(text, pattern, 1))


@member("findAll", str, str, cost=_find_cost)
@member("findAll", str, str, int, cost=_find_cost)
def find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    try:
        found = patterns.find_all(pattern, text)
    except ValueError as error:
        raise CelError(f"Illegal regex: error parsing regexp: {error}") from None
    return list(islice(found, None if most < 0 else most))
