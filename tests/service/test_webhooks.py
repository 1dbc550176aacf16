import io
from unittest import mock

import pytest
from sqlalchemy import text

from crdgate.backend.context import Backend
from crdgate.backend.db.models import Message, ReceivedDelivery, Run
from crdgate.backend.forges.base import sign
from crdgate.backend.forges.events import Delivery, Push
from crdgate.backend.forges.git import RefUpdate, write_delivery
from crdgate.backend.notify import statuses
from crdgate.backend.webhooks import deliveries
from crdgate_service.app import create_app
from tests.support import free_port
from tests.support.service import SECRET, SHA, rows, webhook


def deliver(web, delivery, path="/webhooks/main"):
    return web.post(path, headers=delivery[0], data=delivery[1])


def signed(body):
    return {"X-Gitea-Event": "push", "X-Gitea-Signature": sign(SECRET, body)}, body


def test_a_push_is_answered_with_its_run_and_a_redelivery_with_the_same(web):
    delivery = webhook()
    answers = [deliver(web, sent) for sent in (delivery, delivery, webhook())]
    (run,) = rows(web.backend, Run)
    link = {"id": run.id, "ref": "refs/heads/main", "sha": SHA, "url": web.backend.links.url(run)}
    assert [(answer.status_code, answer.json) for answer in answers] == [(202, {"runs": [link], "ignored": None})] * 3
    assert len(rows(web.backend, Message)) == 1


@pytest.mark.parametrize(
    ("delivery", "code"),
    [
        (webhook(secret="another"), 401),
        (({}, webhook()[1]), 401),
        (webhook(padding="x" * 4096), 413),
        (signed(b"not JSON"), 400),
        (signed(b"[]"), 400),
        (webhook(sha="main"), 400),
    ],
)
def test_a_bad_delivery_is_refused_and_nothing_is_stored(web, delivery, code):
    answer = deliver(web, delivery)
    assert (answer.status_code, list(answer.json)) == (code, ["error"])
    assert rows(web.backend, ReceivedDelivery) == []


@pytest.mark.parametrize(("size", "code"), [(4096, 202), (4097, 413)])
def test_the_size_limit_is_exact_even_when_no_length_is_stated(web, size, code):
    headers, body = signed(webhook()[1].ljust(size))
    assert deliver(web, (headers, body)).status_code == code
    chunked = {"wsgi.input_terminated": True, "wsgi.input": io.BytesIO(body)}
    headers |= {"Transfer-Encoding": "chunked"}
    assert web.post("/webhooks/main", headers=headers, environ_overrides=chunked).status_code == code


def test_a_pull_request_first_seen_closed_can_be_reopened(web):
    for day, state in ((1, "closed"), (2, "open")):
        pull = {"number": 7, "state": state, "head": {"sha": SHA}, "base": {"ref": "main"}}
        pull["updated_at"] = f"2026-01-0{day}T00:00:00Z"
        assert deliver(web, webhook(event="pull_request", pull_request=pull)).status_code == 202
    assert [(run.number, run.sha) for run in rows(web.backend, Run)] == [(7, SHA)]


def test_a_push_of_too_many_branches_is_refused_whole(settings, monkeypatch):
    monkeypatch.setattr("crdgate_service.webhooks.MOST_BRANCHES", 2)
    forge = settings.forges["main"].model_copy(update={"type": "git"})
    backend = Backend(settings.model_copy(update={"forges": {"main": forge}}))
    web, updates = create_app(backend).test_client(), [RefUpdate(SHA, SHA, f"refs/heads/{name}") for name in "abc"]
    answer = deliver(web, write_delivery(SECRET, "ci/app", updates))
    assert (answer.status_code, rows(backend, Run)) == (413, []) and "more than 2 branches" in answer.json["error"]
    assert len(deliver(web, write_delivery(SECRET, "ci/app", updates[:2])).json["runs"]) == 2


def test_many_branches_at_one_commit_derive_its_status_once(web):
    pushes = tuple(Push("ci/app", f"refs/heads/b{number}", SHA, "main") for number in range(5))
    with mock.patch.object(statuses, "shown", wraps=statuses.shown) as shown:
        deliveries.accept(web.backend, web.backend.settings.forges["main"], Delivery("1", "push", pushes))
    assert shown.call_count <= len(pushes) + 1
    assert [message.body["state"] for message in rows(web.backend, Message)] == ["pending"]


def test_an_unknown_forge_is_not_found(web):
    assert deliver(web, webhook(), "/webhooks/other").status_code == 404


@pytest.mark.parametrize(
    ("delivery", "reason"),
    [
        (webhook(event="issues"), "issues events"),
        (webhook(repository="other/platform"), "other/platform is not listed"),
        (webhook(ref="refs/tags/v1"), "tags"),
        (webhook(sha="0" * 40), "deleted branch"),
        (webhook(event="delete", ref="topic", ref_type="branch"), "deleted branch"),
    ],
)
def test_a_delivery_of_no_interest_is_recorded_as_ignored(web, delivery, reason):
    answer = deliver(web, delivery)
    assert (answer.status_code, answer.json["runs"]) == (202, [])
    assert reason in answer.json["ignored"]
    assert [delivery.ignored for delivery in rows(web.backend, ReceivedDelivery)] == [answer.json["ignored"]]
    assert rows(web.backend, Run) == []


def test_a_push_is_stored_while_the_broker_is_down(settings):
    backend = Backend(settings.model_copy(update={"broker_url": f"redis://127.0.0.1:{free_port()}"}))
    web = create_app(backend).test_client()
    assert deliver(web, webhook()).status_code == 202
    assert [run.state for run in rows(backend, Run)] == ["queued"]
    assert web.get("/readyz").json == {"database": True, "broker": False}


def test_a_push_that_cannot_be_stored_is_not_accepted(web):
    with web.backend.store.write() as session:
        session.execute(text("ALTER TABLE runs RENAME TO gone"))
    assert deliver(web, webhook()).status_code == 503
    assert rows(web.backend, ReceivedDelivery) == []
    assert (web.get("/readyz").status_code, web.get("/healthz").status_code) == (503, 200)
