"""Looks for text in many rows."""

from sqlalchemy import ColumnElement, SQLColumnExpression, or_
from sqlalchemy.orm import Session


def has_text(session: Session, text: str, *columns: SQLColumnExpression[str | None]) -> ColumnElement[bool]:
    """In any case. SQLite's LIKE ignores it already, and lowering each row first takes most of the time."""
    if session.get_bind().dialect.name == "sqlite":
        return or_(*(each.contains(text, autoescape=True) for each in columns))
    return or_(*(each.icontains(text, autoescape=True) for each in columns))
