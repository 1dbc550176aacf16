"""Encodings, identifiers and numbers with check digits."""

from collections.abc import Callable

from crdgate.core.syntax.patterns import SPACE, compiled, matcher

_CHANNEL = rf"{SPACE}*+(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d){SPACE}*+"
is_rgb_color = matcher(rf"rgb\({_CHANNEL},{_CHANNEL},{_CHANNEL}\)")

_has_base64_alphabet = matcher("[A-Za-z0-9+/]++={0,2}")
_CARD_PREFIXES = {  # by the number's length
    13: ("4",),
    14: ("300", "301", "302", "303", "304", "305", "36", "38"),
    15: ("34", "37", "1800", "2131"),
    16: ("35", "4", "51", "52", "53", "54", "55", "6011", "65"),
}


def uuid(version: str = "[0-9a-f]", variant: str = "[0-9a-f]") -> Callable[[str], bool]:
    digit = "[0-9a-f]"
    return matcher(f"(?i){digit}{{8}}-?{digit}{{4}}-?{version}{digit}{{3}}-?{variant}{digit}{{3}}-?{digit}{{12}}")


def is_base64(text: str) -> bool:
    return len(text) % 4 == 0 and _has_base64_alphabet(text)


def is_credit_card(text: str) -> bool:
    digits = compiled(r"\D+").sub("", text)
    if not digits.startswith(_CARD_PREFIXES.get(len(digits), ())):
        return False
    luhn = sum(sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits)))
    return luhn % 10 == 0


def is_isbn(text: str) -> bool:
    return is_isbn10(text) or is_isbn13(text)


def is_isbn10(text: str) -> bool:
    digits = _without_separators(text)
    if not compiled(r"\d{9}[\dX]").fullmatch(digits):
        return False
    return sum(place * "0123456789X".index(digit) for place, digit in enumerate(digits, 1)) % 11 == 0


def is_isbn13(text: str) -> bool:
    digits = _without_separators(text)
    if not compiled(r"\d{13}").fullmatch(digits):
        return False
    return sum(int(digit) * (3 if place % 2 else 1) for place, digit in enumerate(digits)) % 10 == 0


def _without_separators(text: str) -> str:
    return compiled(f"{SPACE}|-").sub("", text)
