"""One run's work, from fetch to verdict. It needs no database."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

from crdgate.backend.forges import Remote
from crdgate.backend.mirror import Mirror, MirrorError
from crdgate.backend.outcome import Outcome
from crdgate.backend.settings import LimitSettings
from crdgate.check import Request, run_check
from crdgate.findings import CouldNotRun
from crdgate.report.summary import headline

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    mirrors: Path
    remote: Remote
    ref: str
    sha: str
    limits: LimitSettings


def judge(job: Job) -> Outcome:
    folder = job.mirrors / f"{hashlib.sha256(job.remote.url.encode()).hexdigest()[:32]}.git"
    mirror = Mirror(folder, job.remote, job.limits.repository_bytes, job.limits.run_seconds)
    try:
        with mirror.tree(mirror.fetch_commit(job.sha, job.ref)) as tree:
            result = run_check(Request(tree=tree, limits=job.limits.for_engine()))
    except MirrorError as error:
        return Outcome.error(str(error), retry=not error.permanent)
    except CouldNotRun as error:
        return Outcome.error(str(error))
    except Exception as error:
        # Its text may quote a manifest, and so a Secret: that is not for a status.
        log.exception("checking %s failed", job.sha)
        return Outcome.error(f"internal error ({type(error).__name__}); see the worker's log", retry=True)
    return Outcome("success" if result.passed else "failure", headline(result), result.to_json())
