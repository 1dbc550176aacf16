"""What every test of the service would pay for again is made once: migrated databases, compiled SQL and templates.

They serve this process alone. A service in a process of its own starts from nothing.
"""

import contextlib
import shutil
import sys
from functools import cache
from pathlib import Path

import pytest

on_both_databases = pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)


class _CompiledStatements(dict):
    """SQLAlchemy's keys start with an engine's own dialect. Here its name counts, so that engines can share."""

    def get(self, key):
        return super().get((key[0].name, *key[1:]))

    def __setitem__(self, key, compiled):
        super().__setitem__((key[0].name, *key[1:]), compiled)


def _migrate(folder, database_url=""):
    from crdgate.backend.db import Store
    from crdgate.backend.db.migrate import migrate
    from crdgate.backend.settings import Settings

    store = Store(Settings(data_dir=folder, database_url=database_url))
    migrate(store)
    store.disconnect()


@pytest.fixture(scope="session", autouse=True)
def _shared_set_up(tmp_path_factory):
    """A new SQLite database starts as a copy of one that the real migrations made."""
    if "crdgate.backend.context" not in sys.modules:  # no collected test is of the service
        yield
        return
    import flask
    import jinja2

    from crdgate.backend import context

    folder, migrate = tmp_path_factory.mktemp("shared"), context.migrate
    statements = _CompiledStatements()

    @cache
    def migrated():
        _migrate(folder)
        return folder / "crdgate.db"

    def copy_or_migrate(store):
        for engine in (store.engine, store.writer):
            engine.update_execution_options(compiled_cache=statements)
        file = Path(store.engine.url.database or "")
        if store.engine.name == "sqlite" and file.name == "crdgate.db":
            with migrated().open("rb") as source, contextlib.suppress(OSError), file.open("xb") as copy:
                shutil.copyfileobj(source, copy)
                return
        migrate(store)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(context, "migrate", copy_or_migrate)
        patch.setattr(flask.Flask, "jinja_options", {"bytecode_cache": jinja2.FileSystemBytecodeCache(str(folder))})
        yield


@pytest.fixture(scope="session")
def _postgres_template(_postgres_server, tmp_path_factory):
    with _postgres_server.database() as url:
        _migrate(tmp_path_factory.getbasetemp(), url)
        yield url.rpartition("/")[2]


@pytest.fixture
def migrated_postgres_url(_postgres_server, _postgres_template):
    """As `postgres_url`, with the newest tables."""
    with _postgres_server.database(_postgres_template) as url:
        yield url


@pytest.fixture
def database_url(request):
    """The setting: SQLite, and with `on_both_databases` PostgreSQL too."""
    return request.getfixturevalue("migrated_postgres_url") if getattr(request, "param", "") == "postgresql" else ""
