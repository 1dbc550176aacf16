"""When a worker dies, each of its runs and plan tasks loses an attempt. Any may be the cause: keep them apart."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from crdgate.backend.jobs.attempts import Work


@contextlib.contextmanager
def apart(work: Work, data_dir: Path) -> Iterator[bool]:
    """Whether it may start: a host takes one repeated attempt at a time. The kernel frees the lock at a death."""
    with contextlib.ExitStack() as stack:
        may_start = True
        try:
            if work.attempts > 1:
                folder = os.open(data_dir, os.O_RDONLY)  # unlike a file, it needs no room on the disk
                stack.callback(os.close, folder)
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # where folders cannot be locked, runs go on unguarded
            may_start = not isinstance(error, BlockingIOError)
        yield may_start
