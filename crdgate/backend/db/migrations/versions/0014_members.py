"""Marks what a run says of another member of its cluster, and takes it out of the texts that every reader gets."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

_ANOTHER = "another repository of the cluster"
_SOURCE = re.compile(
    r"(?<![\w.+:/@-])(?:[\w.+-]+:)?[\w.+-]+(?:/[\w.+-]+)*@(?:[0-9a-f]{10}:|[0-9a-f]{0,10}\.\.\.).*", re.S
)
_UNREADABLE = re.compile(r"(\S+), which shares a cluster.*", re.S)
_LEFT_OUT = re.compile(
    r"Parts of (\S+) cannot be read or|The cluster .* lists the target .*, which (\S+) does not have"
)
_HEADLINE = re.compile(r"(\S+): .+: ")
_RUNS = sa.table("runs", *map(sa.column, ("id", "repository_id", "description", "member", "member_description")))
_REPOSITORIES = sa.table("repositories", *map(sa.column, ("id", "forge", "name")))


def upgrade() -> None:
    op.add_column("findings", sa.Column("member", sa.Text))
    op.add_column("runs", sa.Column("member", sa.Text))
    op.add_column("runs", sa.Column("member_description", sa.Text))
    of_members = sa.text("member IS NOT NULL")
    op.create_index(
        "ix_findings_run_id_member",
        "findings",
        ["run_id", "member"],
        sqlite_where=of_members,
        postgresql_where=of_members,
    )
    connection = op.get_bind()
    members = _mark_findings(connection)
    _rewrite_runs(connection, members)

    # These outlive their runs, so any repository's name counts.
    names = {name for found in members.values() for name in found}
    for forge, name in connection.execute(sa.select(_REPOSITORIES.c.forge, _REPOSITORIES.c.name)):
        names |= {name, f"{forge}:{name}"}
    for table, keys, column in (
        ("gate_decisions", ["id"], "description"),
        ("target_standings", ["repository_id", "name"], "first_error"),
        ("plan_tasks", ["id"], "reason"),
    ):
        _rewrite(connection, table, keys, sa.column(column), lambda text: _public(text, names)[0])
    _rewrite(connection, "rule_details", ["repository_id", "rule"], sa.column("hits", sa.JSON), _public_hits)


def _mark_findings(connection: sa.Connection) -> dict[int, set[str]]:
    """Returns the members that each run has findings about."""
    plain = ("run_id", "rank", "rule", "message", "member")
    findings = sa.table("findings", *map(sa.column, plain), sa.column("rest", sa.JSON))
    likely = sa.select(findings, _REPOSITORIES.c.forge).join(_RUNS, _RUNS.c.id == findings.c.run_id)
    likely = likely.join(_REPOSITORIES, _REPOSITORIES.c.id == _RUNS.c.repository_id).where(
        sa.cast(findings.c.rest, sa.Text).like('%"repository": "%')
        | findings.c.message.like("%@%: %")
        | (findings.c.rule == "coverage.unresolved")
    )
    members = defaultdict(set)
    for row in connection.execute(likely).all():
        this = findings.update().where(findings.c.run_id == row.run_id, findings.c.rank == row.rank)
        left_out = _LEFT_OUT.match(row.message)
        if name := row.rest.get("repository") or (left_out and (left_out[1] or left_out[2])):
            members[row.run_id].add(name)
            connection.execute(this.values(member=_key(name, row.forge)))
        elif _SOURCE.search(row.message):
            rest = {"message": row.message, **row.rest}
            connection.execute(this.values(message=_SOURCE.sub(_ANOTHER, row.message), rest=rest))
    return members


def _rewrite_runs(connection: sa.Connection, members: dict[int, set[str]]) -> None:
    outbox = sa.table("outbox", sa.column("id"), sa.column("run_id"), sa.column("body", sa.JSON))
    runs = sa.select(_RUNS.c.id, _RUNS.c.description, _REPOSITORIES.c.forge)
    runs = runs.join(_REPOSITORIES, _REPOSITORIES.c.id == _RUNS.c.repository_id)
    for run_id, old, forge in connection.execute(runs.where(_RUNS.c.description.not_like("Passed%"))).all():
        new, name = _public(old, members.get(run_id, ()))
        if new != old:
            kept = {"member": _key(name, forge), "member_description": old} if name else {}
            connection.execute(_RUNS.update().where(_RUNS.c.id == run_id).values(description=new, **kept))
            for message in connection.execute(sa.select(outbox).where(outbox.c.run_id == run_id)).all():
                if old in message.body.get("description", ""):
                    body = message.body | {"description": message.body["description"].replace(old, new)}
                    connection.execute(outbox.update().where(outbox.c.id == message.id).values(body=body))


def _rewrite(
    connection: sa.Connection, name: str, keys: list[str], column: sa.ColumnClause[Any], public: Callable[[Any], Any]
) -> None:
    table = sa.table(name, column, *map(sa.column, keys))
    for old, *values in connection.execute(sa.select(table)).all():
        if old and (new := public(old)) != old:
            this = (table.c[key] == value for key, value in zip(keys, values, strict=True))
            connection.execute(table.update().where(*this).values({column.name: new}))


def _public(text: str, members: Collection[str]) -> tuple[str, str | None]:
    """A description for anyone, and the member that it was about."""
    if (found := _HEADLINE.match(text)) and found[1] in members:
        return "This change affects objects in other repositories.", found[1]
    if found := _UNREADABLE.search(text):
        return f"{text[: found.start()]}{_ANOTHER} cannot be read", found[1]
    return _SOURCE.sub(_ANOTHER, text), None


def _public_hits(hits: list[dict[str, Any]]) -> list[dict[str, Any]]:
    left_out = f"The CRD change was not replayed on all of {_ANOTHER}."
    texts = (hit["message"] for hit in hits)
    public = (left_out if _LEFT_OUT.match(text) else _SOURCE.sub(_ANOTHER, text) for text in texts)
    return [hit | {"message": message} for hit, message in zip(hits, public, strict=True)]


def _key(name: str, forge: str) -> str:
    own, _, name = name.rpartition(":")
    return f"{own or forge}:{name.lower()}"
