"""Where a run's commits are fetched from."""

import dataclasses

from sqlalchemy import select

from crdgate.backend.context import Backend
from crdgate.backend.db.models import Head, Pull, Run
from crdgate.backend.forges import Forge, GitRemote


def for_run(backend: Backend, forge: Forge, run: Run) -> GitRemote:
    """The repository's remote. It knows the source branch of a pull request that the forge keeps no ref for."""
    remote = forge.remote(run.repository.name)
    if run.number is None:
        return remote
    with backend.store.read() as session:
        pull = session.scalar(select(Pull).join(Head).filter_by(repository_id=run.repository_id, ref=run.ref))
    if pull is None or pull.source_ref is None:
        return remote
    source = forge.remote(pull.source_repository) if pull.source_repository else remote
    return dataclasses.replace(remote, elsewhere=((run.ref, source, pull.source_ref),))
