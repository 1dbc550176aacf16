"""A full disk says nothing about a commit, so its run waits as it does for a forge that is out."""

import contextlib
import errno
import os
import shutil
from dataclasses import replace
from pathlib import Path

from crdgate.backend.outcome import Outcome
from crdgate.errors import MirrorError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
LEAST_FREE_BYTES = 2**20


def full_disk(error: Exception, mirrors: Path) -> Outcome | None:
    """The outcome of a run that failed so, if the disk is to blame."""
    if isinstance(error, MirrorError):
        # Git does not always give the cause, and what it removes on its way out may leave a little room.
        is_full = not error.permanent and (any(os.strerror(each) in str(error) for each in NO_ROOM) or _is_low(mirrors))
    else:
        is_full = isinstance(error, OSError) and error.errno in NO_ROOM
    if not is_full:
        return None
    return replace(Outcome.error("the worker's disk is full", retry=True, outage=True), missing="disk space")


def _is_low(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        usage = shutil.disk_usage(folder)
        return usage.total > 0 and usage.free < LEAST_FREE_BYTES
    return False
