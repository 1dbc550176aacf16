"""Settings and fixtures for every test."""

import os
import re
import socket

import pytest
from hypothesis import HealthCheck, settings

from tests.support.skips import SkipsFail

settings.register_profile(
    "quick", max_examples=100, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=5000, derandomize=False)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

pytest_plugins = [
    "tests.support.browser",
    "tests.support.fleet",
    "tests.support.integration",
    "tests.support.servers",
    "tests.support.service",
    "tests.support.shared",
    "tests.support.story",
    "tests.support.gate",
    "tests.support.shortcuts",
]

PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


def pytest_configure(config):
    if os.environ.get("CI") == "true":
        config.pluginmanager.register(SkipsFail())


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


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    """No name is looked up but this machine's, and a test that asks for a real host fails."""
    resolve, asked = socket.getaddrinfo, set()

    def resolve_locally(host, *arguments, **options):
        name = host.decode() if isinstance(host, bytes) else host or ""
        if re.fullmatch(r"[\d.]*|.*:.*|(.*\.)?localhost", name) or name == socket.gethostname():
            return resolve(host, *arguments, **options)
        asked.add(name)
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", resolve_locally)
    yield
    assert not {name for name in asked if not re.search(r"\b(example(\.com|\.org|\.net)?|invalid|test)$", name)}
