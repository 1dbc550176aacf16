"""Asks the service, and waits for its decision."""

import time
from typing import Any

import httpx

from crdgate.errors import CouldNotRun, NoAnswer
from crdgate.gate.question import Question
from crdgate.sources.snapshot.credentials import bearer

POLL_SECONDS = 0.5
PAUSES = (1, 2, 4)  # enough to outlast a restart of the service
REQUEST_SECONDS = 30
_DECISIONS = ("pending", "allow", "block", "unknown")


def ask_service(url: str, token: str, question: Question, seconds: float) -> dict[str, Any]:
    """No redirect is followed, so the token stays at `url`."""
    if not url.startswith(("http://", "https://")):
        raise CouldNotRun("the service's address must start with http:// or https://.")
    deadline, route = time.monotonic() + seconds, f"{url.rstrip('/')}/api/v1/gate"
    with httpx.Client(headers={"Authorization": bearer(token)}, timeout=min(seconds, REQUEST_SECONDS)) as http:
        answer = _call(http, "POST", route, question.to_json(), deadline)
        while answer["decision"] == "pending":
            if time.monotonic() > deadline:
                raise NoAnswer(f"there is no verdict after {seconds:g} seconds. See {answer['url']}")
            time.sleep(POLL_SECONDS)
            answer = _call(http, "GET", f"{route}/{answer['id']}", None, deadline)
    return answer


def _call(http: httpx.Client, method: str, url: str, body: Any, deadline: float) -> dict[str, Any]:
    pauses = list(PAUSES)
    while True:
        try:
            reply = http.request(method, url, json=body)
            if reply.status_code < 500 and reply.status_code != 429:
                return _read(reply)
            cause = f"it answered {reply.status_code}"
        except httpx.InvalidURL:
            raise CouldNotRun("the service's address is not a URL.") from None
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
        if not pauses or time.monotonic() + pauses[0] > deadline:
            raise NoAnswer(f"cannot reach the crdgate service: {cause}.")
        time.sleep(pauses.pop(0))


def _read(reply: httpx.Response) -> dict[str, Any]:
    try:
        answer: dict[str, Any] = reply.json()
        if reply.is_success and answer["decision"] in _DECISIONS:
            return answer
        cause = str(answer["error"])[:500]
    except (ValueError, TypeError, KeyError):
        cause = "That is not an answer from crdgate. Is --url the service's address?"
    raise CouldNotRun(f"the service refused the question ({reply.status_code}): {cause if cause.isprintable() else ''}")
