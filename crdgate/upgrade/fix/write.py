"""Carries out a plan on disk."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from crdgate.core.errors import CouldNotRun
from crdgate.upgrade.fix.plan import Plan


def write(plan: Plan) -> None:
    """Every new file is complete beside the old one before the first is replaced."""
    staged: dict[str, str] = {}
    done: list[str] = []
    try:
        for file, data in plan.changes.items():
            if Path(file).read_bytes() != plan.originals[file]:
                raise CouldNotRun(f"{file} changed while it was being fixed, so no file was written.")
            descriptor, staged[file] = tempfile.mkstemp(prefix=".crdgate-", dir=Path(file).parent)
            with open(descriptor, "wb") as output:
                output.write(data)
                output.flush()
                os.fsync(descriptor)
            with suppress(PermissionError):  # root in a container must not take the file from its owner
                os.chown(staged[file], os.stat(file).st_uid, os.stat(file).st_gid)
            shutil.copymode(file, staged[file])
        for file, temporary in staged.items():
            os.replace(temporary, file)
            done.append(file)
    except OSError as error:
        state = f"Already changed: {', '.join(done)}." if done else "No file was changed."
        raise CouldNotRun(f"cannot write {file}: {error.strerror}. {state}") from None
    finally:
        for temporary in staged.values():
            Path(temporary).unlink(missing_ok=True)
