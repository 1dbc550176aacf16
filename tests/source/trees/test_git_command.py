import os
import signal
import time

import pytest

from crdgate.source.trees.git_command import (
    Git,
    GitFailure,
    GitResult,
    TooMuchOutput,
    service_environment,
    user_environment,
)
from tests.support import WorkRepo, free_port
from tests.support.servers import FileServer


@pytest.fixture
def repo(tmp_path):
    repo = WorkRepo(tmp_path / "work")
    repo.commit({"a.yaml": "a"})
    return repo


def ls_remote(url):
    return Git(os.devnull, service_environment("file:http")).run("ls-remote", "--", url)


@pytest.mark.parametrize(
    ("status", "failure", "permanent"),
    [
        (302, GitFailure.REDIRECTED, True),
        (401, GitFailure.LOGIN_REFUSED, True),
        (403, GitFailure.REFUSED, True),
        (404, GitFailure.NO_REPOSITORY, True),
        (408, GitFailure.OVERLOADED, False),
        (429, GitFailure.OVERLOADED, False),
        (503, GitFailure.OVERLOADED, False),
    ],
)
def test_a_servers_answer_is_lasting_or_an_outage(status, failure, permanent):
    headers = {"Content-Type": "text/plain", "WWW-Authenticate": "Basic", "Location": "/elsewhere"}
    with FileServer({"app/info/refs": lambda _: (status, headers, b"Sorry.\n")}) as server:
        found = ls_remote(f"{server.url}/app").failure
    assert (found, found.permanent, found.outage) == (failure, permanent, not permanent)


def test_other_failures_are_told_apart(repo, tmp_path):
    assert ls_remote(f"http://127.0.0.1:{free_port()}/app").failure is GitFailure.UNREACHABLE
    assert ls_remote(str(tmp_path / "none")).failure is GitFailure.NO_REPOSITORY
    assert ls_remote("git://127.0.0.1/app").failure is GitFailure.REFUSED
    git = Git(repo.path / ".git", service_environment("file"))
    assert git.run("fetch", str(repo.path), "refs/heads/certificate").failure is GitFailure.NO_REF


@pytest.mark.parametrize(
    "errors",
    [
        "fatal: write error: No space left on device",
        "fatal: early EOF",
        "error: cannot lock ref 'refs/a': unable to resolve reference 'refs/a': reference broken",
        "fatal: unable to access 'https://example.com/certificates/': something new",
    ],
)
def test_what_is_not_known_to_last_may_pass_but_is_no_outage(errors):
    failure = GitResult(128, b"", errors).failure
    assert not (failure.permanent or failure.outage)


def test_a_repositorys_hooks_never_run(repo, tmp_path):
    hook = repo.path / ".git/hooks/reference-transaction"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f'#!/bin/sh\ntouch "{tmp_path}/ran"\n')
    hook.chmod(0o755)
    assert Git(cwd=repo.path).run("branch", "one").code == 0
    assert not (tmp_path / "ran").exists()
    repo.git("branch", "two")
    assert (tmp_path / "ran").exists()


def test_settings_in_the_users_environment_still_hold(repo, monkeypatch):
    for name, value in {"COUNT": "1", "KEY_0": "a.b", "VALUE_0": "mine"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    assert Git(repo.path / ".git", user_environment(), {"c.d": "ours"}).run("config", "a.b").text == "mine\n"


def test_endless_output_is_cut_off(repo):
    git = Git(cwd=repo.path, settings={"alias.chatter": "!while :; do echo more; done"})
    with pytest.raises(TooMuchOutput):
        git.run("chatter", output_bytes=1000)


def test_a_helper_that_outlives_git_and_holds_its_pipes_is_not_waited_for(repo):
    git = Git(cwd=repo.path, settings={"alias.linger": "!sleep 600 & echo $!"})
    os.kill(int(git.run("linger", deadline=time.monotonic() + 60).text), signal.SIGKILL)
