"""Who asks, be it a person or a token, and what they may do in which repositories."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal, Self

from sqlalchemy import ColumnElement, select, true
from sqlalchemy.orm import InstrumentedAttribute, Session

from crdgate.backend.store.models import Repository, Token


@dataclass(frozen=True)
class Grant:
    scopes: frozenset[str]
    repositories: tuple[str, ...]  # `owner/name`, or `forge:owner/name` to keep a pattern to one forge


@dataclass(frozen=True)
class Principal:
    name: str
    via: Literal["login", "link", "token", "command"]
    grants: tuple[Grant, ...] = ()

    @classmethod
    def of_token(cls, token: Token) -> Self:
        return cls(token.name, "token", (Grant(frozenset(token.scopes), tuple(token.repositories)),))

    def has(self, scope: str) -> bool:
        """In any repository at all."""
        return any(scope in grant.scopes for grant in self.grants)

    def may(self, scope: str, repository: Repository) -> bool:
        return _matches(self._patterns(scope), repository.forge, repository.name)

    def may_everywhere(self, scope: str) -> bool:
        return "*:*" in self._patterns(scope)

    def reaches(
        self, session: Session, scope: str, column: InstrumentedAttribute[int] | InstrumentedAttribute[int | None]
    ) -> ColumnElement[bool]:
        """A condition on a column of repository ids."""
        if self.may_everywhere(scope):
            return true()
        patterns, known = self._patterns(scope), select(Repository.id, Repository.forge, Repository.name)
        return column.in_([row.id for row in session.execute(known) if _matches(patterns, row.forge, row.name)])

    def _patterns(self, scope: str) -> list[str]:
        given = (pattern.lower() for grant in self.grants if scope in grant.scopes for pattern in grant.repositories)
        return [pattern if ":" in pattern else f"*:{pattern}" for pattern in given]


def _matches(patterns: list[str], forge: str, name: str) -> bool:
    full_name = f"{forge}:{name}".lower()
    return any(fnmatchcase(full_name, pattern) for pattern in patterns)
