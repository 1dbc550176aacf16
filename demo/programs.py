"""Running git and crdgate, apart from the user's own set-up."""

import os
import subprocess
import sys
from pathlib import Path

from demo import DemoFailed

CRDGATE = [sys.executable, "-m", "crdgate"]


def environment() -> dict[str, str]:
    """The user's own git settings, crdgate settings and proxies have no place in a demo on loopback."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("GIT_", "CRDGATE_")) and not name.lower().endswith("_proxy")
    }
    author = {"NAME": "crdgate demo", "EMAIL": "demo@example.invalid"}
    identity = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in author.items()}
    return kept | identity | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def git(folder: Path, *words: str) -> str:
    done = subprocess.run(
        ["git", *words], cwd=folder, env=environment(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode:
        raise DemoFailed(f"git {words[0]} failed in {folder}:\n{done.stdout}")
    return done.stdout
