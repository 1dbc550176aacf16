import re

import pytest

from crdgate.backend.auth import tokens
from crdgate.backend.db.models import Token
from crdgate.backend.jobs import attempts
from crdgate.backend.jobs.outcome import Outcome
from crdgate.backend.runs import verdicts
from crdgate.core.findings import Finding, Frame, Result, Skip
from crdgate_service.app import create_app
from tests.service.dashboard.client import hold_to
from tests.support import run_crdgate
from tests.support.service import SHA, queue_run, rows

FRAME = Frame(4, ("spec:", "  regoin: west"), 6)
TYPO = Finding(rule="admission.unknown-field", file="a b.yaml", line=5, column=3, message="Dropped.", frame=FRAME)


def finish(backend, result, **push):
    queue_run(backend, **push)
    run = verdicts.claim_next(backend)
    attempts.settle(backend, run, Outcome("failure", "Failed", result.to_json()))
    return run


def bearer(backend, *patterns, scopes=("runs:read",), days=None):
    return {"Authorization": f"Bearer {tokens.create(backend.store, 'ci', scopes, patterns, days)}"}


def test_the_page_marks_the_field_links_to_the_forge_and_says_what_was_skipped(web):
    run = finish(web.backend, Result(findings=(TYPO,), skipped=(Skip(reason="no CRD is known", kind="Cache"),)))
    page = web.get(web.backend.links.url(run))
    assert "  <mark>regoin</mark>: west" in page.text
    assert f'/ci/platform/src/commit/{SHA}/a%20b.yaml#L5"' in page.text
    assert "no CRD is known" in page.text
    assert "refresh" not in page.text
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert page.headers["Referrer-Policy"] == "no-referrer"


def test_the_page_refreshes_until_there_is_a_verdict(web):
    url = web.backend.links.url(queue_run(web.backend))
    assert "data-live" in web.get(url).text
    answer = web.get(url, headers={"Accept": "application/json"}).json
    assert (answer["state"], answer["result"]) == ("queued", None)


def test_markup_from_a_repository_stays_text(web):
    text = '"><blink>`<blink>`\udc80'
    names = dict.fromkeys(["file", "kind", "name", "namespace", "field", "message", "help", "target"], text)
    finding = Finding(rule="r", line=1, column=1, frame=Frame(1, (text, text), 20), **names)
    result = Result(findings=(finding,), skipped=(Skip(reason=text, file=text),), notes=(text,))
    page = web.get(web.backend.links.url(finish(web.backend, result, ref="refs/heads/<blink>"))).text
    assert "<code>&lt;blink&gt;</code>" in page
    assert "<blink>" not in page


def test_many_findings_are_paged_with_errors_first(web):
    warnings = [Finding(rule="w", severity="warning", message="Hm.")] * 120
    url = web.backend.links.url(finish(web.backend, Result(findings=(*warnings, TYPO))))
    assert "regoin" in web.get(url).text
    assert [web.get(f"{url}&page={page}").text.count("<article") for page in (1, 2, 99, "x")] == [100, 21, 21, 100]


def test_a_link_opens_its_own_page_and_nothing_else(web):
    mine, other = queue_run(web.backend), queue_run(web.backend, "b" * 40)
    query = web.backend.links.url(mine).partition("?")[2]
    assert web.get(f"/runs/{mine.id}?{query}").status_code == 200
    for path in (f"/runs/{other.id}?{query}", f"/runs/{mine.id}?sig=é", f"/runs/{10**30}?{query}"):
        assert web.get(path, headers={"Accept": "text/html"}).status_code == 404
    assert web.get(f"/runs/{mine.id}").status_code == 401
    assert web.get(f"/api/v1/runs/{mine.id}?{query}").status_code == 401


@pytest.mark.parametrize(
    ("pattern", "options", "code"),
    [
        ("ci/*", {}, 200),
        ("main:CI/platform", {"days": 1}, 200),
        ("elsewhere:ci/*", {}, 404),
        ("team/*", {}, 404),
        ("*", {"days": -1}, 401),
        ("*", {"scopes": ()}, 403),
    ],
)
def test_a_token_counts_only_within_its_grant_and_answers_match_the_openapi_document(web, pattern, options, code):
    run = finish(web.backend, Result(findings=(TYPO,)))
    answer = web.get(f"/api/v1/runs/{run.id}", headers=bearer(web.backend, pattern, **options))
    assert answer.status_code == code
    hold_to(web, "get", answer.request.path, code, answer.json)


def test_the_openapi_document_has_every_route(web):
    routes = [rule for rule in web.application.url_map.iter_rules() if rule.rule.startswith("/api/")]
    paths = {re.sub(r"<(?:[^>]*:)?(\w+)>", r"{\1}", rule.rule) for rule in routes}
    assert paths == set(web.get("/api/v1/openapi.json").json["paths"])


def test_a_token_from_the_command_line_works_until_revoked_and_is_not_stored(web):
    result, env = Result(findings=(TYPO,)), {"CRDGATE_DATA_DIR": str(web.backend.settings.data_dir)}
    path = f"/api/v1/runs/{finish(web.backend, result).id}"
    secret = run_crdgate("token", "create", "ci", "--repository", "ci/*", env=env).stdout.strip()
    headers = {"Authorization": f"Bearer {secret}"}
    assert Result.from_json(web.get(path, headers=headers).json["result"]) == result
    assert secret not in str(vars(rows(web.backend, Token)[0]))
    assert run_crdgate("token", "list", env=env).stdout == "ci\truns:read\tci/*\tnever expires\n"
    run_crdgate("token", "revoke", "ci", env=env)
    assert web.get(path, headers=headers).status_code == 401


def test_metrics_count_runs_and_messages_and_name_no_repository(backend):
    finish(backend, Result())
    queue_run(backend, "b" * 40)
    metrics = create_app(backend).test_client().get("/metrics").text
    assert 'crdgate_runs{state="queued"} 1.0' in metrics
    assert 'crdgate_runs{state="failure"} 1.0' in metrics
    assert 'crdgate_outbox_messages{state="waiting"} 3.0' in metrics
    assert "platform" not in metrics
