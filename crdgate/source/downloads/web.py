"""HTTP with retries and limits. Redirects are followed here, so that each one is checked."""

from __future__ import annotations

import hashlib
import threading
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from crdgate import __version__
from crdgate.core.errors import NotFound, Unauthorized, Unavailable
from crdgate.core.masking import without_credentials
from crdgate.source.downloads.access import Access, DownloadLimits, web_address

if TYPE_CHECKING:
    import logging

    import httpx

MOST_REDIRECTS = 10
LONGEST_PAUSE = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_PASSING = (408, 429, 500, 502, 503, 504)


class Answer(NamedTuple):
    url: str
    status: int
    headers: Mapping[str, str]
    body: bytes = b""


class Web:
    def __init__(self, access: Access, limits: DownloadLimits) -> None:
        self.access = access
        self.limits = limits
        self._client: httpx.Client | None = None
        self._starting = threading.Lock()

    def close(self) -> None:
        if self._client:
            self._client.close()
            self._client = None

    def get(
        self, url: str, max_bytes: int, headers: Mapping[str, str] | None = None, compressed: bool = False
    ) -> Answer:
        """The successful answer. `url` has been through the mirrors already."""
        deadline = time.monotonic() + self.limits.seconds
        sent = {"User-Agent": f"crdgate/{__version__}", "Accept-Encoding": "gzip" if compressed else "identity"}
        sent |= headers or {}
        here = url
        for _ in range(MOST_REDIRECTS + 1):
            answer = self._with_retries(here, sent, max_bytes, deadline)
            if answer.status not in _REDIRECTS or "location" not in answer.headers:
                return _successful(url, answer)
            there = join_url(here, answer.headers["location"])
            refuse_downgrade(here, there)
            if web_address(there) != web_address(here):
                sent.pop("Authorization", None)
            here = there
        raise Unavailable(f"cannot fetch {url}: it redirects more than {MOST_REDIRECTS} times")

    def _with_retries(self, url: str, headers: Mapping[str, str], max_bytes: int, deadline: float) -> Answer:
        import httpx

        self.access.check(url)
        address = web_address(url)
        if address is None:
            raise Unavailable(f"cannot fetch {url}: it is not an HTTP or HTTPS URL")
        pauses = list(self.limits.pauses)
        while True:
            self.access.check_up(address, url)
            asked_pause = 0.0
            try:
                answer = self._request(url, headers, max_bytes, deadline)
            except (httpx.InvalidURL, httpx.LocalProtocolError, UnicodeError):
                raise Unavailable(f"cannot fetch {url}: it is not a valid URL") from None
            except httpx.RequestError as error:
                silent = isinstance(error, httpx.TimeoutException)
                if silent or not pauses:  # silence has cost enough time already
                    cause = f"{address} did not answer in time" if silent else f"{address}: {error}"
                    if silent or isinstance(error, httpx.ConnectError):
                        self.access.mark_down(address, cause)
                    raise Unavailable(f"cannot fetch {url}: {cause}", permanent=False) from None
            else:
                if answer.status not in _PASSING or not pauses:
                    return answer
                retry_after = answer.headers.get("retry-after", "")
                asked_pause = float(retry_after) if retry_after.isdecimal() else 0
            time.sleep(max(pauses.pop(0), min(asked_pause, LONGEST_PAUSE)))

    def _request(self, url: str, headers: Mapping[str, str], max_bytes: int, deadline: float) -> Answer:
        import httpx

        self._check_time(url, deadline)
        parsed = httpx.URL(url)
        login = (parsed.username, parsed.password) if parsed.userinfo else None
        bare = parsed.copy_with(username=None, password=None)
        with self._started().stream("GET", bare, headers=headers, auth=login) as response:
            body = bytearray()
            if response.status_code == 200:
                zipped = headers["Accept-Encoding"] == response.headers.get("content-encoding") == "gzip"
                for chunk in response.iter_raw():
                    body += chunk
                    self._check_time(url, deadline)
                    if len(body) > max_bytes:
                        raise Unavailable(f"cannot fetch {url}: it is over the limit of {max_bytes:,} bytes")
                if zipped:
                    return Answer(url, 200, response.headers, gunzip(url, bytes(body), max_bytes))
            return Answer(url, response.status_code, response.headers, bytes(body))

    def _check_time(self, url: str, deadline: float) -> None:
        if time.monotonic() > deadline:
            raise Unavailable(f"cannot fetch {url}: it took over {self.limits.seconds:g} seconds", permanent=False)

    def _started(self) -> httpx.Client:
        import logging

        import httpx

        with self._starting:
            logging.getLogger("httpx").addFilter(_hide_credentials)
            try:
                self._client = self._client or httpx.Client(timeout=self.limits.silence_seconds)
            except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
                raise Unavailable(f"the proxy or certificate variables cannot be used: {error}") from None
            return self._client


def _hide_credentials(record: logging.LogRecord) -> bool:
    """httpx logs each URL, and a query may hold a token."""
    record.msg, record.args = without_credentials(record.getMessage()), ()
    return True


def _successful(url: str, answer: Answer) -> Answer:
    if answer.status == 200:
        return answer
    if answer.status in (404, 410):
        raise NotFound(f"{url} does not exist (HTTP {answer.status})")
    if answer.status == 401:
        error = Unauthorized(f"cannot fetch {url}: it needs a login (HTTP 401)")
        error.challenge = answer.headers.get("www-authenticate", "")
        raise error
    raise Unavailable(f"cannot fetch {url}: the server answered HTTP {answer.status}", answer.status not in _PASSING)


def join_url(base: str, link: str) -> str:
    from urllib.parse import urljoin

    try:
        return urljoin(base, link)
    except ValueError:
        raise Unavailable(f"{base} points to something that is not a valid URL") from None


def refuse_downgrade(here: str, there: str) -> None:
    if here.lower().startswith("https:") and there.lower().startswith("http:"):
        raise Unavailable(f"cannot fetch {here}: it leads to {there}, which is not HTTPS")


def verify(what: str, data: bytes, digest: str) -> None:
    """`digest` is hexadecimal, after `sha256:`, `sha512:` or nothing."""
    algorithm, _, expected = digest.lower().rpartition(":")
    algorithm = "sha512" if algorithm == "sha512" else "sha256"
    actual = hashlib.new(algorithm, data).hexdigest()
    if actual != expected:
        raise Unavailable(f"{what} is not what was expected: its {algorithm} is {actual}, not {expected}")


def gunzip(what: str, data: bytes, max_bytes: int) -> bytes:
    import gzip
    import io
    import zlib

    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            content = file.read(max_bytes + 1)
    except (OSError, EOFError, zlib.error):
        raise Unavailable(f"{what} is damaged, or is not a gzip archive") from None
    if len(content) > max_bytes:
        raise Unavailable(f"{what} unpacks to over the limit of {max_bytes:,} bytes")
    return content
