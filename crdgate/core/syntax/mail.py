"""What Go's mail.ParseAddress accepts: one RFC 5322 mailbox, perhaps with a name, comments or a group around it."""

from crdgate.core.syntax.addresses import is_strict_ip
from crdgate.core.syntax.patterns import compiled

_SPACE = r"[ \t]*+"
_ATOM = r"""[^\x00-\x20\x7f()<>\[\]:;@\\,".]++"""
_DOTTED = rf"{_ATOM}(?:\.{_ATOM})*+"
_QUOTED_CHARACTER = r"""(?:[^\x00-\x08\x0a-\x1f\x7f"\\]|\\[^\x00-\x08\x0a-\x1f\x7f])"""
_ADDRESS = rf'{_SPACE}(?:{_DOTTED}|"{_QUOTED_CHARACTER}++")@{_SPACE}(?:{_DOTTED}(?!\.)|\[([^\]]*+)\])'
_QUOTED_WORD = rf'"{_QUOTED_CHARACTER}*+"'
_BARE_WORD = rf"(?:{_ATOM}|\.)++"
_ENCODED_WORD = (
    r"=\?([^?]++)\?(?:[qQ]\?(?:=[0-9a-fA-F]{2}|[\t\n\r -<>@-~])*+"
    r"|[bB]\?(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?)\?="
)


def is_email(text: str) -> bool:
    parser = _MailboxParser(text)
    return parser.mailbox(may_be_group=True) and parser.comments() and parser.at == len(text)


def _has_unknown_charset(word: str) -> bool:
    encoded = compiled(_ENCODED_WORD).fullmatch(word)
    return encoded is not None and encoded[1].casefold() not in ("utf-8", "iso-8859-1", "us-ascii")


class _MailboxParser:
    """Each method moves past one part of the grammar, and says whether it was well formed."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0

    def take(self, pattern: str) -> str:
        found = compiled(pattern).match(self.text, self.at)
        if found is None:
            return ""
        self.at = found.end()
        return found[0]

    def next_is(self, char: str) -> bool:
        self.take(_SPACE)
        return self.text.startswith(char, self.at)

    def mailbox(self, may_be_group: bool) -> bool:
        if self.address():
            return not self.next_is("(") or self.name_in_comment()
        if not self.next_is("<") and not self.name():
            return False
        if may_be_group and self.take(f"{_SPACE}:"):
            return self.mailbox(may_be_group=False) and self.comments() and bool(self.take(";"))
        return bool(self.take(f"{_SPACE}<")) and self.address() and bool(self.take(">"))

    def address(self) -> bool:
        found = compiled(_ADDRESS).match(self.text, self.at)
        if found is None or (found[1] is not None and not is_strict_ip(found[1])):
            return False
        self.at = found.end()
        return True

    def name(self) -> bool:
        if not self.word():
            return False
        while self.comments():
            if not self.word():
                return True
        return False

    def word(self) -> bool:
        if self.take(_QUOTED_WORD):
            return True
        word = self.take(_BARE_WORD)
        return bool(word) and not _has_unknown_charset(word)

    def name_in_comment(self) -> bool:
        start = self.at
        if not self.comment():
            return False
        name = compiled(r"(?s)\\(.)").sub(r"\1", self.text[start + 1 : self.at - 1])
        return not any(map(_has_unknown_charset, compiled("[ \t]").split(name)))

    def comments(self) -> bool:
        while self.next_is("("):
            if not self.comment():
                return False
        return True

    def comment(self) -> bool:
        depth = 0
        for token in compiled(r"(?s)\\.|[()]").finditer(self.text, self.at):
            depth += {"(": 1, ")": -1}.get(token[0], 0)
            if depth == 0:
                self.at = token.end()
                return True
        return False
