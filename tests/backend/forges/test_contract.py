"""The contract, over every forge that has a harness. Choose one with `-k gitea`."""

import pytest

from tests.backend.forges import (
    harness_bitbucket,
    harness_gitea,
    harness_github,
    harness_gitlab,
)
from tests.backend.forges.contract import Contract

HARNESSES = [
    pytest.param(harness_bitbucket, id="bitbucket"),
    pytest.param(harness_gitea, id="gitea", marks=pytest.mark.integration),
    pytest.param(harness_github, id="github"),
    pytest.param(harness_gitlab, id="gitlab"),
]


@pytest.fixture(scope="class", params=HARNESSES)
def harness(request):
    with request.param.start(request) as started:
        yield started


class TestEveryForge(Contract):
    pass
