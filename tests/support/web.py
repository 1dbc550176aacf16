"""HTTP to real servers, which may be starting or busy."""

import re
import time
from typing import Any

import httpx

from tests.support.programs import PATIENCE

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 2.0
RETRIES_OF_A_500 = 4  # kube-apiserver also answers 500 to some objects that it cannot decode, and always will
BUSY = (429, 502, 503, 504)
NOT_YET = re.compile(
    "etcdserver: (request timed out|too many requests|leader changed)|context deadline exceeded|database is locked"
    "|not yet ready to handle request|not yet synced to use for admission"
)


class Retrying(httpx.HTTPTransport):
    """Asks again after a failure that passes, so that no test takes one for the server's verdict."""

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        deadline, retry = time.monotonic() + PATIENCE, 0
        while True:
            try:
                reply = super().handle_request(request)
                reply.read()
            except (httpx.TimeoutException, httpx.ReadError, httpx.RemoteProtocolError) as error:
                if request.method != "GET" and "dryRun" not in request.url.params:  # it may have taken effect
                    raise
                failure = repr(error)
            else:
                if not _is_transient(reply) and (reply.status_code != 500 or retry >= RETRIES_OF_A_500):
                    return reply
                failure = f"{reply.status_code} {reply.text}"
            if time.monotonic() > deadline:
                raise TimeoutError(f"{request.method} {request.url} still fails after {PATIENCE} s: {failure}")
            time.sleep(min(FIRST_PAUSE * 2**retry, LONGEST_PAUSE))
            retry += 1


def _is_transient(reply: httpx.Response) -> bool:
    return reply.is_error and (
        reply.status_code in BUSY or "Retry-After" in reply.headers or bool(NOT_YET.search(reply.text))
    )


def retrying_client(url: str, **options: Any) -> httpx.Client:
    """For Gitea and kube-apiserver. Not for crdgate, whose failures a test must see."""
    return httpx.Client(
        base_url=url, transport=Retrying(verify=False), trust_env=False, timeout=PATIENCE / 2, **options
    )


def get(url: str, **options: Any) -> httpx.Response:
    """One request, with time for a busy machine."""
    return httpx.get(url, trust_env=False, verify=False, timeout=PATIENCE, **options)


def answers(url: str) -> bool:
    """Whether `url` answers 200."""
    try:
        return get(url).status_code == 200
    except httpx.TransportError:
        return False
