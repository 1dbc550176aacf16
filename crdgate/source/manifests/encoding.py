"""Bytes to text as kubectl turns them: UTF-8, unless a byte order mark says UTF-16."""

import codecs

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def byte_order_mark(data: bytes) -> tuple[bytes, str]:
    """The mark, which may be empty, and the encoding of what follows it."""
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return mark, encoding
    return b"", "utf-8"


def decode(data: bytes, errors: str = "replace") -> str:
    """The text, with `\\n` line ends."""
    mark, encoding = byte_order_mark(data)
    text = data[len(mark) :].decode(encoding, errors)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def first_undecodable(data: bytes) -> int | None:
    """The offset in the text of the first U+FFFD that `decode` put there."""
    try:
        decode(data, "strict")
    except UnicodeDecodeError as error:
        return len(decode(data[: len(byte_order_mark(data)[0]) + error.start]))
    return None
