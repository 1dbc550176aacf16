"""Signing in as a GitHub App."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC
from typing import TYPE_CHECKING

from crdgate.backend.forges.api import Reply
from crdgate.backend.forges.github.rest import Client
from crdgate.core.errors import ForgeError

if TYPE_CHECKING:
    from joserfc.jwk import RSAKey

    from crdgate.backend.settings import ForgeSettings

CLOCK_DRIFT_SECONDS = 60
JWT_SECONDS = 600  # the most that GitHub takes
RENEW_SECONDS = 1200  # git cannot renew a token, so one handed to a run has to outlast its fetches
NEEDED_EVENTS = ("push", "pull_request")


@dataclass(frozen=True, slots=True)
class _Token:
    text: str = field(repr=False)
    expires_at: float


class App:
    def __init__(self, settings: ForgeSettings) -> None:
        self._settings = settings
        self._api = Client(settings, self._jwt)
        self._tokens: dict[str, _Token] = {}
        self._lock = threading.Lock()

    def client(self, repository: str) -> Client:
        return Client(self._settings, lambda: self.token(repository), lambda token: self._discard(repository, token))

    def token(self, repository: str) -> str:
        """An installation token that opens this repository alone."""
        with self._lock:
            held = self._tokens.get(repository)
            if held is None or held.expires_at - time.time() < RENEW_SECONDS:
                try:
                    held = self._tokens[repository] = self._new_token(repository)
                except ForgeError as error:
                    if error.permanent or held is None or held.expires_at - time.time() < CLOCK_DRIFT_SECONDS:
                        raise
            return held.text

    def describe(self) -> Reply:
        return Reply(self._ask("GET", "app", missing="no App has this app_id"))

    def sends_webhooks(self, repository: str, url: str) -> bool:
        """An App has one webhook for all its repositories, which is its owner's to set."""
        self._installation(repository)
        events = self.describe().get("events")
        if lacking := [each for each in NEEDED_EVENTS if not isinstance(events, list) or each not in events]:
            raise ForgeError(f"subscribe the App to these events in its settings: {', '.join(lacking)}", True)
        return Reply(self._api.request("GET", "app/hook/config", allow={404}).data).get("url") == url

    def _discard(self, repository: str, token: str) -> None:
        with self._lock:
            if (held := self._tokens.get(repository)) and held.text == token:
                del self._tokens[repository]

    def _new_token(self, repository: str) -> _Token:
        # Looked up each time, since installing the App anew changes the id.
        path = f"app/installations/{self._installation(repository)}/access_tokens"
        answer = Reply(self._ask("POST", path, {"repositories": [repository.partition("/")[2]]}))
        return _Token(answer.text("token"), answer.time("expires_at").replace(tzinfo=UTC).timestamp())

    def _installation(self, repository: str) -> int:
        missing = f"the App is not installed on {repository}, or app_id is wrong"
        return Reply(self._ask("GET", f"repos/{repository}/installation", missing=missing)).id("id")

    def _ask(self, method: str, path: str, json: object = None, missing: str = "") -> object:
        try:
            return self._api.call(method, path, json)
        except ForgeError as error:
            if error.code == 401:
                advice = "check app_id, private_key and this machine's clock"
                raise ForgeError(f"GitHub refused the App's signature: {advice}", code=401) from None
            if error.code == 404 and missing:
                raise ForgeError(missing, permanent=True, code=404) from None
            raise

    def _jwt(self) -> str:
        from joserfc import jwt  # slow to load, and only an App needs it

        start = int(time.time()) - CLOCK_DRIFT_SECONDS
        claims = {"iss": self._settings.app_id, "iat": start, "exp": start + JWT_SECONDS}
        return jwt.encode({"alg": "RS256"}, claims, self._key)

    @functools.cached_property
    def _key(self) -> RSAKey:
        from joserfc.errors import JoseError
        from joserfc.jwk import RSAKey

        with contextlib.suppress(JoseError, ValueError, TypeError):
            if (key := RSAKey.import_key(self._settings.private_key)).is_private:
                return key
        raise ForgeError("private_key must be the App's RSA key, in PEM form and without a password")
