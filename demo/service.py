"""A real `crdgate serve`, with plain git remotes as its forge."""

import contextlib
import os
import secrets
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import httpx
import yaml
from sqlalchemy import select

from crdgate.backend.auth import sessions, tokens
from crdgate.backend.context import open_store
from crdgate.backend.db import Store
from crdgate.backend.db.models import QUEUED, RUNNING, Run
from crdgate.backend.settings_reader import load_settings
from demo import DemoFailed
from demo.programs import CRDGATE, environment
from demo.repository import Repository

FORGE = "local"
PATIENCE_SECONDS = 120


@dataclass
class Service:
    folder: Path
    url: str
    settings: Path
    log: Path
    process: subprocess.Popen[bytes]

    @cached_property
    def store(self) -> Store:
        return open_store(load_settings(self.settings, environ={}))

    def repository(self, name: str) -> Repository:
        """The work tree of a repository whose pushes this service checks. An unknown name makes an empty one."""
        repository = Repository(name, self.folder / "work" / name, self.folder / "git" / f"{name}.git")
        if not repository.remote.exists():
            repository.create(f"{self.url}/webhooks/{FORGE}", self.folder / "hook-secret")
        return repository

    def token(self, name: str, *scopes: str) -> str:
        """A new API token that counts in every repository."""
        return tokens.create(self.store, name, scopes, ["*"], days=90)

    def sign_in_link(self) -> str:
        return sessions.make_link(load_settings(self.settings, environ={}), self.store)

    def wait_for_runs(self) -> None:
        def all_ended() -> bool:
            with self.store.read() as session:
                return session.scalar(select(Run.id).where(Run.state.in_((QUEUED, RUNNING))).limit(1)) is None

        self.wait_until("the end of its runs", all_ended)

    def wait_until(self, what: str, probe: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not probe():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise DemoFailed(f"the service did not get to {what}:\n{self.log.read_text()[-3000:]}")
            time.sleep(0.05)


@contextlib.contextmanager
def serving(folder: Path, settings: Mapping[str, Any] | None = None, port: int | None = None) -> Iterator[Service]:
    """Runs the service with all its state in `folder`. `settings` add to the top level of its settings file."""
    folder, port = folder.resolve(), port or _free_port()
    url, file, log = f"http://127.0.0.1:{port}", folder / "settings.yaml", folder / "service.log"
    (folder / "git").mkdir(parents=True)
    secret = secrets.token_hex(24)
    (folder / "hook-secret").write_text(secret)
    forge = {"type": "git", "url": str(folder / "git"), "webhook_secret": secret, "repositories": ["*"]}
    own = {"public_url": url, "port": port, "data_dir": str(folder / "data"), "forges": {FORGE: forge}}
    file.write_text(yaml.safe_dump({**own, **(settings or {})}))

    with log.open("wb") as output:
        process = subprocess.Popen(
            [*CRDGATE, "serve", "--config", str(file)],
            env=environment(),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        service = Service(folder, url, file, log, process)
        service.wait_until("its start", lambda: _is_up(url))
        with contextlib.ExitStack() as stack:
            stack.callback(service.store.disconnect)
            yield service
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
            process.wait(20)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _is_up(url: str) -> bool:
    try:
        return httpx.get(f"{url}/healthz", trust_env=False).is_success
    except httpx.TransportError:
        return False
