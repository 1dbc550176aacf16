"""Source text to tokens, and the values of literals."""

import re

from crdgate.cel.errors import CelSyntaxError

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


def tokenize(source: str) -> list[Token]:
    """The last token is of kind `end`."""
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


def string_value(text: str, offset: int) -> str | bytes:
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
