"""What Go's url.ParseRequestURI accepts. It splits off no fragment, and never looks into a query."""

from crdgate.syntax.addresses import is_ipv6
from crdgate.syntax.matching import compiled, matcher

_HOST_PUNCTUATION = "!$&'()*+,;=:[]<>\"-_.~"
_HOST_CHARACTER = r"""[\w!$&'()*+,;=:\[\]<>"\-.~]|[^\x00-\x7f]"""

_is_port = matcher(r"(?::\d*+)?")
_is_user = matcher(r"(?:[\w\-.:~!$&'()*+,;=@]|%[0-9a-fA-F]{2})*+")
_is_host_name = matcher(rf"(?:{_HOST_CHARACTER}|%25|%[89a-fA-F][0-9a-fA-F])*+")
_is_zone_text = matcher(rf"(?:{_HOST_CHARACTER}|%[0-7][0-9a-fA-F])++")


def is_request_uri(text: str) -> bool:
    if compiled(r"[\x00-\x1f\x7f]").search(text):
        return False
    scheme = compiled(r"[a-zA-Z][a-zA-Z0-9+.-]*+:").match(text)
    path = text[scheme.end() if scheme else 0 :].partition("?")[0]
    if not path.startswith("/"):
        return bool(scheme) or text == "*"
    if scheme and path.startswith("//"):
        authority, _, path = path[2:].partition("/")
        user, _, host = authority.rpartition("@")
        if not (_is_user(user) and _is_host(host)):
            return False
    return not compiled("%(?![0-9a-fA-F]{2})").search(path)


def _is_host(host: str) -> bool:
    if "[" not in host:
        return _is_host_name(host) and (":" not in host or _is_port(host[host.rfind(":") :]))
    literal, closed, port = host[host.rfind("[") + 1 :].rpartition("]")
    address, zoned, zone = literal.partition("%25")
    return bool(closed) and _is_port(port) and is_ipv6(address) and (not zoned or _is_zone(zone))


def _is_zone(zone: str) -> bool:
    escaped = (chr(int(code, 16)) for code in compiled("%(..)").findall(zone))
    return _is_zone_text(zone) and all(char.isalnum() or char in f"{_HOST_PUNCTUATION} %" for char in escaped)
