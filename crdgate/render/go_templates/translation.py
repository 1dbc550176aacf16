"""Rewrites a controller's Go template, token by token, so that it means the same to helm. Nothing is evaluated here."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from crdgate.render.go_templates.dialects import Dialect

_FIELDS = re.compile(r"(\$\w*)?((?:\.[^\W\d]\w*)+)")
_TOKEN = r"""/\*.*?(?:\*/|\Z)|"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|`[^`]*+`?|\.?\d[\w.]*|%s|\$?\w+|."""
# Argo CD holds these as maps of text, in which a missing key reads as "".
_LABELS = re.compile(r"\$?\w*\.metadata\.(?:labels|annotations)(\.\w+)?")


class InvalidTemplate(Exception):
    """The controller cannot parse it."""


class Action(NamedTuple):
    before: str  # the text since the last action
    tokens: list[str]
    trims_left: bool = False
    trims_right: bool = False

    @property
    def words(self) -> list[str]:
        return [token for token in self.tokens if not token.isspace()]


class Template:
    def __init__(self, text: str, dialect: Dialect) -> None:
        self._dialect = dialect
        self._actions: list[Action] = []
        left, right = dialect.delimiters
        opening = re.compile(re.escape(left) + r"(-\s)?")
        token = re.compile(rf"(?P<end>(?P<trim>\s-)?{re.escape(right)})|" + _TOKEN % _FIELDS.pattern, re.DOTALL)
        position = 0
        while start := opening.search(text, position):
            tokens = []
            for match in token.finditer(text, start.end()):
                if match["end"]:
                    break
                tokens.append(match[0])
            else:
                raise InvalidTemplate("unclosed action")
            self._actions.append(Action(text[position : start.start()], tokens, bool(start[1]), bool(match["trim"])))
            position = match.end()
        self._rest = text[position:]

    @property
    def is_plain(self) -> bool:
        """Whether each action only prints a parameter."""
        return all(map(self._printed, self._actions))

    def substituted(self, parameters: dict[str, Any]) -> str | None:
        """The result, if each action only prints a parameter that is text."""
        pieces = []
        for action in self._actions:
            value = self._text(action, parameters)
            if value is None:
                return None
            pieces += [action.before, value]
        return "".join([*pieces, self._rest])

    def pattern(self, parameters: dict[str, Any]) -> str:
        pieces: list[str] = []
        for action in self._actions:
            if action.trims_left or action.trims_right or action.words[:1] in (["if"], ["with"], ["range"]):
                return "".join([*pieces, action.before.rstrip(), "*"])
            value = self._text(action, parameters)
            pieces += [action.before, "*" if value is None else value]
        return "".join([*pieces, self._rest])

    def reads(self) -> Iterator[list[str]]:
        """The path of each parameter that it takes from the dot. An empty one stands for all of them."""
        moved = [False]  # for each open block, whether the dot is another value there
        for action in self._actions:
            words = action.words
            if words[:1] in (["end"], ["else"]) and len(moved) > 1:
                moved.pop()
            for previous, token in zip(["", *action.tokens], action.tokens, strict=False):
                fields = _FIELDS.fullmatch(token)
                start = (fields[1] or ".") if fields else token
                if start == "$" or (start == "." and not moved[-1] and previous != ")"):
                    yield fields[2].split(".")[1:] if fields else []
            if words[:1] in (["with"], ["range"], ["define"], ["block"]) or words[:2] == ["else", "with"]:
                moved.append(True)
            elif words[:1] in (["if"], ["else"]):
                moved.append(moved[-1])

    def for_helm(self, scope: str, parameters: dict[str, Any]) -> str:
        """`scope` keeps the templates that it defines apart from all others, as helm has one set of names."""
        root = f"$_root := {literal(parameters, self._dialect)}" if self._dialect.root else '""'
        pieces = ["{{" + root + "}}"]
        for action in self._actions:
            end = " -}}" if action.trims_right else "}}"
            pieces += [_escaped(action.before), "{{- " if action.trims_left else "{{", self._code(action, scope), end]
            if action.words[:1] in (["define"], ["block"]):  # it sees no variable from outside
                pieces += ["{{", root, end]
        return "".join([*pieces, _escaped(self._rest)])

    def _printed(self, action: Action) -> list[str]:
        """The path of the parameter that the action prints, if that is all it does."""
        code, root = "".join(action.tokens).strip(), self._dialect.root
        fields = _FIELDS.fullmatch(code.removeprefix(root)) if code.startswith(f"{root}.") else None
        return fields[2].split(".")[1:] if fields and not (action.trims_left or action.trims_right) else []

    def _text(self, action: Action, parameters: dict[str, Any]) -> str | None:
        value: Any = parameters
        for key in self._printed(action):
            value = value.get(key) if type(value) is dict else None
        return value if type(value) is str else None

    def _code(self, action: Action, scope: str) -> str:
        dialect, last = self._dialect, ""
        code: list[str] = []
        starts: list[int] = []  # of each open parenthesis, in `code`
        endings = [""]  # at each depth, what follows the command once it ends
        for previous, token in zip(["", *action.tokens], action.tokens, strict=False):
            piece = token
            if token in dialect.undefined:
                raise InvalidTemplate(f'function "{token}" not defined')
            if token in dialect.functions:
                piece, endings[-1] = "list", f" | {dialect.functions[token]}"
            elif token == dialect.root:
                piece = "$_root"
            elif token[0] in '"`' and last in ("define", "block", "template"):
                piece = token[0] + scope + token[1:]
            elif token == "(":
                starts.append(len(code))
                endings.append("")
            elif token == "|":
                piece, endings[-1] = f"{endings[-1]} |", ""
            elif token == ")" and starts:
                start = starts.pop()
                piece, code[start:] = "".join([*code[start:], endings.pop(), ")"]), []
            elif fields := _FIELDS.fullmatch(token):
                follows = not fields[1] and (previous == ")" or previous.isidentifier())
                piece = self._field(code.pop() if follows else fields[1] or ".", fields[2])
                if (labels := _LABELS.fullmatch(token)) and not labels[1] and last == "index":
                    endings[-1] = ' | default ""'
                elif labels and labels[1] and dialect.missing_key == "zero":
                    piece = f'({piece} | default "")'
            code.append(piece)
            last = last if token.isspace() else token
        return "".join(code) + endings[-1]

    def _field(self, value: str, fields: str) -> str:
        """helm always runs with missingkey=zero."""
        first, *others = keys = fields.split(".")[1:]
        if self._dialect.missing_key == "error":
            names = " ".join(f'"{key}"' for key in keys)
            return f'(or (include "require" (list ($_value := {value}) {names})) $_value){fields}'
        code = f"{value.removesuffix('.')}.{first}"
        for key in others:  # in parentheses, a missing key has fields, all of them missing
            code = f"({code}).{key}" if self._dialect.missing_key == "default" else f"{code}.{key}"
        return code


def pattern(text: str, dialect: Dialect, parameters: dict[str, Any]) -> str:
    """What the template gives, with `*` for whatever is not plainly one of these parameters."""
    try:
        return Template(text, dialect).pattern(parameters)
    except InvalidTemplate:
        return "*"


def literal(value: Any, dialect: Dialect) -> str:
    """Template code, on one line, that gives this value. A values file would lose its nulls and its integers."""
    if type(value) is dict:
        return " ".join(["(dict", *(literal(part, dialect) for pair in value.items() for part in pair)]) + ")"
    if type(value) is list:
        return " ".join(["(list", *(literal(item, dialect) for item in value)]) + ")"
    if type(value) in (int, float):
        return f'({dialect.integer if type(value) is int and abs(value) < 2**63 else "float64"} "{value}")'
    return "nil" if value is None else json.dumps(value, ensure_ascii=False)


def _escaped(text: str) -> str:
    return text.replace("{", '{{"{"}}')
