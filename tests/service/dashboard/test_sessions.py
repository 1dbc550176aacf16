"""Sign-in links, sessions and forged forms."""

import re
from datetime import timedelta

import pytest
from sqlalchemy import update

from crdgate.backend.auth import audit
from crdgate.backend.context import Backend
from crdgate.backend.db.access import AuditEntry, BrowserSession, SignInLink
from crdgate.backend.db.models import Token, now
from crdgate.backend.settings import ForgeSettings, LimitSettings, Settings
from tests.service.dashboard.signing_in import browser_for, new_key, send, signed_in_by_link
from tests.support.service import queue_run, rows

OPEN = {"static", "api.openapi_document", "health.alive", "health.ready", "health.metrics", "login.sign_in"}


@pytest.fixture
def backend(tmp_path):
    forge = ForgeSettings(name="main", type="git", url=str(tmp_path), webhook_secret="secret", repositories=("*",))
    return Backend(Settings(data_dir=tmp_path, forges={"main": forge}, limits=LimitSettings(snapshot_bytes=50_000)))


def every_route(web):
    for rule in web.application.url_map.iter_rules():
        path = re.sub(r"<any\((\w+)[^>]*>", r"\1", rule.rule)
        for method in rule.methods - {"HEAD", "OPTIONS"}:
            yield rule.endpoint, method, re.sub(r"<[^>]+>", "1", path)


def test_no_route_is_open_to_a_stranger_from_loopback(backend):
    web = browser_for(backend)
    queue_run(backend)
    for endpoint, method, path in every_route(web):
        if endpoint in OPEN:
            continue
        answer = web.open(path, method=method, headers={"Accept": "*/*"})
        assert answer.status_code in ((403, 404) if endpoint.startswith(("login.", "webhooks.")) else ()) + (401,), path
        assert answer.json["error"]
        if answer.status_code == 401 and not path.startswith("/api/"):
            assert re.match(r"[./]+login", web.open(path, method=method).location), path


def test_no_route_takes_a_sessions_write_without_its_csrf_token(backend):
    web, other = signed_in_by_link(backend), signed_in_by_link(backend)
    foreign = re.search(r'name="csrf_token" value="(\w+)"', other.get("/me").text)[1]
    for endpoint, method, path in every_route(web):
        if method != "GET" and not endpoint.startswith("webhooks."):
            for data in ({}, {"csrf_token": foreign}):
                answer = web.open(path, method=method, data=data)
                assert (answer.status_code, "present session" in answer.text) == (403, True), path
    body = {"name": "a", "scopes": ["snapshots:read"]}
    assert other.post("/api/v1/tokens", json=body, headers={"X-CSRF-Token": foreign}).status_code == 200


def test_a_link_survives_a_preview_works_once_and_leads_to_the_page_asked_for(backend):
    web, key = browser_for(backend), new_key(backend)
    assert "crdgate token link" in web.get(web.get("/audit?q=x").location.removeprefix(".")).text
    assert browser_for(backend).get(f"/login/link?key={key}").status_code == 200
    assert web.post("/login/link", data={"key": key}).location == "../audit?q=x"
    assert web.get("/api/v1/me").json["permissions"][0]["repositories"] == ["*"]
    assert browser_for(backend).post("/login/link", data={"key": key}).status_code == 403


def test_links_and_sessions_expire_and_are_stored_as_digests(backend):
    web, key = signed_in_by_link(backend), new_key(backend)
    stored = b"".join(file.read_bytes() for file in backend.settings.data_dir.glob("crdgate.db*"))
    assert key.encode() not in stored
    assert web.get_cookie("crdgate_session").value.encode() not in stored
    with backend.store.write() as session:
        for table in (BrowserSession, SignInLink):
            session.execute(update(table).values(expires_at=now() - timedelta(seconds=1)))
    assert web.get("/api/v1/me").status_code == 401
    assert web.post("/login/link", data={"key": key}).status_code == 403


def test_processes_share_a_session_and_signing_out_ends_it_in_all(backend):
    web, second = signed_in_by_link(backend), browser_for(Backend(backend.settings))
    second.set_cookie("crdgate_session", web.get_cookie("crdgate_session").value)
    assert second.application.secret_key == web.application.secret_key
    assert second.get("/api/v1/me").status_code == 200
    assert send(web, "/logout").status_code == 303
    assert second.get("/api/v1/me").status_code == 401
    assert [entry.action for entry in rows(backend, AuditEntry)] == ["session.start", "session.end"]


def test_cookies_keep_to_the_public_address(tmp_path):
    backend = Backend(Settings(data_dir=tmp_path, public_url="https://example.com/crdgate/"))
    web = browser_for(backend)
    for answer in (web.get("/login"), web.post("/login/link", data={"key": new_key(backend)})):
        assert {"Secure", "HttpOnly", "SameSite=Lax", "Path=/crdgate"} <= set(answer.headers["Set-Cookie"].split("; "))


def test_a_large_form_is_refused(backend):
    assert browser_for(backend).post("/login/link", data={"key": "k" * 20_000}).status_code == 413
    answer = send(signed_in_by_link(backend), "/tokens", name="a", scopes="snapshots:read", more="x" * 50_000)
    assert (answer.status_code, "limits.snapshot_bytes" in answer.text, rows(backend, Token)) == (413, True, [])


def test_a_stranger_cannot_fill_the_audit_log(backend):
    web = browser_for(backend)
    for _ in range(audit.ANONYMOUS_A_MINUTE + 3):
        web.get("/login/link?key=wrong")
    assert len(rows(backend, AuditEntry)) == audit.ANONYMOUS_A_MINUTE
