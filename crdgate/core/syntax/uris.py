"""URLs as Go's net/url reads them. Parsers raise ValueError in Go's words."""

from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

from crdgate.core.syntax.addresses import parse_address
from crdgate.core.syntax.patterns import compiled, matcher
from crdgate.core.syntax.quoting import quoted, utf8

_HOST_PUNCTUATION = "!$&'()*+,;=:[]<>\"-_.~"
_NOT_IN_HOST = r"""[^%\w!$&'()*+,;=:\[\]<>"\-.~\x80-\U0010ffff]"""
_BAD_ESCAPE = "%(?![0-9a-fA-F]{2})"
_BAD_IN_HOST = f"{_BAD_ESCAPE}|%(?!25)[0-7]|{_NOT_IN_HOST}"
_ZONE_ESCAPES = (
    "2[0-24-9a-e]|3[0-9a-e]|4[1-9a-f]|5[0-9abdf]|6[1-9a-f]|7[0-9ae]"  # a space, a %, or what a host may hold
)
_BAD_IN_ZONE = f"(?i)%(?!{_ZONE_ESCAPES})|{_NOT_IN_HOST}"

_is_port = matcher(r"(?::\d*+)?")
_is_user = matcher(r"[\w\-.:~!$&'()*+,;=@%]*+")
_is_escaped_path = matcher(r"[\w\-.~!$&'()*+,;=:@\[\]%/]*+")
_is_escaped_fragment = matcher(r"[\w\-.~!$&'()*+,;=:@\[\]%/?]*+")


class Url(NamedTuple):
    """Two URLs are equal when Go prints them alike. All fields but the host and the query are escaped."""

    scheme: str = ""
    opaque: str = ""
    user: str | None = None
    host: str = ""
    has_slashes: bool = False
    path: str = ""
    query: str | None = None
    fragment: str = ""

    def host_and_port(self) -> tuple[str, str]:
        name, colon, port = self.host.rpartition(":")
        if not (colon and _is_port(f":{port}")):
            name, port = self.host, ""
        return name[1:-1] if name.startswith("[") and name.endswith("]") else name, port

    def parameters(self) -> dict[str, list[str]]:
        """The query parameters. Go skips a pair that holds a semicolon or a bad escape."""
        found: dict[str, list[str]] = {}
        for pair in (self.query or "").split("&"):
            if pair and not compiled(f";|{_BAD_ESCAPE}").search(pair):
                name, _, value = pair.replace("+", " ").partition("=")
                found.setdefault(_text(_unescape(name)), []).append(_text(_unescape(value)))
        return found

    def __str__(self) -> str:
        scheme = f"{self.scheme}:" if self.scheme else ""
        user = "" if self.user is None else f"{self.user}@"
        authority = f"//{user}{quote(self.host, _HOST_PUNCTUATION)}" if self.has_slashes else ""
        query = "" if self.query is None else f"?{self.query}"
        return f"{scheme}{self.opaque}{authority}{self.path}{query}{'#' if self.fragment else ''}{self.fragment}"


def is_request_uri(text: str) -> bool:
    try:
        parse_request_uri(text)
    except ValueError:
        return False
    return True


def parse_request_uri(text: str) -> Url:
    """An absolute URL or path. No fragment is split off, and `//` starts a host only after a scheme."""
    try:
        return _parse(text, request=True)
    except ValueError as error:
        raise ValueError(f"parse {quoted(text)}: {error}") from None


def parse_url(text: str) -> Url:
    """Go's url.Parse, for a text that is a request URI too."""
    parse_request_uri(text)
    blamed, _, fragment = text.partition("#")
    try:
        url, blamed = _parse(blamed, request=False), text
        plain = _unescape(fragment)
    except ValueError as error:
        raise ValueError(f"parse {quoted(blamed)}: {error}") from None
    return url._replace(fragment=fragment if _is_escaped_fragment(fragment) else quote(plain, "$&+,/:;=?@!()*"))


def _parse(text: str, request: bool) -> Url:
    if compiled(r"[\x00-\x1f\x7f]").search(text):
        raise ValueError("net/url: invalid control character in URL")
    if text == "*":
        return Url(path="*")
    if not text or text[0] == ":":
        raise ValueError("missing protocol scheme" if text else "empty url")
    start = compiled(r"([a-zA-Z][a-zA-Z0-9+.-]*+):").match(text)
    scheme = start[1].lower() if start else ""
    path, mark, after = text[start.end() if start else 0 :].partition("?")
    query = after if mark else None
    if not path.startswith("/"):
        if not scheme:
            raise ValueError("invalid URI for request")
        return Url(scheme, opaque=path, query=query)
    user, host, has_slashes = None, "", False
    if path.startswith("//") and (scheme or not (request or path.startswith("///"))):
        authority, slash, path = path[2:].partition("/")
        credentials, at, host = authority.rpartition("@")
        host, path = _host(host), slash + path
        user = _user(credentials) if at else None
        has_slashes = bool(host or at or (scheme and path))
    plain = _unescape(path)
    return Url(
        scheme, "", user, host, has_slashes, path if _is_escaped_path(path) else quote(plain, "$&+,/:;=@"), query
    )


def _user(credentials: str) -> str:
    if not _is_user(credentials):
        raise ValueError("net/url: invalid userinfo")
    return ":".join(quote(_unescape(part), "$&+,;=") for part in credentials.split(":", 1))


def _host(host: str) -> str:
    if "[" not in host:
        if ":" in host:
            _check_port(host[host.rfind(":") :])
        return _text(_unescape(host, _BAD_IN_HOST))
    if "]" not in host:
        raise ValueError("missing ']' in host")
    literal, _, port = host.rpartition("]")
    _check_port(port)
    start, mark, zone = literal.rpartition("[")[2].partition("%25")
    literal = _text(_unescape(start, _BAD_IN_HOST) + _unescape(mark + zone, _BAD_IN_ZONE))
    try:
        address = parse_address(literal)
    except ValueError as error:
        raise ValueError(f"invalid host: {error}") from None
    if address.bits == 32:
        raise ValueError("invalid IP-literal")
    return f"[{literal}]{port}"


def _check_port(port: str) -> None:
    if not _is_port(port):
        raise ValueError(f"invalid port {quoted(port)} after host")


def _unescape(text: str, refused: str = _BAD_ESCAPE) -> bytes:
    if bad := compiled(refused).search(text):
        if bad[0][0] == "%":
            raise ValueError(f"invalid URL escape {quoted(utf8(text[bad.start() :])[:3])}")
        raise ValueError(f"invalid character {quoted(bad[0])} in host name")
    return unquote_to_bytes(utf8(text))


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")
