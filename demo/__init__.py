"""`make demo`: the real service, filled by real pushes. The browser tests use the same fleet."""

from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent


class DemoFailed(Exception):
    """The demo did not go as its story says."""
