"""GitHub behind the `Forge` interface."""

from __future__ import annotations

import dataclasses
import functools
import re
from typing import TYPE_CHECKING

from crdgate.backend.forges.base import STATUS_NAME, Comment, Forge, Headers, Remote, Status, header, is_signed
from crdgate.backend.forges.events import Delivery, Payload, PullRequest
from crdgate.backend.forges.github import check_runs, payloads
from crdgate.backend.forges.github.app import App
from crdgate.backend.forges.github.rest import PAGE, Client
from crdgate.report.summary import keep_start

if TYPE_CHECKING:
    from crdgate.backend.settings import ForgeSettings

MAX_DESCRIPTION = 140
NOT_IN_A_DESCRIPTION = re.compile(r"[\ud800-\udfff\U00010000-\U0010ffff]")  # GitHub refuses 4-byte characters
HOOK_EVENTS = ["push", "pull_request", "merge_group"]
GIT_USER = "x-access-token"


class GitHub(Forge):
    def __init__(self, settings: ForgeSettings) -> None:
        super().__init__(settings)
        self._app = App(settings) if settings.app_id else None
        self._by_token = Client(settings, lambda: settings.token)

    def verify(self, headers: Headers, body: bytes) -> bool:
        algorithm, _, signature = header(headers, "X-Hub-Signature-256").partition("=")
        return algorithm == "sha256" and is_signed(self.settings.webhook_secret, body, signature)

    def read_delivery(self, headers: Headers, body: bytes) -> Delivery:
        return payloads.read_delivery(headers, body)

    def remote(self, repository: str) -> Remote:
        token = self._app.token(repository) if self._app and not self.settings.ssh_url else self.settings.token
        return self.make_remote(repository, self._url(f"{repository}.git"), GIT_USER, token)

    def post_status(self, repository: str, sha: str, status: Status) -> None:
        text = keep_start(NOT_IN_A_DESCRIPTION.sub("?", " ".join(status.description.split())), MAX_DESCRIPTION)
        client = self._api(repository)
        if self._app:
            check_runs.post(
                client, self._account.id("id"), repository, sha, dataclasses.replace(status, description=text)
            )
        else:
            body = {"context": STATUS_NAME, "state": status.state, "description": text, "target_url": status.url}
            client.call("POST", f"repos/{repository}/statuses/{sha}", body)

    def list_comments(self, repository: str, number: int) -> list[Comment]:
        login = self._login(self._account)
        return [
            Comment(each.id("id"), each.optional_text("body") or "", each.get("user.login") == login)
            for each in self._api(repository).pages(f"repos/{repository}/issues/{number}/comments", params=PAGE)
        ]

    def create_comment(self, repository: str, number: int, text: str) -> None:
        self._api(repository).call("POST", f"repos/{repository}/issues/{number}/comments", {"body": text})

    def edit_comment(self, repository: str, number: int, comment: int, text: str) -> None:
        self._api(repository).call("PATCH", f"repos/{repository}/issues/comments/{comment}", {"body": text})

    def delete_comment(self, repository: str, number: int, comment: int) -> None:
        self._api(repository).call("DELETE", f"repos/{repository}/issues/comments/{comment}")

    def open_pull_requests(self, repository: str) -> list[PullRequest]:
        # Oldest first, so that one opened meanwhile does not shift the pages.
        params: dict[str, str | int] = {"state": "open", "sort": "created", "direction": "asc", **PAGE}
        listed = self._api(repository).pages(f"repos/{repository}/pulls", params=params)
        return [payloads.pull_request(repository, each) for each in listed]

    def add_webhook(self, repository: str, url: str) -> bool:
        if self._app:
            return self._app.sends_webhooks(repository, url)
        path = f"repos/{repository}/hooks"
        config = {"url": url, "content_type": "json", "secret": self.settings.webhook_secret}
        hook = {"active": True, "events": HOOK_EVENTS, "config": config}
        if former := [each for each in self._by_token.pages(path, params=PAGE) if each.get("config.url") == url]:
            self._by_token.call("PATCH", f"{path}/{former[0].id('id')}", hook)
        else:
            self._by_token.call("POST", path, {"name": "web", **hook})
        return True

    def whoami(self) -> str:
        return self._login(self._describe_account())

    def commit_url(self, repository: str, sha: str) -> str:
        return self._url(f"{repository}/commit/{sha}")

    def pull_url(self, repository: str, number: int) -> str:
        return self._url(f"{repository}/pull/{number}")

    def file_url(self, repository: str, sha: str, file: str, line: int | None = None) -> str:
        url = self._url(f"{repository}/blob/{sha}/{file}")
        return f"{url}#L{line}" if line else url

    @functools.cached_property
    def _account(self) -> Payload:
        return self._describe_account()

    def _describe_account(self) -> Payload:
        account = self._app.describe() if self._app else self._by_token.get("user")
        account.id("id")  # so that a bad answer is not kept
        return account

    def _login(self, account: Payload) -> str:
        return f"{account.text('slug')}[bot]" if self._app else account.text("login")

    def _api(self, repository: str) -> Client:
        return self._app.client(repository) if self._app else self._by_token
