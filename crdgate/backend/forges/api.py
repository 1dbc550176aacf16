"""Calls to a forge's REST API, with every failure sorted into "try again" or "give up"."""

import functools
import ssl
import time
from email.utils import parsedate_to_datetime

import httpx

from crdgate import __version__
from crdgate.backend.forges.base import ForgeError

TIMEOUT_SECONDS = 10
MAX_WAIT_SECONDS = 3600
# 401 and 403 are here because someone can mend the token, and the status should then still arrive.
WORTH_RETRYING = frozenset({401, 403, 408, 409, 425, 429})
OUTAGES = frozenset({429, 502, 503, 504})
ADVICE = {
    401: "check the forge's token",
    403: "the token must be allowed to write to the repository",
    404: "the repository is gone, or the token cannot see it",
}


def call(method: str, url: str, *, token: str, json: object = None) -> object:
    """The answer's JSON. Redirects are not followed, so the token goes only where the settings say."""
    headers = {"Authorization": f"Bearer {token}", "User-Agent": f"crdgate/{__version__}"}
    try:
        with httpx.Client(timeout=TIMEOUT_SECONDS, verify=_certificates()) as client:
            response = client.request(method, url, headers=headers, json=json)
    except (httpx.LocalProtocolError, UnicodeEncodeError):  # their text would quote the token
        raise ForgeError("the forge's token is empty, or holds characters that a header cannot", True) from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ForgeError(f"{method} {url} failed: {str(error) or type(error).__name__}", outage=True) from error

    code = response.status_code
    if response.is_success:
        try:
            return response.json()
        except ValueError:
            raise ForgeError(f"{method} {url} answered {code}, but not with JSON: check the forge's url") from None
    reason = ADVICE.get(code) or " ".join(response.text.replace(token, "***").split())[:200]
    if response.is_redirect:
        reason = "the repository has moved, or the forge's url is not its final address"
    permanent = code < 500 and code not in WORTH_RETRYING
    wait = _wait(response.headers.get("Retry-After"))
    raise ForgeError(f"{method} {url} answered {code}: {reason}", permanent, wait, outage=code in OUTAGES)


@functools.cache
def _certificates() -> ssl.SSLContext:
    """Loading them takes longer than a call does."""
    return httpx.create_ssl_context()


def _wait(retry_after: str | None) -> float | None:
    if not retry_after:
        return None
    try:
        is_seconds = retry_after.isdecimal()
        seconds = int(retry_after) if is_seconds else parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None
    return min(max(seconds, 0), MAX_WAIT_SECONDS)
