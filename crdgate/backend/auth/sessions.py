"""Browser sessions, and the sign-in links that start one while no login is configured. Only digests are stored."""

import secrets
from collections.abc import Iterator, Sequence
from datetime import timedelta

from sqlalchemy import delete

from crdgate.backend.auth import tokens
from crdgate.backend.auth.principals import Grant, Principal, is_everywhere
from crdgate.backend.db import Store
from crdgate.backend.db.access import BrowserSession, SignInLink
from crdgate.backend.db.models import now
from crdgate.backend.settings import ADMIN, Settings
from crdgate.core.errors import CouldNotRun

LINK_MINUTES = 60


def make_link(settings: Settings, store: Store) -> str:
    if settings.login.issuer:
        raise CouldNotRun(f"a login is configured, so there are no sign-in links: sign in at {settings.base_url}/")
    key = secrets.token_urlsafe(32)
    with store.write() as session:
        session.execute(delete(SignInLink).where(SignInLink.expires_at <= now()))
        session.add(SignInLink(digest=tokens.digest(key), expires_at=now() + timedelta(minutes=LINK_MINUTES)))
    return f"{settings.base_url}/login/link?key={key}"


def is_link(store: Store, key: str) -> bool:
    with store.read() as session:
        link = session.get(SignInLink, tokens.digest(key))
    return link is not None and link.expires_at > now()


def use_link(store: Store, key: str) -> bool:
    """Consumes a sign-in link. Of concurrent callers, only one gets True."""
    statement = delete(SignInLink).where(SignInLink.digest == tokens.digest(key), SignInLink.expires_at > now())
    with store.write() as session:
        return session.connection().execute(statement).rowcount == 1


def start(settings: Settings, store: Store, subject: str, name: str, groups: Sequence[str]) -> tuple[str, Principal]:
    """Starts a session, and returns the secret for its cookie and its principal."""
    secret, expires_at = secrets.token_urlsafe(32), now() + timedelta(hours=settings.login.session_hours)
    row = BrowserSession(digest=tokens.digest(secret), issuer=settings.login.issuer, expires_at=expires_at)
    row.subject, row.name, row.groups = subject, name, list(groups)
    with store.write() as session:
        session.execute(delete(BrowserSession).where(BrowserSession.expires_at <= now()))
        session.add(row)
    return secret, _principal(settings, row)


def find(settings: Settings, store: Store, secret: str) -> Principal | None:
    with store.read() as session:
        row = session.get(BrowserSession, tokens.digest(secret))
    # A link's session has no issuer, so configuring a login ends it.
    is_valid = row and row.expires_at > now() and row.issuer == settings.login.issuer
    return _principal(settings, row) if row and is_valid else None


def end(store: Store, secret: str) -> None:
    with store.write() as session:
        session.execute(delete(BrowserSession).filter_by(digest=tokens.digest(secret)))


def _principal(settings: Settings, row: BrowserSession) -> Principal:
    if not row.issuer:
        return Principal(row.name, "link", (Grant(frozenset(tokens.SCOPES), ("*",)),), row.subject, row.expires_at)
    grants = tuple(_grants(settings, row.groups))
    return Principal(row.name, "login", grants, f"{row.issuer} {row.subject}", row.expires_at, tuple(row.groups))


def _grants(settings: Settings, groups: Sequence[str]) -> Iterator[Grant]:
    for role in settings.login.roles.values():
        if set(role.groups).isdisjoint(groups):
            continue
        if role.role != ADMIN:
            yield Grant(frozenset({tokens.READ_RUNS}), role.repositories)
        else:
            yield Grant(
                frozenset(tokens.SCOPES if is_everywhere(role.repositories) else tokens.REPOSITORY_SCOPES),
                role.repositories,
            )
