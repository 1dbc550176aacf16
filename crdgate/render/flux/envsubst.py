"""The `${...}` forms that Flux expands. Where Flux differs from bash, this follows Flux."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase

_START = re.compile(r"\$[${]")
_HEAD = re.compile(r"\$\{(#?)(\w*)(:[-=?+]|=|:|,,?|\^\^?|/[/#%]?|##?|%%?|)")
_DEFAULTS = frozenset((":-", ":=", ":?", ":+", "="))
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_MAX_NESTING = 50
_MAX_LENGTH = 4 * 1024 * 1024  # more than any object that a cluster stores


class BadSubstitution(Exception):
    """Flux would fail on the expression. The message quotes nothing of the input."""


@dataclass(frozen=True)
class Opaque:
    """Stands for a whole expression whose value cannot be worked out."""

    text: str


# Given a variable's name, and whether the expression has a default.
Resolve = Callable[[str, bool], str | Opaque]


def expand(text: str, resolve: Resolve) -> str:
    parts, at, length = [], 0, 0
    while start := _START.search(text, at):
        parts.append(text[at : start.start()])
        value, at = ("$", start.end()) if start[0] == "$$" else _expression(text, start.start(), resolve, 0)
        parts.append(value.text if isinstance(value, Opaque) else value)
        length = _bounded(length + len(parts[-1]))
    return "".join(parts) + text[at:]


def _expression(text: str, at: int, resolve: Resolve, depth: int) -> tuple[str | Opaque, int]:
    head = _HEAD.match(text, at)
    if head is None or not head[2]:
        raise BadSubstitution("`${` is not followed by a variable's name")
    if depth > _MAX_NESTING:
        raise BadSubstitution("the expressions are nested too deeply")
    counts, name, operator = head.groups()
    value, at = resolve(name, operator in _DEFAULTS), head.end()
    unused = operator in _DEFAULTS and value != ""
    arguments: list[str | Opaque] = []
    if operator[:1] not in ("", ",", "^") and not counts:
        inner: Resolve = (lambda _name, _default: "") if unused else resolve
        replaces = operator[0] == "/"
        separator = "/" if replaces else ":" if operator == ":" else "}"
        argument, at = _argument(text, at, separator if replaces else separator + "}", inner, depth, replaces)
        arguments.append(argument)
        if separator != "}" and text.startswith(separator, at):
            argument, at = _argument(text, at + 1, "}", inner, depth, replaces)
            arguments.append(argument)
    if not text.startswith("}", at) or (counts and operator):
        raise BadSubstitution("a `${` has no closing brace where Flux expects one")
    if isinstance(value, Opaque) or unused:
        return value, at + 1
    if opaque := [part for part in arguments if isinstance(part, Opaque)]:
        return opaque[0], at + 1
    return str(len(value.encode(errors="replace"))) if counts else _apply(operator, value, *map(str, arguments)), at + 1


def _argument(text: str, at: int, ends: str, resolve: Resolve, depth: int, escapes: bool) -> tuple[str | Opaque, int]:
    parts: list[str | Opaque] = []
    while at < len(text) and text[at] not in ends:
        part: str | Opaque
        if text.startswith("${", at):
            part, at = _expression(text, at, resolve, depth + 1)
        elif escapes and text.startswith(("\\/", "\\\\"), at):
            part, at = text[at + 1], at + 2
        else:
            part, at = text[at], at + 1
        parts.append(part)
    pieces = [part.text if isinstance(part, Opaque) else part for part in parts]
    _bounded(sum(map(len, pieces)))
    joined = "".join(pieces)
    return Opaque(joined) if any(isinstance(part, Opaque) for part in parts) else joined, at


def _apply(operator: str, value: str, first: str = "", second: str | None = None) -> str:
    if operator in _DEFAULTS:
        return first
    match operator:
        case "^":
            return value[:1].upper() + value[1:]
        case "^^":
            return value.upper()
        case ",":
            return value[:1].lower() + value[1:]
        case ",,":
            return value.lower()
        case ":":
            return _substring(value, first, second)
        case "#" | "##" | "%" | "%%":
            return _trim(operator, value, first)
        case "/" | "//" | "/#" | "/%":
            return _replace(operator, value, first, second or "")
    return value


def _replace(operator: str, value: str, old: str, new: str) -> str:
    if operator == "/#":
        return new + value.removeprefix(old) if value.startswith(old) else value
    if operator == "/%":
        return value.removesuffix(old) + new if value.endswith(old) else value
    _bounded(value.count(old) * len(new))
    return value.replace(old, new, 1 if operator == "/" else -1)


def _substring(value: str, position: str, length: str | None) -> str:
    if not _INTEGER.fullmatch(position) or (length is not None and not _INTEGER.fullmatch(length)):
        return value
    return value[int(position) :][: None if length is None else int(length)]


def _trim(operator: str, value: str, pattern: str) -> str:
    sizes = range(len(value) + 1)
    for size in reversed(sizes) if len(operator) == 2 else sizes:
        cut = size if operator[0] == "#" else len(value) - size
        trimmed, kept = (value[:cut], value[cut:]) if operator[0] == "#" else (value[cut:], value[:cut])
        if fnmatchcase(trimmed, pattern):
            return kept
    return value


def _bounded(length: int) -> int:
    if length > _MAX_LENGTH:
        raise BadSubstitution("the result is larger than a cluster can store")
    return length
