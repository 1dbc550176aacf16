"""Masks the credentials in stored reports, and drops the patches that show one."""

import re
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from alembic import op

from crdgate.core.credentials import in_source
from crdgate.core.masking import blank, mask

revision = "0015"
down_revision = "0014"

_BATCH = 500
_TEXTS = {
    "findings": ("file", "message", "rest"),
    "reports": ("body", "unfixed"),
    "runs": ("description", "member_description"),
    "outbox": ("body", "last_error"),
    "gate_decisions": ("description",),
    "target_standings": ("first_error",),
    "rule_details": ("hits",),
    "plans": ("error",),
    "plan_tasks": ("reason", "notes"),
    "plan_findings": ("file", "message", "help"),
}
_NO_PATCH = "There is no patch: it would show a secret, which lies next to an edit."
# A few lines may begin inside a value whose name stands above them, and so is unknown.
_INSIDE_A_SCALAR = re.compile(r"(?: +(?![ #{}\[\]]|- |[\"']?[\w./-]+[\"']?:(?:\s|$)).*\n)*")
_BELOW_A_NAME = re.compile(r"( *)\"?value\"?:")


def upgrade() -> None:
    for table, columns in _TEXTS.items():
        _rewrite(table, columns, lambda row: {name: _masked(value) for name, value in row.items()})
    for table, notes, counts in (("reports", "unfixed", ()), ("plan_tasks", "notes", ("patched_files", "mended"))):

        def without_patch(row: dict[str, Any], notes: str = notes) -> dict[str, Any]:
            if not _shows_a_secret(row["patch"] or b""):
                return row
            return dict.fromkeys(row, 0) | {"patch": None, notes: [*(row[notes] or ()), _NO_PATCH]}

        _rewrite(table, ("patch", notes, *counts), without_patch)


def _rewrite(name: str, columns: tuple[str, ...], change: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    connection = op.get_bind()
    table = sa.Table(name, sa.MetaData(), autoload_with=connection, resolve_fks=False)
    keys = list(table.primary_key)
    batch = first = sa.select(*keys, *(table.c[column] for column in columns)).order_by(*keys).limit(_BATCH)
    while rows := connection.execute(batch).all():
        for row in rows:
            key, old = tuple(row[: len(keys)]), dict(zip(columns, row[len(keys) :], strict=True))
            if changed := {column: value for column, value in change(old).items() if value != old[column]}:
                connection.execute(table.update().where(sa.tuple_(*keys) == key).values(changed))
        batch = first.where(sa.tuple_(*keys) > key)


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        if "first_line" in value:
            text = "\n".join(value["lines"])
            inside = [lines.span() for lines in [_INSIDE_A_SCALAR.match(text)] if lines]
            return value | {"lines": blank(text, [*_credentials(text), *inside]).split("\n")}
        return {key: _masked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item) for item in value]
    return mask(value) if isinstance(value, str) else value


def _credentials(text: str) -> list[tuple[int, int]]:
    above = f"{value[1]}name: password\n" if (value := _BELOW_A_NAME.match(text)) else ""
    return [(max(start - len(above), 0), end - len(above)) for start, end in in_source(above + text)]


def _shows_a_secret(patch: bytes) -> bool:
    """Dropping a patch cannot be undone, so it takes a credential that is known by its name or shape."""
    hunks = re.split(r"(?m)^@@.*\n", patch.decode(errors="replace"))[1:]
    sides = (re.sub(rf"(?m)^(?:[{other}].*\n|.)", "", hunk) for hunk in hunks for other in "+-")
    return any(map(_credentials, sides))
