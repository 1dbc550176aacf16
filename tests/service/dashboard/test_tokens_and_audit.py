"""Who may hand out what, and who sees which entries."""

import itertools
import re
from datetime import timedelta

import pytest
from click.testing import CliRunner
from sqlalchemy import update

from crdgate.backend.auth import audit, tokens
from crdgate.backend.auth.principals import Grant, Principal
from crdgate.backend.context import Backend
from crdgate.backend.db.access import AuditEntry
from crdgate.backend.db.models import Repository, now
from crdgate.backend.settings import Settings
from crdgate.cli import accept, token
from tests.service.dashboard.client import Visitor
from tests.service.dashboard.signing_in import send, signed_in_by_link
from tests.support.service import rows
from tests.support.shortcuts import on_both_databases
from tests.support.story import TYPO, WEST, Story

READ = ["runs:read"]


@pytest.fixture
def backend(tmp_path, database_url):
    return Backend(Settings(data_dir=tmp_path, database_url=database_url))


def test_a_token_is_shown_once_works_and_ends_when_revoked(backend):
    web = signed_in_by_link(backend)
    page = send(web, "/tokens", name="<i>ci", scopes=READ, repositories="a/*, b/*", days="7").text
    secret = re.search(r"crdgate_[\w-]{43}", page)[0]
    bearer = {"Authorization": f"Bearer {secret}"}
    assert web.get("/api/v1/me", headers=bearer).json["permissions"][0]["repositories"] == ["a/*", "b/*"]
    later = page.replace(secret, "") + web.get("/tokens").text + web.get("/audit").text
    assert (secret in later, "<i>" in later, "&lt;i&gt;ci" in later) == (False, False, True)
    assert send(web, "/tokens/revoke", name="<i>ci").status_code == 303
    assert "Revoked &lt;i&gt;ci." in web.get("/tokens").text
    assert web.get("/api/v1/me", headers=bearer).status_code == 401


def test_nobody_makes_sees_or_revokes_a_token_beyond_their_own(backend):
    shop = Visitor(backend, "main:shop/*", scopes=[*READ, "tokens:write", "snapshots:write"])
    beyond = [(READ, ["*"]), (READ, ["shop/*"]), (READ, ["main:shop/a", "main:bank/a"]), (["gate"], ["main:shop/a"])]
    for number, (scopes, repositories) in enumerate([*beyond, (["snapshots:write:a"], [])]):
        shop.post("/tokens", 403, name="new", scopes=scopes, repositories=repositories)
        tokens.create(backend.store, f"beyond-{number}", scopes, repositories, None)
        shop.post("/tokens/revoke", 404, name=f"beyond-{number}")
    shop.post("/tokens", name="mine", scopes=READ, repositories=["main:Shop/web-*"])
    listed = shop.get("/tokens")
    assert [token["name"] for token in listed["tokens"]] == ["mine"]
    assert [scope["name"] for scope in listed["grantable_scopes"]] == [*READ, "tokens:write"]
    assert [entry.refused for entry in rows(backend, AuditEntry)] == [True] * 10 + [False]
    assert shop.get("/me")["via"] == "token"


def test_a_pattern_counts_as_within_another_only_if_every_name_that_it_matches_is():
    patterns = [
        "".join(parts) for n in (1, 2) for parts in itertools.product(["a", "*", "?", "[ab]", "[!a]"], repeat=n)
    ]
    names = [
        Repository(forge="f", name="".join(letters)) for n in (1, 2, 3) for letters in itertools.product("ab", repeat=n)
    ]
    holders = {pattern: Principal("", "token", (Grant(frozenset("s"), (pattern,)),)) for pattern in patterns}
    reach = {pattern: {name.name for name in names if who.may("s", name)} for pattern, who in holders.items()}
    within = [(outer, inner) for outer in patterns for inner in patterns if holders[outer].may_in_all("s", inner)]
    assert ("a*", "a[ab]") in within
    assert [(outer, inner) for outer, inner in within if not reach[inner] <= reach[outer]] == []


def test_a_token_makes_none_that_outlives_it(backend):
    visitor = Visitor(backend)
    visitor.headers = {"Authorization": f"Bearer {tokens.create(backend.store, 'short', tokens.SCOPES, ['*'], 10)}"}
    for days, expect in ((None, 403), (10, 403), (9, 200)):
        visitor.post("/tokens", expect, name="child", scopes=["snapshots:write:a"], days=days)


def test_a_wrong_request_for_a_token_names_its_fault(backend):
    visitor, good = Visitor(backend), {"name": "a", "scopes": READ, "repositories": ["*"]}
    visitor.post("/tokens", **good)
    for wrong, text in [
        ({}, "exists already"),
        ({"scopes": ["all"]}, "no scope all"),
        ({"repositories": []}, "needs `repositories`"),
        ({"name": "a\0"}, "`name`"),
        ({"days": 10**12}, "`days`"),
    ]:
        assert text in visitor.post("/tokens", 400, **good | wrong)["error"]


@on_both_databases
def test_an_admin_reads_the_entries_of_their_repositories_and_their_own(backend):
    with backend.store.write() as session:
        session.add_all(Repository(id=n, forge="main", name=name) for n, name in ((1, "shop/web"), (2, "bank/web")))
    shop, everywhere, someone = Visitor(backend, "shop/*"), Visitor(backend), Principal("ops", "command")
    signed_in_by_link(backend)
    audit.record(backend.store, someone, "run.rerun", "100%", repository_id=1)
    audit.record(backend.store, someone, "run.accept", "1000", repository_id=2)
    shop.post("/tokens", 403, name="wide", scopes=READ, repositories=["*"])

    def actions(visitor, query=""):
        return [entry["action"] for entry in visitor.get(f"/audit?{query}")["entries"]]

    assert actions(shop) == shop.get("/audit")["actions"][::-1] == ["token.create", "run.rerun"]
    assert actions(shop, "q=bank") == []
    assert actions(everywhere, "q=BANK") == actions(everywhere, "action=run.accept") == ["run.accept"]
    assert (actions(everywhere, "q=0%25"), actions(everywhere, "outcome=refused")) == (["run.rerun"], ["token.create"])
    assert actions(everywhere, "q=%00&action=%00") == []
    Visitor(backend, scopes=READ).get("/audit", 403)
    few = shop.queries("/audit")
    for _ in range(50):
        audit.record(backend.store, someone, "run.rerun", "", repository_id=1)
    assert (shop.queries("/audit"), actions(shop, "page=2")) == (few, ["token.create", "run.rerun"])
    with backend.store.write() as session:
        session.execute(update(AuditEntry).filter_by(action="run.rerun").values(at=now() - timedelta(days=11)))
    audit.remove_older(backend.store, 10)
    assert actions(everywhere) == ["token.create", "run.accept", "session.start"]
    backend.store.disconnect()


def test_what_is_done_at_the_terminal_is_audited(tmp_path):
    story = Story(tmp_path)
    story.push(WEST | TYPO)
    runner = CliRunner(env={"CRDGATE_DATA_DIR": str(story.backend.settings.data_dir)})
    for command, words in [
        (token, "create ci --repository app"),
        (token, "revoke ci"),
        (token, "link"),
        (accept, "app --reason old"),
    ]:
        assert runner.invoke(command.command, words, catch_exceptions=False).exit_code == 0
    entries = [(entry.action, entry.via, entry.repository_id) for entry in rows(story.backend, AuditEntry)]
    wanted = [("token.create", None), ("token.revoke", None), ("link.create", None), ("run.accept", 1)]
    assert entries == [(action, "command", repository) for action, repository in wanted]
