"""Kubernetes' URL type."""

from crdgate.cel.library.common import read_once
from crdgate.cel.registry import function, member
from crdgate.cel.values import CelError, CelValue
from crdgate.core.syntax import uris


class Url(CelValue):
    __slots__ = ("parts",)
    type_name = "kubernetes.URL"

    def __init__(self, parts: uris.Url) -> None:
        self.parts = parts

    def key(self) -> str:
        return str(self.parts)


@function("url", str, cost=read_once)
def url(text: str) -> Url:
    try:
        return Url(uris.parse_url(text))
    except ValueError as error:
        raise CelError(f"URL parse error during conversion from string: {error}") from None


function("isURL", str)(uris.is_request_uri)
member("getScheme", Url)(lambda url: url.parts.scheme)
member("getHost", Url)(lambda url: url.parts.host)
member("getHostname", Url)(lambda url: url.parts.host_and_port()[0])
member("getPort", Url)(lambda url: url.parts.host_and_port()[1])
member("getEscapedPath", Url)(lambda url: url.parts.path)
member("getQuery", Url)(lambda url: url.parts.parameters())
