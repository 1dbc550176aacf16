"""Bytes to text, however an editor saved them."""

import codecs

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def decode(data: bytes) -> tuple[str, int | None]:
    """Gives the text with `\\n` line ends, and the offset in it of the first undecodable byte, if any."""
    encoding, data = _detect(data)
    try:
        return _unix_lines(data.decode(encoding)), None
    except UnicodeDecodeError as error:
        before = _unix_lines(data[: error.start].decode(encoding, "replace"))
        return _unix_lines(data.decode(encoding, "replace")), len(before)


def saved_as(data: bytes) -> tuple[bytes, str]:
    """The byte order mark, which may be empty, and the encoding of what follows it."""
    encoding, rest = _detect(data)
    return data[: len(data) - len(rest)], encoding


def _detect(data: bytes) -> tuple[str, bytes]:
    if data[:1] in b"\xef\xff\xfe\x00":
        for mark, encoding in _MARKS:
            if data.startswith(mark):
                return encoding, data[len(mark) :]
    head = data[:256]
    if 0 in head:
        # Mostly ASCII text in UTF-16 has a zero in every other byte.
        even, odd = head[::2].count(0), head[1::2].count(0)
        if abs(even - odd) > len(head) // 8:
            return ("utf-16-be" if even > odd else "utf-16-le"), data
    return "utf-8", data


def _unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
