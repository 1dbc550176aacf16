"""The `integration` marker, for tests that need a server, a browser or downloads. `make test-quick` leaves them out."""

import pytest

from tests.support.programs import Process

FIXTURES = {"shared_server", "own_server", "browser", "offline_pip"}
PARAMETER = "postgresql"  # with it, a fixture asks for its database only while it runs


def pytest_configure(config):
    config.addinivalue_line("markers", "integration: needs a server, a browser or downloads; mostly set by fixtures")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if FIXTURES.intersection(item.fixturenames) or PARAMETER in parameters:
            item.add_marker("integration")
    # The slow files go first, so that the workers end together.
    slow_files = {item.path for item in items if item.get_closest_marker("integration")}
    items.sort(key=lambda item: item.path not in slow_files)


@pytest.fixture(scope="session")
def own_server():
    """A fixture that starts a server asks for this one, which marks all its tests."""


@pytest.fixture(autouse=True)
def _integration_is_marked(request):
    """Keeps the quick tests quick: one that starts or asks for a server by other means must carry the marker."""
    started = Process.started
    yield
    needed_a_server = FIXTURES.intersection(request.fixturenames) or Process.started > started
    if needed_a_server and not request.node.get_closest_marker("integration"):
        pytest.fail("This test needs a server or a browser: mark it `integration`.", pytrace=False)
