"""A real PostgreSQL on loopback."""

import contextlib
import os
import pwd
import re
import shutil
import signal
import stat
import tempfile
import uuid
from pathlib import Path

import psycopg

from tests.support.programs import free_port, require, run, running


class Postgres:
    def __init__(self, port):
        self.url = f"postgresql://crdgate@127.0.0.1:{port}"

    def execute(self, statement):
        with psycopg.connect(f"{self.url}/postgres", autocommit=True) as connection:
            connection.execute(statement)

    def answers(self):
        with contextlib.suppress(psycopg.OperationalError):
            self.execute("SELECT 1")
            return True
        return False

    @contextlib.contextmanager
    def database(self):
        """Yields the URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        yield f"{self.url}/{name}"
        self.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextlib.contextmanager
def start_postgres():
    programs, port, account = Path(require("postgres")).resolve().parent, free_port(), {}
    # Not under pytest's own temporary folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="crdgate-postgres-") as name:
        home = Path(name)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
            if not all(folder.stat().st_mode & stat.S_IXOTH for folder in (programs, *programs.parents)):
                programs = _copy_installation(programs.parent, home / "installation")
        options = {"cwd": home, "env": {"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC0"}, **account}
        data = ["-D", home / "data"]
        run(programs / "initdb", *data, "-U", "crdgate", "-A", "trust", "-E", "UTF8", "--no-sync", **options)
        command = [programs / "postgres", *data, "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        with running(command, log=home / "postgres.log", stop=signal.SIGINT, **options) as process:
            server = Postgres(port)
            process.wait_until("PostgreSQL", server.answers)
            yield server


def _copy_installation(prefix, copy):
    """Copies PostgreSQL out of a folder that only root may enter, and returns the copy's folder of programs."""
    programs = [prefix / "bin/postgres", prefix / "bin/initdb"]
    libraries = [Path(os.path.normpath(path)) for path in re.findall(r"=> (/.+) \(0x", run("ldd", *programs))]
    modules, shared = map(Path, run(prefix / "bin/pg_config", "--pkglibdir", "--sharedir").splitlines())
    files = {*programs, *libraries, modules / "plpgsql.so", modules / "dict_snowball.so", *shared.glob("*.*")}
    for folder in ("extension", "timezonesets", "tsearch_data"):
        files.update((shared / folder).iterdir())
    for file in files:
        if file.is_file() and file.is_relative_to(prefix):
            target = copy / file.relative_to(prefix)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)
    return copy / "bin"
