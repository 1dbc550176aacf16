import socket
from contextlib import ExitStack

import pytest

from crdgate.source.downloads import DownloadLimits, Downloads
from tests.support.git import ISOLATED
from tests.support.servers import FileServer


@pytest.fixture
def start():
    """Enters a context manager until the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def run(start, monkeypatch):
    """Makes the Downloads of a new run, which may fetch and retries at once."""
    for name, value in ISOLATED.items():
        monkeypatch.setenv(name, value)

    def make(fetch=True, offline=False, allowed_hosts=None, mirrors=None, **limits):
        return start(Downloads(fetch, offline, allowed_hosts, mirrors, DownloadLimits(pauses=(0, 0), **limits)))

    return make


@pytest.fixture
def server(start):
    return start(FileServer({"a": "content"}))


@pytest.fixture
def other(start):
    return start(FileServer({"a": "other content"}))


@pytest.fixture
def port(start):
    """A socket that is held but not listening, and its URL."""
    held = start(socket.socket())
    held.bind(("127.0.0.1", 0))
    return held, f"http://127.0.0.1:{held.getsockname()[1]}"
