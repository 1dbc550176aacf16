"""Pulls a chart or an artifact from an OCI registry, anonymously."""

import json
import re
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import urlencode

from crdgate.core.errors import Unauthorized, Unavailable
from crdgate.core.fields import items, text
from crdgate.source.downloads.hosts import host_and_port, registry_origin
from crdgate.source.downloads.web import HttpClient, HttpResponse, join_url, refuse_downgrade, verify

CHART_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"

_MANIFEST_TYPES = (
    "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json, "
    "application/vnd.oci.image.index.v1+json"
)
_JSON_BYTES = 16 * 2**20
_MAX_PAGES = 200
_MAX_MANIFESTS = 32  # below one tag
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_REPOSITORY_URL = re.compile(r"(oci|https?)://([^/]+)((?:/\w[\w.-]*)+)", re.ASCII)


class Layer(NamedTuple):
    media_type: str
    digest: str


class ImageManifest(NamedTuple):
    what: str  # for messages
    config_type: str
    layers: list[Layer]
    children: list[str]  # the digests of the manifests that an image index lists


def is_tag(reference: str) -> bool:
    return bool(_TAG.fullmatch(reference))


def split_reference(url: str) -> tuple[str, str]:
    """The repository, and the tag or digest that follows it, if any."""
    match = re.fullmatch(r"(oci://[^/]+/[^:@]+)[:@](.+)", url)
    return (match[1], match[2]) if match else (url, "")


class Registry:
    """One repository in a registry. A mirror may give it an http:// or https:// address."""

    def __init__(self, url: str, http: HttpClient) -> None:
        match = _REPOSITORY_URL.fullmatch(http.hosts.mirrored(url))
        if not match:
            raise Unavailable(f"cannot fetch {url}: it is not of the form oci://HOST/PATH")
        scheme, host, path = match.groups()
        self.base = f"{registry_origin(scheme, host)}/v2{path}"
        self.url = url
        self._scope = f"repository:{path[1:]}:pull"
        self._http = http
        self._headers = {"Accept": f"{_MANIFEST_TYPES}, application/json"}

    def tags(self) -> list[str]:
        tags: list[str] = []
        url = f"{self.base}/tags/list"
        for _ in range(_MAX_PAGES):
            response = self._get(url, _JSON_BYTES)
            tags += [tag for tag in items(_object(response), "tags") if isinstance(tag, str)]
            following = re.search(r'<([^<>]+)>\s*;\s*rel="?next', response.headers.get("link", ""))
            if not following:
                return tags
            url = join_url(url, following[1])
            if host_and_port(url) != host_and_port(self.base):
                raise Unavailable(f"cannot list the tags of {self.url}: the list goes on at another host")
        raise Unavailable(f"cannot list the tags of {self.url}: they fill over {_MAX_PAGES} pages")

    def chart(self, reference: str) -> bytes:
        """Like helm, it looks through an image index."""
        references = [reference]
        for manifest in map(self.manifest, islice(references, _MAX_MANIFESTS)):
            for layer in manifest.layers:
                if layer.media_type in (CHART_LAYER, "application/tar+gzip"):
                    return self.blob(manifest, layer)
            references += manifest.children
        raise Unavailable(f"{self.url} {reference} is not a Helm chart")

    def manifest(self, reference: str) -> ImageManifest:
        """By tag or digest."""
        what = f"{self.url} {reference}"
        by_digest = _DIGEST.fullmatch(reference)
        if not by_digest and not is_tag(reference):
            raise Unavailable(f"cannot fetch {self.url}: `{reference}` is not a version, a range, a tag or a digest")
        response = self._get(f"{self.base}/manifests/{reference}", _JSON_BYTES)
        if digest := reference if by_digest else response.headers.get("docker-content-digest"):
            verify(f"the manifest of {what}", response.body, digest)
        body = _object(response)
        layers = [Layer(text(layer, "mediaType"), text(layer, "digest")) for layer in items(body, "layers")]
        children = [text(child, "digest") for child in items(body, "manifests")]
        return ImageManifest(what, text(body, "config", "mediaType"), layers, children)

    def blob(self, manifest: ImageManifest, layer: Layer) -> bytes:
        if not _DIGEST.fullmatch(layer.digest):
            raise Unavailable(f"the manifest of {manifest.what} gives its layer no valid digest")
        data = self._get(f"{self.base}/blobs/{layer.digest}", self._http.limits.file_bytes).body
        verify(manifest.what, data, layer.digest)
        return data

    def _get(self, url: str, max_bytes: int) -> HttpResponse:
        try:
            return self._http.get(url, max_bytes, self._headers)
        except Unauthorized as error:
            fields = dict(re.findall(r'\b(realm|service|scope)="([^"]*)"', error.challenge))
            if not error.challenge.lower().startswith("bearer ") or "realm" not in fields:
                raise
        realm = fields.pop("realm")
        refuse_downgrade(url, realm)
        query = urlencode({"scope": self._scope} | fields)
        grant = _object(self._http.get(f"{realm}{'&' if '?' in realm else '?'}{query}", _JSON_BYTES))
        token = grant.get("token") or grant.get("access_token")
        if not isinstance(token, str) or not re.fullmatch("[!-~]+", token):
            raise Unavailable(f"cannot fetch {self.url}: {realm} gave no token")
        self._headers["Authorization"] = f"Bearer {token}"
        return self._http.get(url, max_bytes, self._headers)


def _object(response: HttpResponse) -> dict[str, Any]:
    try:
        value = json.loads(response.body)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise Unavailable(f"{response.url} did not answer as a registry does")
    return value
