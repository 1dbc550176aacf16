"""No secret reaches a status, a comment, a page, a patch or a log, and a signed link does not open for ever."""

import json
import logging
from datetime import timedelta

import pytest

from crdgate.backend import logs
from crdgate.backend.auth import links, tokens
from crdgate.backend.db.models import Message, now
from crdgate.core.findings import Result
from crdgate.report import markdown
from tests.support.gate import START, TYPO
from tests.support.programs import require
from tests.support.service import CRD, GOOD, MISSPELT, QUEUE, rows
from tests.support.story import app_of

STRICT = CRD.replace("{region: {type: string}}", "{region: {type: string, enum: [west]}, password: {type: string}}")
REPLACED = """resources: [q.yaml]
secretGenerator: [{name: g, literals: [p=hunter2]}]
replacements:
- source: {kind: Secret, name: g, fieldPath: data.p}
  targets: [{select: {kind: Queue}, fieldPaths: [spec.region]}]
"""


def days_later(monkeypatch, days):
    monkeypatch.setattr(links, "now", lambda: now() + timedelta(days=days))


def test_a_pull_request_shows_no_secret_anywhere(story):
    require("kustomize")
    story.push({"crd.yaml": STRICT, "orders.yaml": QUEUE})
    files = {
        "orders.yaml": QUEUE.replace("region", "regoin") + "  password: hunter2\n",
        "base/kustomization.yaml": "resources:\n- https://bot:hunter2@h.invalid/x.yaml?token=hunter2\n",
        "a/kustomization.yaml": REPLACED,
        "a/q.yaml": QUEUE.replace("orders", "mail"),
    }
    story.pull(sha := story.commit(files, "topic", start="main"))
    run, web = story.runs(sha)[-1], app_of(story.backend).test_client()
    page, query = story.backend.links.url(run).split("?")
    report = web.get(f"{page}/report?{query}").json
    shown = [story.page(sha).text, json.dumps(report), markdown.comment(Result.from_json(report), "", 60_000)]
    assert all("password: ***" in text and "https://***" in text for text in shown)
    shown += [repr(message.body) for message in rows(story.backend, Message)]
    assert not [text for text in shown if "hunter2" in text or "aHVudGVyMg" in text]
    assert (story.status(sha), web.get(f"{page}/patch?{query}").status_code) == ("failure", 404)
    assert "it would show a secret" in shown[0]


def test_the_gate_shows_no_password_beside_a_finding(gate):
    typo = TYPO.replace("    retensionDays", "    # password: hunter2\n    retensionDays")
    answer = gate.sync("orders", gate.push(START | {"orders/db.yaml": typo}))
    for text in (json.dumps(answer), gate.web.get(answer["url"]).text):
        assert "password: ***" in text
        assert "hunter2" not in text


@pytest.mark.parametrize("formatter", [logs.Text(), logs.JsonLines()])
def test_the_log_shows_no_credential(formatter):
    error = OSError("https://h/r?token=hunter2")
    record = logging.makeLogRecord(
        {"msg": "no %s", "args": ("https://me:hunter2@h",), "exc_info": (OSError, error, None)}
    )
    assert formatter.format(record).count("***") == 2


def test_a_signed_link_expires_and_says_how_to_get_in(story, monkeypatch):
    story.push(GOOD)
    sha = story.push(MISSPELT)
    page, query = story.backend.links.url(story.runs(sha)[-1]).split("?")
    web = app_of(story.backend).test_client()
    days_later(monkeypatch, 29)
    assert [web.get(f"{page}{path}?{query}").status_code for path in ("", "/report", "/patch")] == [200] * 3
    days_later(monkeypatch, 31)
    assert [web.get(f"{page}{path}?{query}").status_code for path in ("", "/report", "/patch")] == [410] * 3
    assert "has expired" in story.page(sha).text
    assert "crdgate token link" in story.page(sha).text
    assert web.get(f"{page}?sig=0").status_code == 404
    token = tokens.create(story.backend.store, "reader", [tokens.READ_RUNS], ["*"], None)
    assert web.get(f"{page}?{query}", headers={"Authorization": f"Bearer {token}"}).status_code == 200


def test_the_link_in_a_job_s_log_expires(gate, monkeypatch):
    url = gate.sync("orders", gate.push(START))["url"]
    assert gate.web.get(url).status_code == 200
    days_later(monkeypatch, 31)
    assert gate.web.get(url).status_code == 410
    assert gate.web.get(url, headers=gate.token("reader", tokens.READ_RUNS)).status_code == 200
