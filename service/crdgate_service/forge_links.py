"""Addresses of files on their forge."""

from crdgate.backend.db.models import Repository, Run
from crdgate.core.findings import Finding
from crdgate_service.request import backend
from crdgate_service.shapes import RepositoryName


def file_url(
    repository: Repository | RepositoryName, sha: str | None, file: str | None, line: int | None = None
) -> str | None:
    """None for a file that was downloaded: it is named by its address, and no commit holds it."""
    forge = backend().forges.get(repository.forge)
    return forge.file_url(repository.name, sha, file, line) if forge and sha and file and "://" not in file else None


def finding_url(run: Run, finding: Finding) -> str | None:
    """The link to a finding's line, which may be in another member of the cluster or source of the Application."""
    if not finding.repository:
        return file_url(run.repository, run.sha, finding.file, finding.line)
    forge, _, name = finding.repository.rpartition(":")
    other = Repository(forge=forge or run.repository.forge, name=name)
    return file_url(other, finding.commit, finding.file, finding.line)
