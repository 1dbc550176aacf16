import os
import shutil

import pytest

from tests.support import ROOT

NOT_SOURCE = shutil.ignore_patterns(
    ".git", ".venv", ".tools", ".demo", ".hypothesis", ".*_cache", "__pycache__", "dist"
)


@pytest.fixture(scope="session")
def offline_pip():
    """An environment in which pip installs from the wheels that `make test` downloaded, and from nowhere else."""
    wheels = ROOT / ".venv/wheels"
    if not (wheels / "complete").exists():
        pytest.skip("the dependencies' wheels are not downloaded (`make wheels`, or `make test`)")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "PYTHON", "MAKE"))}
    return inherited | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheels.as_uri(), "PIP_CONFIG_FILE": os.devnull}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy of the project as a newcomer gets it, in a folder with a space in its name."""
    return shutil.copytree(ROOT, tmp_path_factory.mktemp("checkout") / "crd gate", ignore=NOT_SOURCE)
