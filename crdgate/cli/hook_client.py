"""The client of the `git` forge: sends a push to the service, and waits for its verdicts."""

import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click
import httpx

from crdgate.backend.forges.events import BRANCHES
from crdgate.backend.forges.git import RefUpdate, write_delivery
from crdgate.core.errors import CouldNotRun
from crdgate.core.findings import Result
from crdgate.report.escaping import inert
from crdgate.report.text import render
from crdgate.source.trees.git_command import Git

PASSED, FAILED, UNKNOWN = 0, 1, 2
VERDICTS = {"success": ("passed", PASSED), "failure": ("FAILED", FAILED), "error": ("could not check", UNKNOWN)}
REQUEST_SECONDS = 10
REFUSALS = {
    401: "the hook's secret is not the forge's webhook_secret",
    404: "--url must end in /webhooks/ and the name of a forge in the service's settings",
}


@dataclass(frozen=True, slots=True)
class QueuedRun:
    ref: str
    sha: str
    url: str
    key: str = ""  # given when the page needs a login


def read_updates(lines: bytes) -> list[RefUpdate]:
    # Split as bytes: a branch's name may hold characters that Unicode counts as spaces.
    rows = [line.split() for line in lines.splitlines() if line.strip()]
    if any(len(row) != 3 for row in rows):
        raise CouldNotRun("standard input must hold a post-receive hook's lines: OLD-COMMIT NEW-COMMIT REF")
    return [RefUpdate(*(word.decode(errors="replace") for word in row)) for row in rows]


def repository_name() -> str:
    """git runs a receiving hook in the repository's git folder."""
    folder = Path.cwd()
    return (folder.parent if folder.name == ".git" else folder).name.removesuffix(".git")


def check_push(url: str, secret: str, repository: str, updates: Sequence[RefUpdate], timeout: float) -> int:
    """Prints each verdict, and returns the worst exit status."""
    deadline = time.monotonic() + timeout
    headers, body = write_delivery(secret, repository, updates, _default_branch())
    with httpx.Client(timeout=REQUEST_SECONDS, headers={"Accept": "application/json"}) as client:
        runs, ignored = _deliver(client, url, headers, body)
        if not runs:
            click.echo(inert(f"crdgate: nothing was checked: {ignored or 'the push brought no commit to a branch'}"))
        worst = PASSED
        for run in runs:
            text, status = _describe(run, _await_verdict(client, _polling_url(url, run), deadline))
            click.echo(text)
            worst = max(worst, status)
    return worst


def _default_branch() -> str | None:
    git_dir = os.environ.get("GIT_DIR")
    try:
        head = Git(Path(git_dir) if git_dir else None).run("symbolic-ref", "--quiet", "HEAD").text
    except OSError:
        return None
    return head.strip().removeprefix(BRANCHES) or None


def _deliver(
    client: httpx.Client, url: str, headers: dict[str, str], body: bytes
) -> tuple[list[QueuedRun], str | None]:
    not_checked = f"this push was not checked: the service at {url}"
    try:
        response = client.post(url, headers=headers, content=body)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise CouldNotRun(f"{not_checked} cannot be reached ({str(error) or type(error).__name__})") from error
    if not response.is_success:
        reason = REFUSALS.get(response.status_code) or inert(" ".join(response.text.split())[:200])
        raise CouldNotRun(f"{not_checked} answered {response.status_code}: {reason}")
    try:
        answer = response.json()
        runs = [QueuedRun(run["ref"], run["sha"], run["url"], run.get("key", "")) for run in answer["runs"]]
        return runs, answer["ignored"]
    except (ValueError, LookupError, TypeError) as error:
        raise CouldNotRun(f"{not_checked} did not answer as crdgate does") from error


def _polling_url(webhook: str, run: QueuedRun) -> str:
    """The run's page under the webhook's address, since the git server may not reach the public one."""
    page = urlsplit(run.url)
    route = re.search(r"/runs/[^/]+$", page.path)
    if route and run.key:
        return f"{webhook}{route[0]}?key={run.key}"
    if not route or "/webhooks/" not in webhook:
        return run.url
    return f"{webhook.rpartition('/webhooks/')[0]}{route[0]}?{page.query}"


def _await_verdict(client: httpx.Client, url: str, deadline: float) -> dict[str, Any]:
    """The run's last known state. A service that restarts meanwhile keeps the run, so failures are waited out."""
    pause = 0.05
    while True:
        try:
            response = client.get(url, timeout=min(REQUEST_SECONDS, max(deadline - time.monotonic(), 1)))
            if response.is_client_error and response.status_code != 429:
                return {"description": f"its page answered {response.status_code}"}
            answer: dict[str, Any] = response.raise_for_status().json()
            if answer["state"] in VERDICTS:
                return answer
            reason = f"the run is still {answer['state']}"
        except (httpx.HTTPError, ValueError, LookupError, TypeError):
            reason = "the service stopped answering"
        if (left := deadline - time.monotonic()) <= 0:
            return {"description": reason}
        time.sleep(min(pause, left))
        pause = min(pause * 1.3, 1)


def _describe(run: QueuedRun, answer: dict[str, Any]) -> tuple[str, int]:
    verdict, status = VERDICTS.get(answer.get("state", ""), ("has no verdict yet", UNKNOWN))
    if status == FAILED and answer.get("mode") == "report":
        verdict, status = "would fail (report only)", PASSED
    branch = run.ref.removeprefix(BRANCHES)
    # A description is written to stand alone in a status, so it may open with the verdict too.
    description = str(answer.get("description")).removeprefix(f"{verdict.capitalize()}: ")
    lines = [inert(f"crdgate: {branch} ({run.sha[:7]}) {verdict}: {description}")]
    if answer.get("result"):
        result = Result.from_json(answer["result"])
        if result.findings or result.skipped or result.notes:
            lines += ["", render(result, color=False).rstrip("\n"), ""]
    return "\n".join([*lines, inert(f"Details: {run.url}")]), status
