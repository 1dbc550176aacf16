import pytest

from tests.gate.world import World


@pytest.fixture
def world(tmp_path):
    made = World(tmp_path)
    yield made
    made.backend.store.disconnect()
