"""Where GitHub's REST API is, and what its refusals mean."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import httpx

from crdgate.backend.forges import api
from crdgate.core.errors import ForgeError

if TYPE_CHECKING:
    from crdgate.backend.settings import ForgeSettings

HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
PAGE = {"per_page": 100}
UNNAMED_WAIT_SECONDS = 60
RATE_LIMITED = ("rate limit", "abuse detection")
READ_ONLY = ("was archived", "is locked")


def api_url(settings: ForgeSettings) -> str:
    if settings.api_url:
        return settings.api_url
    host = (urlsplit(settings.url).hostname or "").removeprefix("www.")
    if host == "github.com" or host.endswith(".ghe.com"):
        return f"https://api.{host}"
    return f"{settings.url.rstrip('/')}/api/v3"


class Client(api.Client):
    """With `discard`, a token that GitHub refuses is given up, and the call is made once more with the next."""

    def __init__(
        self, settings: ForgeSettings, token: Callable[[], str], discard: Callable[[str], None] | None = None
    ) -> None:
        super().__init__(
            api_url(settings), lambda: api.bearer(token()), ca_file=settings.ca_file, headers=HEADERS, rules=_explain
        )
        self._token = token
        self._discard = discard

    def request(
        self,
        method: str,
        path: str,
        json: object = None,
        *,
        params: api.Params | None = None,
        allow: Collection[int] = (),
    ) -> api.Answer:
        if self._discard:
            token = self._token()
            answer = super().request(method, path, json, params=params, allow={401, *allow})
            if answer.response.status_code != 401:
                return answer
            self._discard(token)
        return super().request(method, path, json, params=params, allow=allow)


def _explain(response: httpx.Response, error: ForgeError) -> ForgeError:
    code, text = response.status_code, response.text.lower()
    if code not in (403, 429):
        return error
    call = api.answered(response)
    is_used_up = response.headers.get("X-RateLimit-Remaining") == "0"
    if code == 429 or is_used_up or error.retry_after is not None or any(words in text for words in RATE_LIMITED):
        wait = error.retry_after or (is_used_up and _until_reset(response)) or UNNAMED_WAIT_SECONDS
        return ForgeError(f"{call}: GitHub's rate limit is reached", retry_after=wait, outage=True, code=code)
    if any(words in text for words in READ_ONLY):
        return ForgeError(f"{call}: the repository is archived, or the conversation is locked", True, code=code)
    if needed := response.headers.get("X-Accepted-GitHub-Permissions"):
        return ForgeError(f"{call}: the token or App needs the permission {needed[:200]}", code=code)
    if "X-GitHub-SSO" in response.headers:
        return ForgeError(f"{call}: authorise the token for the organisation's single sign-on", code=code)
    return error


def _until_reset(response: httpx.Response) -> float | None:
    reset = response.headers.get("X-RateLimit-Reset", "")
    return min(max(float(reset) - time.time(), 0) + 1, api.MAX_WAIT_SECONDS) if reset.isdecimal() else None
