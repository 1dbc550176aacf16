import dataclasses

import pytest

from crdgate.backend.context import Backend
from crdgate.backend.settings import ForgeSettings, LimitSettings, Settings
from crdgate_service.app import create_app
from tests.service.helpers import SECRET
from tests.support import free_port


@pytest.fixture
def settings(tmp_path):
    forge = ForgeSettings("main", "gitea", f"http://127.0.0.1:{free_port()}", "forge-token", SECRET, ("ci/*",))
    return Settings(data_dir=tmp_path / "data", forges={"main": forge}, limits=LimitSettings(webhook_bytes=4096))


@pytest.fixture(params=["sqlite", "postgresql"])
def either_database(request, settings):
    postgres = "migrated_postgres_url" if "backend" in request.fixturenames else "postgres_url"
    url = request.getfixturevalue(postgres) if request.param == "postgresql" else ""
    return dataclasses.replace(settings, database_url=url)


@pytest.fixture
def backend(either_database):
    backend = Backend(either_database)
    yield backend
    backend.store.disconnect()


@pytest.fixture
def web(settings):
    """A client of the application, on SQLite. No worker runs."""
    backend = Backend(settings)
    client = create_app(backend).test_client()
    client.backend = backend
    yield client
    backend.store.disconnect()
