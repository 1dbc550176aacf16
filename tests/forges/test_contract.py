"""The contract, over every forge that has a harness. Choose one with `-k gitea`."""

import importlib
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.forges.contract")

from tests.forges.contract import Contract  # noqa: E402

NAMES = sorted(file.stem.removeprefix("harness_") for file in Path(__file__).parent.glob("harness_*.py"))


@pytest.fixture(scope="class", params=NAMES)
def harness(request):
    with importlib.import_module(f"tests.forges.harness_{request.param}").start(request) as started:
        yield started


class TestEveryForge(Contract):
    pass
