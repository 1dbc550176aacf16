"""A real PostgreSQL on loopback."""

import contextlib
import os
import pwd
import signal
import stat
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psycopg
import pytest

from tests.support.programs import PATIENCE, free_port, require, run, running


class Postgres:
    def __init__(self, url: str) -> None:
        self.url = url

    def execute(self, statement: str) -> None:
        with psycopg.connect(f"{self.url}/postgres", autocommit=True) as connection:
            connection.execute(statement)

    def answers(self) -> bool:
        with contextlib.suppress(psycopg.OperationalError):
            self.execute("SELECT 1")
            return True
        return False

    @contextlib.contextmanager
    def database(self, template: str = "template1") -> Iterator[str]:
        """Yields the URL of a new database: an empty one, or a copy of `template`."""
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        yield f"{self.url}/{name}"
        self.execute(f"DROP DATABASE {name} WITH (FORCE)")


class PostgresProcess(Postgres, contextlib.ExitStack):
    """For whoever started it, and so may end it."""

    def __init__(self, port: int, command: list[object], options: dict[str, Any]) -> None:
        Postgres.__init__(self, f"postgresql://crdgate@127.0.0.1:{port}")
        contextlib.ExitStack.__init__(self)
        self._command, self._options = command, options

    def start(self) -> None:
        self.process = self.enter_context(running(self._command, stop=signal.SIGINT, **self._options))
        self.process.wait_until("PostgreSQL", self.answers)

    def crash(self) -> None:
        """Ends it without a checkpoint, so that the next start has to recover."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(PATIENCE)
        self.close()


@contextlib.contextmanager
def start_postgres(fsync: bool = False) -> Iterator[PostgresProcess]:
    programs, port = Path(require("postgres")).resolve().parent, free_port()
    # Not under pytest's own temporary folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="crdgate-postgres-") as name:
        home = Path(name)
        wrapper, account = _unprivileged(programs, home) if os.geteuid() == 0 else ([], {})
        options = {"cwd": home, "env": {"PATH": os.defpath, "LC_ALL": "C"}, **account}
        data = ["-D", home / "data"]
        run(*wrapper, programs / "initdb", *data, "-U", "crdgate", "-A", "trust", "-E", "UTF8", "--no-sync", **options)
        listening = ["-h", "127.0.0.1", "-p", port, "-k", "", "-N", 500]
        command = [*wrapper, programs / "postgres", *data, *listening, "-c", f"fsync={fsync}"]
        with PostgresProcess(port, command, options | {"log": home / "postgres.log"}) as server:
            server.start()
            yield server


def _unprivileged(programs: Path, home: Path) -> tuple[list[str], dict[str, Any]]:
    """PostgreSQL refuses to run as root. Returns the command prefix and Popen options that run it as nobody."""
    nobody = pwd.getpwnam("nobody")
    if all(folder.stat().st_mode & stat.S_IXOTH for folder in (programs, *programs.parents)):
        os.chown(home, nobody.pw_uid, nobody.pw_gid)
        return [], {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    # The programs are in a folder such as /root, and conda's builds cannot be moved. In a user namespace the server
    # has no capabilities, but still owns root's files.
    wrapper = [require("unshare"), f"--map-user={nobody.pw_uid}", f"--map-group={nobody.pw_gid}"]
    if subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip(f"PostgreSQL cannot run as root, no other user may enter {programs}, and unshare is not allowed")
    return wrapper, {}
