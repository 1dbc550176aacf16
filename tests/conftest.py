"""Fixtures for every test. A server starts when a test first asks for it, and listens on loopback only."""

import os

import pytest
import redis
from hypothesis import HealthCheck, settings

from tests.support.apiserver import ApiServer
from tests.support.gitea import start_gitea
from tests.support.postgres import start_postgres
from tests.support.redis import start_redis
from tests.support.skips import SkipsFail

settings.register_profile(
    "quick", max_examples=100, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=5000, derandomize=False)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

pytest_plugins = ["tests.support.browser", "tests.support.fleet", "tests.support.shortcuts"]

PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
SLOW_FOLDERS = ("dashboard", "deploy", "forges", "gate", "load", "project", "service")


def pytest_configure(config):
    if os.environ.get("CI") == "true":
        config.pluginmanager.register(SkipsFail())


def pytest_collection_modifyitems(items):
    """Slow files go first, so that the workers end together."""
    items.sort(key=lambda item: item.path.parent.name not in SLOW_FOLDERS)


@pytest.fixture(scope="session", autouse=True)
def outer_environment(tmp_path_factory):
    """Keeps the developer's cache, proxies and crdgate settings from every test. Yields the environment as it was."""
    outer = dict(os.environ)
    with pytest.MonkeyPatch.context() as patch:
        for name in outer:
            if name.lower() in PROXY_VARIABLES or name.startswith("CRDGATE_"):
                patch.delenv(name)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
        yield outer


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch, request):
    """No test finds what another one cached."""
    folder = tmp_path_factory.getbasetemp() / "caches" / f"{hash(request.node.nodeid):x}"
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))


@pytest.fixture(scope="session")
def gitea(tmp_path_factory):
    with start_gitea(tmp_path_factory.mktemp("gitea")) as server:
        yield server


@pytest.fixture(scope="session")
def _redis_server(tmp_path_factory):
    with start_redis(tmp_path_factory.mktemp("redis")) as url:
        yield url


@pytest.fixture
def redis_url(_redis_server):
    """The URL of an empty Redis."""
    with redis.Redis.from_url(_redis_server) as client:
        client.flushall()
    return _redis_server


@pytest.fixture(scope="session")
def _postgres_server():
    with start_postgres() as server:
        yield server


@pytest.fixture
def postgres_url(_postgres_server):
    """The postgresql:// URL of a new, empty database."""
    with _postgres_server.database() as url:
        yield url


@pytest.fixture(scope="session")
def apiserver(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("apiserver")) as server:
        yield server
