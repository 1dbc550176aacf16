import pytest

from tests.service.story import Story


@pytest.fixture
def story(tmp_path, database_url):
    story = Story(tmp_path, database_url=database_url)
    yield story
    story.backend.store.disconnect()
