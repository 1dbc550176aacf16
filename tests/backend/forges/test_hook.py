"""`crdgate hook` under a real `git push`, talking to a real `crdgate serve`."""

import json
import os
import re
import shlex
from types import SimpleNamespace

import pytest

from tests.support import CRDGATE, WorkRepo, free_port, run_crdgate, running
from tests.support.engine import TEXT, crd, struct
from tests.support.git import bare_repo
from tests.support.web import answers, get

CRD = json.dumps(crd(struct(colour=TEXT), kind="Lamp"))
GOOD = "apiVersion: shop.example.com/v1\nkind: Lamp\nmetadata: {name: desk}\nspec:\n  colour: red\n"
BAD = GOOD.replace("colour", "color")
LINE = f"{'0' * 40} {'a' * 40} refs/heads/main\n"


@pytest.fixture(scope="module")
def service(tmp_path_factory, own_server):
    folder, port = tmp_path_factory.mktemp("hook"), free_port()
    (folder / "git").mkdir()
    (folder / "secret").write_text("hook-test-secret\n")
    forge = {"type": "git", "url": str(folder / "git"), "webhook_secret": "hook-test-secret", "repositories": ["test*"]}
    (folder / "settings.yaml").write_text(json.dumps({"data_dir": str(folder / "data"), "forges": {"local": forge}}))
    url = f"http://127.0.0.1:{port}"
    command = [*CRDGATE, "serve", "--config", folder / "settings.yaml", "--port", port]
    with running(command, cwd=folder, log=folder / "serve.log") as process:
        process.wait_until("crdgate serve", lambda: answers(f"{url}/healthz"))
        yield SimpleNamespace(folder=folder, webhook=f"{url}/webhooks/local", secret_file=folder / "secret")


@pytest.fixture
def repo(service, tmp_path):
    remote = bare_repo(service.folder / "git" / f"{tmp_path.name}.git")
    words = [*CRDGATE, "hook", "--url", service.webhook, "--secret-file", str(service.secret_file)]
    (remote / "hooks").mkdir(exist_ok=True)
    (remote / "hooks/post-receive").write_text(f"#!/bin/sh\nexec {shlex.join(words)}\n")
    (remote / "hooks/post-receive").chmod(0o755)
    repo = WorkRepo(tmp_path, remote)
    repo.good = repo.commit({"crd.yaml": CRD, "lamp.yaml": GOOD})
    return repo


def hook(url, *options, lines=LINE, secret="hook-test-secret"):
    return run_crdgate("hook", "--url", url, *options, input=lines, env={"CRDGATE_HOOK_SECRET": secret})


def test_whoever_pushes_sees_the_verdict_the_finding_and_the_page(repo):
    assert f"main ({repo.good[:7]}) passed: 2 objects checked" in repo.push()

    bad = repo.commit({"lamp.yaml": BAD})
    shown = repo.push()
    assert f"main ({bad[:7]}) FAILED" in shown
    assert "lamp.yaml:5:3" in shown
    assert "spec.color" in get(re.search(r"Details: (\S+)", shown)[1]).text

    empty = repo.commit()
    assert f"main ({empty[:7]}) FAILED" in repo.push()

    repo.git("reset", "-q", "--hard", repo.good)
    forced = repo.commit({"lamp.yaml": GOOD.replace("red", "green")})
    assert f"main ({forced[:7]}) passed" in repo.push("--force", "main")
    assert f"main ({bad[:7]}) FAILED" in repo.push("--force", f"{bad}:main")  # a commit seen before


def test_each_branch_gets_a_verdict_and_tags_and_deletions_get_none(repo):
    repo.git("switch", "-qc", "team/größe")
    bad = repo.commit({"lamp.yaml": BAD})
    repo.git("tag", "-a", "-m", "v1", "v1")
    shown = repo.push("main", "team/größe")
    assert f"main ({repo.good[:7]}) passed" in shown
    assert f"team/größe ({bad[:7]}) FAILED" in shown
    assert "nothing was checked: tags are not checked" in repo.push("v1")
    assert "nothing was checked" in repo.push(":team/größe")


def test_a_commit_that_cannot_be_fetched_is_neither_passed_nor_failed(service, repo):
    repo.push()
    done = hook(service.webhook, "--repository", repo.path.name)
    assert done.returncode == 2
    assert "could not check: cannot fetch" in done.stdout
    assert "does not have it" in done.stdout


def test_an_unlisted_repository_is_told_so(service):
    done = hook(service.webhook, "--repository", "other")
    assert (done.returncode, "nothing was checked" in done.stdout, "repositor" in done.stdout) == (0, True, True)


def test_a_wrong_secret_or_forge_is_named(service):
    for done, cause in (
        (hook(service.webhook, secret="wrong"), "not the forge's webhook_secret"),
        (hook(service.webhook + "-typo"), "the name of a forge"),
    ):
        assert done.returncode == 2
        assert cause in done.stderr


@pytest.mark.parametrize(
    ("options", "given", "cause"),
    [
        ((), {}, "this push was not checked: the service at .* cannot be reached"),
        ((), {"secret": ""}, "no webhook secret"),
        (("--secret-file", f"{os.devnull}/missing"), {}, "cannot read the secret file"),
        ((), {"lines": "refs/heads/main\n"}, "standard input must hold"),
    ],
)
def test_what_keeps_the_hook_from_running_is_said_plainly(options, given, cause):
    done = hook(f"http://127.0.0.1:{free_port()}/webhooks/local", *options, **given)
    assert done.returncode == 2
    assert re.search(cause, done.stderr)


def play_service(listener, *states):
    """A stand-in that gives each state in turn and repeats the last. Nothing listens at its public address."""
    page = f"http://127.0.0.1:{free_port()}/public/runs/1?sig=s"
    accepted = {"runs": [{"id": 1, "ref": "refs/heads/main", "sha": "a" * 40, "url": page}], "ignored": None}
    ahead = list(states)

    def answer(request):
        if request.command == "POST":
            return 202, {}, json.dumps(accepted).encode()
        state = ahead.pop(0) if len(ahead) > 1 else ahead[0]
        code = 404 if request.path != "/runs/1?sig=s" else 503 if state == "down" else 200
        return code, {}, json.dumps({"state": state, "description": "a\x1b[2Jb", "result": None}).encode()

    listener.answer = answer
    return f"{listener.url}/webhooks/local", page


@pytest.mark.parametrize(("state", "status"), [("success", 0), ("failure", 1), ("error", 2)])
def test_a_restart_is_waited_out_and_the_exit_status_follows_the_verdict(listener, state, status):
    webhook, page = play_service(listener, "queued", "down", "running", state)
    done = hook(webhook)
    assert done.returncode == status
    assert done.stdout.endswith(f": a\\x1b[2Jb\nDetails: {page}\n")


def test_at_the_time_limit_the_page_is_given_with_no_verdict(listener):
    webhook, page = play_service(listener, "queued")
    done = hook(webhook, "--timeout", "0.2")
    assert done.returncode == 2
    assert done.stdout == f"crdgate: main (aaaaaaa) has no verdict yet: the run is still queued\nDetails: {page}\n"
