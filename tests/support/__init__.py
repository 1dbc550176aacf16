"""Helpers for tests that drive real programs. tests/conftest.py lists the modules that have fixtures."""

from tests.support.git import WorkRepo
from tests.support.paths import ROOT, data_file
from tests.support.programs import CRDGATE, PATIENCE, free_port, require, run_crdgate, running, wait_for

__all__ = [
    "CRDGATE",
    "PATIENCE",
    "ROOT",
    "WorkRepo",
    "data_file",
    "free_port",
    "require",
    "run_crdgate",
    "running",
    "wait_for",
]
