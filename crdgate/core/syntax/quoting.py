"""Go's UTF-8 encoding and `%q` quoting of text."""

_ESCAPES = {
    "\a": r"\a", "\b": r"\b", "\f": r"\f", "\n": r"\n", "\r": r"\r", "\t": r"\t", "\v": r"\v", "\\": r"\\", '"': r"\"",
}  # fmt: skip
SHORT_ESCAPES = str.maketrans(_ESCAPES)


def utf8(text: str) -> bytes:
    return text.encode(errors="replace")


def quoted(text: str | bytes) -> str:
    """Go's `%q`."""
    if isinstance(text, bytes):
        text = text.decode(errors="surrogateescape")
    text = text.translate(SHORT_ESCAPES)
    return f'"{text if text.isprintable() else "".join(map(_printable, text))}"'


def _printable(char: str) -> str:
    code = ord(char)
    if char.isprintable():
        return char
    if code < 0x80 or 0xDC80 <= code <= 0xDCFF:  # the latter stand for bytes that are not UTF-8
        return f"\\x{code & 0xFF:02x}"
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"
