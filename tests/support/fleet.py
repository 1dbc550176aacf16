"""The demo's repositories in a real service, for tests of the dashboard. demo/README.md says what they hold."""

import contextlib
from unittest import mock

import pytest

from tests.support.programs import Process, free_port


@pytest.fixture(scope="session")
def fleet(tmp_path_factory, own_server):
    """A `demo.service.Service` whose runs have all ended. It is shared: push to repositories of your own."""
    from demo.fleet import fill
    from demo.service import serving

    with contextlib.ExitStack() as stack:
        with mock.patch("subprocess.Popen", Process):  # so that it cannot outlive the run
            service = stack.enter_context(serving(tmp_path_factory.mktemp("fleet"), port=free_port()))
        fill(service)
        yield service
    service.process.kill_group()
