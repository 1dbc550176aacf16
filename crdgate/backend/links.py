"""Signed links: each opens one run's page, and nothing else."""

import hmac
import secrets

from crdgate.backend.settings import Settings
from crdgate.backend.store import Store, insert_new
from crdgate.backend.store.models import Key, Run

KEY_NAME = "links"


class Links:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._base_url = settings.base_url
        self._key = (settings.signing_key or _stored_key(store)).encode()

    def url(self, run: Run) -> str:
        return f"{self._base_url}/runs/{run.id}?sig={self._signature(run)}"

    def opens(self, run: Run, signature: str) -> bool:
        return hmac.compare_digest(self._signature(run).encode(), signature.encode(errors="replace"))

    def _signature(self, run: Run) -> str:
        # With its time in it, an old link cannot open another run after a backup is restored.
        return hmac.new(
            self._key, f"run {run.id} {run.sha} {run.created_at.isoformat()}".encode(), "sha256"
        ).hexdigest()[:32]


def _stored_key(store: Store) -> str:
    with store.write() as session:
        insert_new(session, Key, name=KEY_NAME, value=secrets.token_hex(32))
        return session.get_one(Key, KEY_NAME).value
