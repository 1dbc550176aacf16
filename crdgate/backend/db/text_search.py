"""Looks for text in many rows."""

from sqlalchemy import ColumnElement, SQLColumnExpression, or_, true, type_coerce
from sqlalchemy.orm import Session

from crdgate.backend.db.models import AnyText


def has_text(session: Session, text: str, *columns: SQLColumnExpression[str | None]) -> ColumnElement[bool]:
    """In any case. SQLite's LIKE ignores it already, and lowering each row first takes most of the time."""
    if not text:
        return true()
    texts = [type_coerce(each, AnyText) for each in columns]  # also a cast or a concatenation, for a NUL in `text`
    if session.get_bind().dialect.name == "sqlite":
        return or_(*(each.contains(text, autoescape=True) for each in texts))
    return or_(*(each.icontains(text, autoescape=True) for each in texts))
