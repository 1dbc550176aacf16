"""Where the project and the tests' data are, so that no test depends on the folder that it is in."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def data_file(name: str) -> Path:
    """The one file under tests/ whose path ends in `name`."""
    found = list((ROOT / "tests").rglob(name))
    if len(found) != 1:
        raise LookupError(f"tests/ must have one {name}, and has {len(found)}")
    return found[0]
