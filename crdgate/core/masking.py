"""Removes credentials from the URLs in a message."""

import re

_USER = re.compile(r"(?<=://)[^/\s]*@|(?<=://)[^/\s:@\[]*:(?![0-9]*/)[^\s@]*@")  # a password may hold a bare slash
_QUERY = re.compile(r"""(://[^\s?]*)\?[^\s'"]*""")


def without_credentials(text: str) -> str:
    """The text, with no user, password or query in any URL."""
    return _QUERY.sub(r"\1", _USER.sub("", text))
