"""Kubernetes' URL type."""

from crdgate.cel.errors import CelError
from crdgate.cel.library.common import scan_cost
from crdgate.cel.registry import function, member
from crdgate.cel.values import CelValue
from crdgate.core.syntax import uris


class UrlValue(CelValue):
    __slots__ = ("parts",)
    type_name = "kubernetes.URL"

    def __init__(self, parts: uris.Url) -> None:
        self.parts = parts

    def key(self) -> str:
        return str(self.parts)


@function("url", str, cost=scan_cost)
def url(text: str) -> UrlValue:
    try:
        return UrlValue(uris.parse_url(text))
    except ValueError as error:
        raise CelError(f"URL parse error during conversion from string: {error}") from None


function("isURL", str)(uris.is_request_uri)
member("getScheme", UrlValue)(lambda url: url.parts.scheme)
member("getHost", UrlValue)(lambda url: url.parts.host)
member("getHostname", UrlValue)(lambda url: url.parts.host_and_port()[0])
member("getPort", UrlValue)(lambda url: url.parts.host_and_port()[1])
member("getEscapedPath", UrlValue)(lambda url: url.parts.path)
member("getQuery", UrlValue)(lambda url: url.parts.parameters())
