"""A data folder that can be filled."""

import contextlib
import errno
import os
import shlex
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path

from tests.support.programs import require, run

MEBIBYTES = 256
REFILL_SECONDS = 0.005
FAILING_GIT = """#!/bin/sh
case " $* " in *" fetch "*)
  if [ -e {filler} ]; then echo "fatal: write error: No space left on device" >&2; exit 128; fi
esac
exec {git} "$@"
"""


class Disk(contextlib.ExitStack):
    """A small tmpfs. Where that may not be mounted, `path` leads to a git whose fetches fail as on a full disk."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._filler = folder / "filler"
        mount = ["mount", "-t", "tmpfs", "-o", f"size={MEBIBYTES}m", "tmpfs", str(folder)]
        self.is_real = subprocess.run(mount, capture_output=True).returncode == 0
        self.path = os.environ["PATH"]
        if self.is_real:
            self.callback(run, "umount", "--lazy", folder)
        else:
            git = folder / "bin/git"
            git.parent.mkdir()
            git.write_text(FAILING_GIT.format(filler=shlex.quote(str(self._filler)), git=shlex.quote(require("git"))))
            git.chmod(0o755)
            self.path = f"{git.parent}{os.pathsep}{self.path}"

    @contextlib.contextmanager
    def full(self) -> Iterator[None]:
        """What others free meanwhile is taken too."""
        done = threading.Event()

        def keep_full() -> None:
            while not done.wait(REFILL_SECONDS):
                self._fill()

        self._filler.touch()
        self._fill()
        thread = threading.Thread(target=keep_full)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            self._filler.unlink()

    def _fill(self) -> None:
        with self._filler.open("ab", buffering=0) as file:
            try:
                while self.is_real:
                    file.write(bytes(2**16))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
