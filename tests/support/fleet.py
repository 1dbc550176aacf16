"""The demo's repositories in a real service, for tests of the dashboard. demo/README.md says what they hold."""

import pytest

from tests.support.programs import free_port


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    """A `demo.service.Service` whose runs have all ended. It is shared: push to repositories of your own."""
    from demo.fleet import running_fleet

    with running_fleet(tmp_path_factory.mktemp("fleet"), port=free_port()) as service:
        yield service
