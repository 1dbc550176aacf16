"""The public Python API. Every other module may change between releases."""

import os
from collections.abc import Iterable

from crdgate.core.errors import CouldNotRun
from crdgate.core.findings import Finding, Result
from crdgate.core.kube_version import KubeVersion
from crdgate.core.limits import limits_from_environment
from crdgate.engine.history import remotes_of
from crdgate.engine.pipeline import run
from crdgate.engine.scenario import Environment, Revision, Scenario
from crdgate.source.downloads import Downloads
from crdgate.source.inputs import from_paths

__all__ = ["CouldNotRun", "Finding", "Result", "check"]

PathLike = str | os.PathLike[str]


def check(*paths: PathLike, crds: Iterable[PathLike] = (), kubernetes_version: str | None = None) -> Result:
    """Checks files and folders as `crdgate check` does. Raises CouldNotRun where the command exits with 2."""
    limits = limits_from_environment()
    inputs = from_paths(paths or (".",), limits)
    with Downloads() as downloads:
        env = Environment(
            limits=limits,
            downloads=downloads,
            kube_version=KubeVersion.parse(kubernetes_version) if kubernetes_version else None,
            remotes=remotes_of(inputs[0]),
        )
        given = from_paths([crds] if isinstance(crds, str | os.PathLike) else crds, limits)
        return run(Scenario(Revision(inputs, given)), env).result
