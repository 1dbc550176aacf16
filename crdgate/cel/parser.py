"""Tokenizes and parses CEL source into a syntax tree, within cel-go's limits."""

import math
import re
import sys

from crdgate.cel.ast import (
    Call,
    Entry,
    Expr,
    Ident,
    ListExpr,
    Literal,
    MapExpr,
    Select,
    StructExpr,
    children,
    dotted_name,
)
from crdgate.cel.errors import CelSyntaxError
from crdgate.cel.values import INT_MAX, INT_MIN, RESERVED, UINT_MAX, UInt

Token = tuple[str, str, int]  # kind, text, offset; an operator's kind is its text

_TOKEN = re.compile(
    r"""(?:[ \t\r\n\f]+|//[^\n]*)*+(?:
    (?P<string>[bB]?(?:[rR](?:"{3}.*?"{3}|'{3}.*?'{3}|"[^"\r\n]*"|'[^'\r\n]*')
        |"{3}(?:\\.|[^\\])*?"{3}|'{3}(?:\\.|[^\\])*?'{3}|"(?:\\.|[^\\"\r\n])*+"|'(?:\\.|[^\\'\r\n])*+'))
    |(?P<name>[A-Za-z_][A-Za-z0-9_]*)
    |(?P<double>[0-9]*\.[0-9]+(?:[eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+)
    |(?P<operator>[=!<>]=|&&|\|\||[-+*/%!<>?:.,()\[\]{}])
    |(?P<integer>(?:0x[0-9a-fA-F]+|[0-9]+)[uU]?)
    |(?P<end>\Z)
    |(?P<stray>.))""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|[xX][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)", re.DOTALL)
_SIMPLE_ESCAPES = dict(zip("abfnrtv\\'\"`?", "\a\b\f\n\r\t\v\\'\"`?", strict=True))

MAX_LENGTH = 100_000
MAX_DEPTH = 250
_STACK_FRAMES = 5_000  # enough to walk the deepest tree recursively
_SHALLOW_TOKENS = 100

_PRECEDENCE = {
    "||": 1,
    "&&": 2,
    **dict.fromkeys("< <= > >= == != in".split(), 3),
    "+": 4,
    "-": 4,
    "*": 5,
    "/": 5,
    "%": 5,
}
_CONSTANTS = {"true": True, "false": False, "null": None}
_UNCOUNTED = frozenset(("_&&_", "_||_", "!_", "-_"))


def parse(source: str) -> Expr:
    if len(source) > MAX_LENGTH:
        raise CelSyntaxError(f"the expression has {len(source)} characters, and the limit is {MAX_LENGTH}")
    tokens = _tokenize(source)
    if len(tokens) > _SHALLOW_TOKENS and sys.getrecursionlimit() < _STACK_FRAMES:
        sys.setrecursionlimit(_STACK_FRAMES)
    parser = _Parser(tokens)
    tree = parser.expression()
    parser.expect("end")
    if len(tokens) > MAX_DEPTH:
        _check_depth(tree)
    return tree


def _tokenize(source: str) -> list[Token]:
    """Splits source into tokens, the last of kind `end`."""
    tokens = []
    for match in _TOKEN.finditer(source):
        kind = match.lastgroup or "end"
        text, offset = match[kind], match.start(kind)
        if kind == "stray":
            fault = "a string is not closed" if text in "'\"" else f"unexpected character {text!r}"
            raise CelSyntaxError(fault, offset)
        tokens.append((text if kind == "operator" or text == "in" else kind, text, offset))
        if kind == "end":
            break
    return tokens


def _string_value(text: str, offset: int) -> str | bytes:
    quoted = text.lstrip("bBrR")
    prefix = text[: -len(quoted)].lower()
    width = 3 if len(quoted) >= 6 and quoted.startswith(quoted[0] * 3) else 1
    body = quoted[width:-width].replace("\r\n", "\n").replace("\r", "\n")
    is_bytes = "b" in prefix
    if is_bytes:
        body = body.encode(errors="replace").decode("latin-1")  # one character a byte
    if "r" not in prefix and "\\" in body:
        body = _ESCAPE.sub(lambda match: _unescape(match[1], is_bytes, offset), body)
    return body.encode("latin-1") if is_bytes else body


def _unescape(escape: str, is_bytes: bool, offset: int) -> str:
    if escape in _SIMPLE_ESCAPES:
        return _SIMPLE_ESCAPES[escape]
    if len(escape) > 1 and not (is_bytes and escape[0] in "uU"):
        code = int(escape, 8) if escape[0].isdigit() else int(escape[1:], 16)
        if code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF:
            return chr(code)
    raise CelSyntaxError(f"invalid escape \\{escape}", offset)


def _too_deep(offset: int) -> CelSyntaxError:
    return CelSyntaxError(f"the expression nests deeper than {MAX_DEPTH} levels", offset)


def _check_depth(tree: Expr) -> None:
    """A chain such as `a + b + c` deepens the tree without any nesting in the source."""
    pending = [(tree, 0, 0)]
    while pending:
        node, counted, depth = pending.pop()
        if isinstance(node, Call):
            counted += node.target is not None or not (node.function in _UNCOUNTED or node.function.isidentifier())
        else:
            counted += isinstance(node, Select)
        if counted > MAX_DEPTH or depth > 3 * MAX_DEPTH:
            raise _too_deep(node.offset)
        pending += [(child, counted, depth + 1) for child in children(node)]


def _balanced(function: str, terms: list[Expr], offsets: list[int]) -> Expr:
    if not offsets:
        return terms[0]
    middle = len(offsets) // 2
    left = _balanced(function, terms[: middle + 1], offsets[:middle])
    right = _balanced(function, terms[middle + 1 :], offsets[middle + 1 :])
    return Call(offsets[middle], function, (left, right))


def _number(token: Token, sign: int) -> int | float:
    kind, text, offset = token
    if kind == "double":
        if math.isinf(value := sign * float(text)):
            raise CelSyntaxError("invalid double literal", offset)
        return value
    digits = text.rstrip("uU").removeprefix("0x").lstrip("0")[:30] or "0"
    value = sign * int(digits, 16 if text.startswith("0x") else 10)
    if text[-1] in "uU":
        if value > UINT_MAX:
            raise CelSyntaxError("invalid uint literal", offset)
        return UInt(value)
    if not INT_MIN <= value <= INT_MAX:
        raise CelSyntaxError("invalid int literal", offset)
    return value


class _Parser:
    def __init__(self, tokens: list[Token]) -> None:
        self.tokens, self.position, self.depth = tokens, 0, 0
        self.kind = tokens[0][0]

    def take(self) -> Token:
        token = self.tokens[self.position]
        if self.kind != "end":
            self.position += 1
            self.kind = self.tokens[self.position][0]
        return token

    def accept(self, kind: str) -> bool:
        return self.kind == kind and bool(self.take())

    def expect(self, kind: str) -> Token:
        if self.kind != kind:
            raise self.unexpected({"name": "a name", "end": "an operator"}.get(kind, f"'{kind}'"))
        return self.take()

    def unexpected(self, wanted: str) -> CelSyntaxError:
        kind, text, offset = self.tokens[self.position]
        return CelSyntaxError(f"expected {wanted}, found {'the end' if kind == 'end' else repr(text[:40])}", offset)

    def expression(self) -> Expr:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise _too_deep(self.tokens[self.position][2])
        node = self.binary(1)
        if self.kind == "?":
            offset, chosen = self.take()[2], self.binary(1)
            self.expect(":")
            node = Call(offset, "_?_:_", (node, chosen, self.expression()))
        self.depth -= 1
        return node

    def binary(self, lowest: int) -> Expr:
        node = self.unary()
        while (level := _PRECEDENCE.get(operator := self.kind, 0)) >= lowest:
            if operator in ("&&", "||"):
                terms, offsets = [node], []
                while self.kind == operator:
                    offsets.append(self.take()[2])
                    terms.append(self.binary(level + 1))
                node = _balanced(f"_{operator}_", terms, offsets)
            else:
                offset = self.take()[2]
                node = Call(offset, "@in" if operator == "in" else f"_{operator}_", (node, self.binary(level + 1)))
        return node

    def at_negative_number(self) -> bool:
        if self.kind != "-":
            return False
        kind, text, _ = self.tokens[self.position + 1]
        return kind in ("integer", "double") and text[-1] not in "uU"

    def unary(self) -> Expr:
        operator, _, offset = self.tokens[self.position]
        count = 0
        if operator == "!" or (operator == "-" and not self.at_negative_number()):
            while self.accept(operator):
                count += 1
        node = self.suffixes(self.primary())
        return Call(offset, f"{operator}_", (node,)) if count % 2 else node

    def suffixes(self, node: Expr) -> Expr:
        while self.kind in (".", "[", "{"):
            if self.kind == "{" and dotted_name(node) is None:
                break
            kind, _, offset = self.take()
            if kind == "{":
                node = StructExpr(offset, dotted_name(node) or "", self.entries("}", "name"))
                continue
            optional = self.accept("?")
            if kind == "[":
                node = Call(offset, "_[?_]" if optional else "_[_]", (node, self.expression()))
                self.expect("]")
                continue
            name = self.field_name()
            if self.kind == "(" and not optional:
                node = Call(self.take()[2], name, self.arguments(), node)
            else:
                node = Select(offset, node, name, optional)
        return node

    def field_name(self) -> str:
        if self.tokens[self.position][1] in _CONSTANTS:
            raise self.unexpected("a name")
        return self.expect("name")[1]

    def primary(self) -> Expr:
        kind, text, offset = self.tokens[self.position]
        if kind == "name" and text in _CONSTANTS:
            self.take()
            return Literal(offset, _CONSTANTS[text])
        if kind == "name" or self.accept("."):
            if (name := self.field_name()) in RESERVED:
                raise CelSyntaxError(f"reserved identifier: {name}", offset)
            return Call(self.take()[2], name, self.arguments()) if self.kind == "(" else Ident(offset, name)
        if self.accept("string"):
            return Literal(offset, _string_value(text, offset))
        if kind in ("integer", "double") or self.at_negative_number():
            sign = -1 if self.accept("-") else 1
            return Literal(offset, _number(self.take(), sign))
        if self.accept("("):
            node = self.expression()
            self.expect(")")
            return node
        if self.accept("["):
            return ListExpr(offset, self.entries("]", None))
        if self.accept("{"):
            return MapExpr(offset, self.entries("}", "expression"))
        raise self.unexpected("a value")

    def arguments(self) -> tuple[Expr, ...]:
        if self.accept(")"):
            return ()
        arguments = [self.expression()]
        while self.accept(","):
            arguments.append(self.expression())
        self.expect(")")
        return tuple(arguments)

    def entries(self, closer: str, keys: str | None) -> tuple[Entry, ...]:
        entries = []
        if not self.accept(","):
            while self.kind != closer:
                optional, key = self.accept("?"), None
                if keys is not None:
                    offset = self.tokens[self.position][2]
                    key = Literal(offset, self.field_name()) if keys == "name" else self.expression()
                    self.expect(":")
                entries.append(Entry(key, self.expression(), optional))
                if not self.accept(","):
                    break
        self.expect(closer)
        return tuple(entries)
