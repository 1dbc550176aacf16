"""Fills an ApplicationSet's parameters into text: fasttemplate, and Go templates that need no control flow."""

import json
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

_FAST_TAG = re.compile(r"\{\{([^{}]*)\}\}")
_STRING = r""""(?:[^"\\]|\\.)*+"|`[^`]*+`"""
_ACTION = re.compile(rf"""\{{\{{(-\s)?((?:{_STRING}|[^"`{{}}])*?)(\s-)?\}}\}}""")
_TOKEN = re.compile(rf"{_STRING}|[()|]|[^\s()|]+")
_FIELD = re.compile(r"\.|(\.\w+)+")
_MAX_LENGTH = 1_000_000
_MAX_TOKENS = 100


class NotEvaluated(Exception):
    """crdgate cannot evaluate the template. The message is the reason."""


class MissingKey(Exception):
    """The template names a missing parameter, which Argo CD refuses."""


def normalized(name: str) -> str:
    return re.sub(r"[^-a-z0-9.]", "-", name.lower())[:253].strip("-.")


def _printed(value: Any) -> str:
    if type(value) in (dict, list) or value is None:
        raise NotEvaluated("its template prints a parameter that is missing or is not plain text")
    return str(value).lower() if type(value) is bool else str(value)


def _index(value: Any, *steps: Any) -> Any:
    for step in steps:
        value = value.get(step) if type(value) is dict else value[step]
    return value


def _dig(*arguments: Any) -> Any:
    *steps, default, value = arguments
    for step in steps:
        if step not in value:
            return default
        value = value[step]
    return value


def _printf(form: str, *values: Any) -> str:
    pieces = re.split("%[sv]", form)
    if "%" in "".join(pieces):
        raise ValueError(form)
    return "".join(a + b for a, b in zip(pieces, [*map(_printed, values), ""], strict=True))


def _replace(old: str, new: str, text: str) -> str:
    if text.count(old) * len(new) > _MAX_LENGTH:
        raise ValueError(old)
    return text.replace(old, new)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "base": lambda path: posixpath.basename(path.rstrip("/")),
    "default": lambda default, value=None: value or default,
    "dig": _dig,
    "dir": lambda path: posixpath.dirname(path) or ".",
    "index": _index,
    "lower": str.lower,
    "normalize": normalized,
    "or": lambda *values: next(filter(None, values), values[-1]),
    "printf": _printf,
    "quote": lambda value: json.dumps(_printed(value), ensure_ascii=False),
    "replace": _replace,
    "toJson": lambda value: json.dumps(value, sort_keys=True, separators=(",", ":")),
    "toString": _printed,
    "trim": str.strip,
    "trimPrefix": lambda prefix, text: text.removeprefix(prefix),
    "trimSuffix": lambda suffix, text: text.removesuffix(suffix),
    "trunc": lambda length, text: text[:length] if length >= 0 else text[length:],
    "upper": str.upper,
}


@dataclass(frozen=True)
class Parameters:
    """What a generator gives for one Application."""

    values: dict[str, Any]
    go: bool
    strict: bool = False  # missingkey=error
    gap: str | None = None  # why there are more parameters than these, which cannot be known

    def fill(self, text: str) -> str:
        if "{{" not in text:
            return text
        return self._fill_go(text) if self.go else _FAST_TAG.sub(self._fill_tag, text)

    def _fill_tag(self, tag: re.Match[str]) -> str:
        name = tag[1].strip()
        if name in self.values:
            return _printed(self.values[name])
        if self.gap:
            raise NotEvaluated(self.gap)
        return tag[0]

    def _fill_go(self, text: str) -> str:
        pieces, position = [], 0
        while (start := text.find("{{", position)) >= 0:
            action = _ACTION.match(text, start)
            if action is None:
                raise NotEvaluated("its template has an action that cannot be read")
            pieces.append(text[position:start].rstrip() if action[1] else text[position:start])
            if not action[2].startswith("/*"):
                pieces.append(_printed(self._evaluate(action[2])))
            position = len(text) - len(text[action.end() :].lstrip()) if action[3] else action.end()
        return "".join([*pieces, text[position:]])

    def _evaluate(self, action: str) -> Any:
        tokens = _TOKEN.findall(action)[::-1]
        try:
            if len(tokens) <= _MAX_TOKENS:
                value = self._pipeline(tokens)
                if not tokens:
                    return value
        except (TypeError, ValueError, LookupError, AttributeError):
            pass
        raise NotEvaluated("its template has an action that cannot be worked out")

    def _pipeline(self, tokens: list[str]) -> Any:
        piped: list[Any] = []
        while True:
            function = _FUNCTIONS[tokens.pop()] if tokens[-1] in _FUNCTIONS else None
            arguments = []
            while tokens and tokens[-1] not in ("|", ")"):
                arguments.append(self._operand(tokens))
            if function:
                value = function(*arguments, *piped)
            else:
                (value,) = (*arguments, *piped)
            if type(value) is str and len(value) > _MAX_LENGTH:
                raise ValueError
            if tokens[-1:] != ["|"]:
                return value
            tokens.pop()
            piped = [value]

    def _operand(self, tokens: list[str]) -> Any:
        token = tokens.pop()
        if token == "(":
            value = self._pipeline(tokens)
            tokens.pop()
            return value
        if token[0] == "`":
            return token[1:-1]
        if token[0] == '"' or re.fullmatch("-?[0-9]+|true|false", token):
            return json.loads(token)
        if _FIELD.fullmatch(token.removeprefix("$")):
            return self._field(token.removeprefix("$"))
        word = token if token.isidentifier() else "a variable"
        raise NotEvaluated(f"its template uses {word}, which is not evaluated")

    def _field(self, field: str) -> Any:
        value: Any = self.values
        if self.gap and field == ".":
            raise NotEvaluated(self.gap)
        for step in filter(None, field.split(".")):
            if type(value) is not dict or step not in value:
                if self.gap:
                    raise NotEvaluated(self.gap)
                if self.strict:
                    raise MissingKey(field)
                return None
            value = value[step]
        return value
