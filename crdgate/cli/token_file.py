"""The token with which a command calls the service."""

import os
from pathlib import Path

from crdgate.core.errors import CouldNotRun


def read_token(file: Path | None, needed_by: str, scope: str) -> str:
    try:
        token = file.read_text(encoding="utf-8-sig", errors="replace") if file else os.environ.get("CRDGATE_TOKEN", "")
    except OSError as error:
        raise CouldNotRun(f"cannot read the token in {file}: {error.strerror}") from None
    if not token.strip():
        raise CouldNotRun(f"{needed_by} needs a token with the scope {scope}, in CRDGATE_TOKEN or --token-file.")
    return token.strip()
