"""Helpers for tests that drive real programs. The fixtures built on them are in tests/conftest.py."""

from tests.support.git import WorkRepo
from tests.support.paths import ROOT, data_file
from tests.support.programs import CRDGATE, free_port, require, run_crdgate, running, wait_for

__all__ = ["CRDGATE", "ROOT", "WorkRepo", "data_file", "free_port", "require", "run_crdgate", "running", "wait_for"]
