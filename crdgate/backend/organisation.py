"""The organisation's policy. It is read at start, and a change to it rechecks the default branches."""

from sqlalchemy import update

from crdgate.backend.context import Backend
from crdgate.backend.db import changed, insert_new
from crdgate.backend.db.models import Key
from crdgate.backend.runs import heads
from crdgate.backend.settings import Settings
from crdgate.core.cache import cache_key
from crdgate.core.errors import CouldNotRun
from crdgate.policy.loading import PolicyFiles, read_policies
from crdgate.source.inputs import from_paths

_KEY = "organisation policy"


def read_policy(settings: Settings) -> PolicyFiles:
    limits = settings.limits.for_engine()
    return read_policies(from_paths(settings.policies, limits), limits)


def adopt_policy(backend: Backend) -> None:
    """Raises CouldNotRun for a policy that cannot be read."""
    settings = backend.settings
    try:
        contents = read_policy(settings).contents if settings.policies else []
    except CouldNotRun as error:
        raise CouldNotRun(f"setting policies: {error}") from None
    digest = cache_key(repr(sorted(settings.rules.items())), *contents)
    with backend.store.write() as session:
        insert_new(session, Key, name=_KEY, value=digest)
        if changed(session, update(Key).where(Key.name == _KEY, Key.value != digest).values(value=digest)):
            heads.check_default_branches(session, settings, "policy")
    backend.store.disconnect()  # the process may still fork
