import contextlib
import hmac
import json
import subprocess
from datetime import datetime
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crdgate.backend.forges import make_forge
from crdgate.backend.forges.events import BadDelivery, Deletion, PullRequest, Push, is_ref
from crdgate.backend.forges.git import RefUpdate, write_delivery
from crdgate.backend.settings import ForgeSettings

SHA, ZERO = "a" * 40, "0" * 40
every_forge = pytest.mark.parametrize("kind", ["gitea", "forgejo", "git"])


def forge(kind, secret="secret", url="http://127.0.0.1:1"):
    return make_forge(ForgeSettings(name="main", type=kind, url=url, webhook_secret=secret))


def push(kind, secret="secret", repository="team/app", ref="refs/heads/main", sha=SHA, default="main", **extra):
    if kind == "git":
        return write_delivery(secret, repository, [RefUpdate(ZERO, sha, ref)], default)
    payload = {"ref": ref, "after": sha, "repository": {"full_name": repository, "default_branch": default}, **extra}
    body = json.dumps(payload).encode()
    return {"x-gitea-event": "push", "x-gitea-signature": hmac.new(secret.encode(), body, "sha256").hexdigest()}, body


@every_forge
def test_only_the_right_secret_over_the_same_body_verifies(kind):
    headers, body = push(kind)
    assert forge(kind).verify(headers, body)
    assert not forge(kind).verify(headers, body + b" ")
    assert not forge(kind).verify({}, body)
    assert not forge(kind).verify(dict.fromkeys(headers, "é"), body)
    assert not forge(kind).verify(*push(kind, secret="other"))
    assert not forge(kind, secret="").verify(*push(kind, secret=""))


@pytest.mark.parametrize("shift", range(3))
def test_a_long_form_encoded_hook_verifies_wherever_its_escapes_fall(shift):
    headers, body = push("gitea", filler="x" * shift + "%+ &" * 20_000)
    assert forge("gitea").verify(headers, urlencode({"payload": body}).encode())


@every_forge
def test_pushes_deletions_and_tags_are_told_apart(kind):
    read = forge(kind).read_delivery
    assert read(*push(kind)).events == (Push("team/app", "refs/heads/main", SHA, "main"),)
    assert read(*push(kind, sha=ZERO)).events == (Deletion("team/app", "refs/heads/main"),)
    tag = read(*push(kind, ref="refs/tags/v1"))
    assert (tag.events, tag.ignored, tag.repository) == ((), "tags are not checked", "team/app")


@every_forge
def test_a_redelivery_keeps_its_id_and_another_delivery_has_its_own(kind):
    read, first = forge(kind).read_delivery, push(kind)
    assert read(*first).id == read(*first).id != read(*push(kind, sha="b" * 40)).id


def test_a_tag_does_not_hide_the_branches_pushed_with_it():
    updates = [RefUpdate(ZERO, SHA, ref) for ref in ("refs/heads/a", "refs/tags/v1", "refs/heads/b")]
    delivery = forge("git").read_delivery(*write_delivery("secret", "app", updates))
    assert ([event.ref for event in delivery.events], delivery.ignored) == (["refs/heads/a", "refs/heads/b"], None)


def test_an_event_of_no_interest_is_ignored_unread():
    delivery = forge("gitea").read_delivery({"X-Gitea-Event": "issues", "X-Gitea-Delivery": "7"}, b"")
    assert (delivery.id, delivery.events, delivery.ignored) == ("7", (), "issues events are not checked")


@every_forge
@pytest.mark.parametrize(
    "wrong",
    [
        *({"repository": name} for name in ("../app", "team/..", "/app", "a?b", "a\n", "a" * 256, "", 7)),
        *({"ref": f"refs/heads/{name}"} for name in ("a:b", "*", "a\n", "\ud800", "a" * 256, "")),
        *({"sha": sha} for sha in ("--all", "abc123", SHA + "\n", "main", None)),
        {"default": "a b"},
    ],
    ids=lambda wrong: ascii(wrong)[:40],
)
def test_a_name_that_is_not_safe_to_use_is_refused(kind, wrong):
    with pytest.raises(BadDelivery):
        forge(kind).read_delivery(*push(kind, **wrong))


@every_forge
@pytest.mark.parametrize("body", [b"", b"\xff", b"[]", b"null", b"[" * 100_000, b"9" * 5000], ids=len)
def test_a_body_that_is_no_payload_is_refused(kind, body):
    with pytest.raises(BadDelivery):
        forge(kind).read_delivery({"X-Gitea-Event": "push"}, body)


odd = st.sampled_from([None, 7, "", [], {}, ["x"], "\0"])
change = {"ref": st.just("refs/heads/main") | odd, "after": st.just(SHA) | odd}
payloads = st.fixed_dictionaries(
    {
        **change,
        "id": odd,
        "ref_type": st.just("branch") | odd,
        "repository": st.just("app") | st.fixed_dictionaries({"full_name": st.just("app"), "default_branch": odd}),
        "updates": st.lists(st.fixed_dictionaries(change) | odd, max_size=2) | odd,
    }
)


@every_forge
@given(payloads, st.sampled_from(["push", "delete", "\0"]))
def test_odd_json_gives_events_or_a_reason_or_a_refusal(kind, payload, event):
    with contextlib.suppress(BadDelivery):
        delivery = forge(kind).read_delivery({"X-Gitea-Event": event}, json.dumps(payload).encode())
        assert bool(delivery.events) != bool(delivery.ignored)
        assert (delivery.id + delivery.event).isprintable()


@given(st.lists(st.sampled_from([*"aaé-./@{ ~^:?*[\\\t", ".lock"]), max_size=4).map("".join))
def test_a_ref_is_accepted_exactly_when_git_accepts_it(name):
    ref = f"refs/heads/{name}"
    assert is_ref(ref) == (subprocess.run(["git", "check-ref-format", ref]).returncode == 0)


@pytest.mark.parametrize(
    ("base", "url"), [("/srv/git", "/srv/git/app"), ("/srv/git/", "/srv/git/app"), ("git@host:", "git@host:app")]
)
def test_a_plain_remote_lies_below_the_forges_url(base, url):
    assert forge("git", url=base).remote("app").url == url


def pull_request(**changes):
    pull = {"number": 7, "state": "open", "updated_at": "2026-01-01T02:00:00+01:00"}
    pull |= {"head": {"sha": SHA}, "base": {"ref": "release/1"}} | changes
    body = json.dumps({"pull_request": pull, "repository": {"full_name": "team/app"}}).encode()
    return forge("gitea").read_delivery({"X-Gitea-Event": "pull_request"}, body)


def test_a_pull_request_is_read_as_its_whole_state():
    expected = PullRequest("team/app", 7, "refs/pull/7/head", SHA, "refs/heads/release/1", datetime(2026, 1, 1, 1))
    assert pull_request().events == (expected,)
    assert pull_request(state="closed", head=None).events[0].sha is None


@pytest.mark.parametrize(
    "wrong", [{"number": True}, {"number": 2**31}, {"updated_at": "soon"}, {"base": {"ref": "a b"}}, {"state": None}]
)
def test_a_pull_request_with_a_bad_field_is_refused(wrong):
    with pytest.raises(BadDelivery, match=next(iter(wrong))):
        pull_request(**wrong)
