"""The servers that the tests rely on start once, end with the run, and have their passing failures retried."""

import contextlib
import os
import signal
import subprocess
import sys

import httpx
import psutil
import pytest

from tests.support import PATIENCE, ROOT, require, running, wait_for, web
from tests.support.servers import FileServer

PYTEST = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "--basetemp=own"]
# Each of two files notes the shared Redis and one of its own, then waits for the file `go`.
TWO_SERVERS = """
import pathlib, redis
from tests.support import wait_for
from tests.support.redis import start_redis

def test_it(redis_url, tmp_path):
    assert redis.Redis.from_url(redis_url).incr("visits") == 1
    with start_redis(tmp_path) as own:
        pids = [redis.Redis.from_url(url).info()["process_id"] for url in (redis_url, own)]
        pathlib.Path(f"{__name__} {pids[0]} {pids[1]} .pids").touch()
        wait_for("the end", pathlib.Path("go").exists)
"""


def environment():
    return os.environ | {"PYTHONPATH": str(ROOT)}


def alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.integration
@pytest.mark.parametrize("ending", ["passed", "interrupted", "killed", "killed with its workers"])
def test_two_workers_share_one_server_and_nothing_outlives_the_run(tmp_path, ending):
    require("redis-server")
    for name in "ab":
        (tmp_path / f"test_{name}.py").write_text(TWO_SERVERS)
    with running([*PYTEST, "-n2", "--dist=loadfile"], cwd=tmp_path, env=environment(), log=tmp_path / "log") as run:
        run.wait_until("both tests", lambda: len(list(tmp_path.glob("*.pids"))) == 2)
        shared, own = zip(*(map(int, file.name.split()[1:3]) for file in tmp_path.glob("*.pids")), strict=True)
        assert shared[0] == shared[1]
        started = psutil.Process(run.pid).children(recursive=True)
        assert {*shared, *own} <= {process.pid for process in started}

        if ending == "passed":
            (tmp_path / "go").touch()
            assert run.wait(PATIENCE) == 0, run.output()
        elif ending == "killed":
            run.kill()
        else:
            os.killpg(run.pid, signal.SIGINT if ending == "interrupted" else signal.SIGKILL)
        wait_for("every process to end", lambda: not any(map(alive, started)))


def test_the_quick_tests_are_chosen_by_their_fixtures_and_may_start_nothing(tmp_path):
    (tmp_path / "test_it.py").write_text("""
import pytest
from tests.support import running

@pytest.fixture
def through_another(gitea): pass

def test_indirect(through_another): assert False
def test_in_a_browser(page): assert False
@pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)
def test_both(database_url): assert not database_url
def test_unmarked():
    with running(["true"]): pass
""")
    command = [*PYTEST, "-m", "not integration"]
    done = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True, timeout=PATIENCE)
    assert "2 passed, 3 deselected, 1 error" in done.stdout
    assert "mark it `integration`" in done.stdout


def test_two_test_files_cannot_have_the_same_crd(apiserver):
    apiserver.remove_crd("claims.rig.example.com")
    with (
        (other := type(apiserver)(apiserver.folder)).used_by("tests/test_other.py"),
        pytest.raises(AssertionError, match=r"test_server_rig\.py has a CRD claims"),
    ):
        other.remove_crd("claims.rig.example.com")


@pytest.fixture
def replies(monkeypatch):
    """Gives the status that a client ends with, and how often it asked, if the server gives these and then 200."""
    monkeypatch.setattr(web, "FIRST_PAUSE", 0)

    def ask(*failures):
        waiting = [(status, {}, text.encode()) for status, text in failures]
        server = FileServer({"a": lambda _: waiting.pop(0) if waiting else (200, {}, b"")})
        with server, httpx.Client(transport=web.Retrying(), timeout=PATIENCE) as client:
            return client.post(f"{server.url}/a").status_code, len(server.requests)

    return ask


@pytest.mark.parametrize(
    "failure",
    [
        (429, "storage is (re)initializing"),
        (503, ""),
        (504, "Timeout: request did not complete within requested timeout"),
        (500, "etcdserver: request timed out"),
        (403, "not yet ready to handle request"),
    ],
)
def test_a_failure_that_passes_is_never_the_answer(replies, failure, monkeypatch):
    assert replies(*[failure] * 10) == (200, 11)
    monkeypatch.setattr(web, "PATIENCE", 0)
    with pytest.raises(TimeoutError, match=f"still fails.*{failure[0]}"):
        replies(failure)


def test_a_verdict_is_asked_for_once_and_a_500_is_one_only_if_it_stays(replies):
    assert replies((422, "is invalid")) == (422, 1)
    assert replies((500, "")) == (200, 2)
    assert replies(*[(500, "")] * 10) == (500, 5)
