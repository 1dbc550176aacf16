import contextlib
import fcntl
import os
import random
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from crdgate.backend.forges.base import GitRemote
from crdgate.backend.mirror import Mirror
from crdgate.core.errors import MirrorError
from tests.support import PATIENCE, WorkRepo

MAIN = "refs/heads/main"


@pytest.fixture
def origin(tmp_path):
    origin = WorkRepo(tmp_path / "origin")
    origin.first = origin.commit({"a.yaml": "first"})
    return origin


@pytest.fixture
def mirror(origin, tmp_path):
    return Mirror(tmp_path / "mirrors/app.git", GitRemote(str(origin.path)), max_bytes=200_000, timeout=60)


def read(mirror, sha, ref=MAIN):
    with mirror.tree(mirror.fetch_commit(sha, ref)) as tree:
        return tree.read("a.yaml", 100).decode()


def wrap_git(tmp_path, monkeypatch, line):
    """Runs a line of shell before each git command."""
    script = tmp_path / "bin/git"
    script.parent.mkdir()
    script.write_text(f'#!/bin/sh\n{line}\nexec "{shutil.which("git")}" "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{script.parent}:{os.environ['PATH']}")


def test_an_outage_spares_the_mirror_and_its_commits_need_no_fetch(origin, mirror):
    second = origin.commit({"a.yaml": "second"})
    assert read(mirror, second) == "second"
    shutil.rmtree(origin.path)
    with pytest.raises(MirrorError, match="does not appear to be a git repository") as failure:
        mirror.fetch_commit("1" * 40, MAIN)
    assert not failure.value.permanent
    assert (read(mirror, second), read(mirror, origin.first)) == ("second", "first")


def test_a_short_id_and_a_tags_id_become_the_commits_id(origin, mirror):
    origin.git("tag", "-a", "-m", "v1", "v1")
    assert mirror.fetch_commit(origin.first[:12], MAIN) == origin.first
    assert mirror.fetch_commit(origin.git("rev-parse", "v1"), "refs/tags/v1") == origin.first


def test_a_branch_may_give_way_to_one_below_its_name(origin, mirror):
    assert read(mirror, origin.first, "refs/heads/a") == "first"
    assert read(mirror, origin.commit({"a.yaml": "second"}), "refs/heads/a/b") == "second"


@pytest.mark.parametrize("ref", [MAIN, "refs/heads/deleted"])
def test_a_commit_that_the_remote_lacks_is_a_permanent_error(mirror, ref):
    with pytest.raises(MirrorError, match="force push") as failure:
        mirror.fetch_commit("1" * 40, ref)
    assert failure.value.permanent


def test_a_server_that_hands_out_only_branch_tips_still_gives_their_history(origin, mirror, tmp_path, monkeypatch):
    origin.commit({"a.yaml": "second"})
    wrap_git(tmp_path, monkeypatch, 'set -- -c protocol.version=0 "$@"')
    assert read(mirror, origin.first) == "first"


@pytest.mark.parametrize(("sha", "ref"), [("--all", MAIN), ("main", MAIN), ("a" * 40, "-x"), ("a" * 40, "refs/*")])
def test_only_ids_and_full_refs_reach_git(mirror, sha, ref):
    with pytest.raises(MirrorError, match="does not name a commit"):
        mirror.fetch_commit(sha, ref)


def test_the_default_branch_is_the_remotes_own_and_an_empty_one_has_none(origin, mirror, tmp_path):
    origin.git("branch", "-m", "release/live")
    assert mirror.default_branch() == "release/live"
    assert Mirror(tmp_path / "m", GitRemote(str(WorkRepo(tmp_path / "empty").path)), 10**6, 60).default_branch() is None


def test_a_sha256_repository_is_mirrored(mirror, origin):
    shutil.rmtree(origin.path / ".git")
    origin.git("init", "-q", "-b", "main", "--object-format=sha256")
    assert read(mirror, origin.commit()) == "first"


@pytest.mark.parametrize("damaged", ["HEAD", "config", "ref", "lock", "commit", "tree", "blob", "end of blob"])
@pytest.mark.parametrize("pushed_again", [False, True])
def test_a_damaged_mirror_is_replaced(origin, mirror, damaged, pushed_again):
    text = random.Random(0).randbytes(50).hex()
    sha = origin.commit({"a.yaml": text})
    mirror.fetch_commit(sha, MAIN)
    (ref,) = (mirror.folder / "refs/crdgate").iterdir()
    files = {"ref": ref, "lock": ref.with_suffix(".lock")}
    for name, revision in {"commit": "HEAD", "tree": "HEAD^{tree}", "blob": "HEAD:a.yaml"}.items():
        found = origin.git("rev-parse", revision)
        files[name] = mirror.folder / "objects" / found[:2] / found[2:]
    file = files.get(damaged.removeprefix("end of "), mirror.folder / damaged)
    content = file.read_bytes()[:-8] if damaged == "end of blob" else b"[garbage"
    file.unlink(missing_ok=True)
    file.write_bytes(content)
    sha = origin.commit({"b.yaml": "b"}) if pushed_again else sha
    mirror = Mirror(mirror.folder, mirror.remote, 10**6, 60)  # the next run's
    try:
        assert read(mirror, sha) == text  # a fetch that meets the damage starts afresh at once
    except MirrorError as error:
        assert not (error.permanent or error.outage or mirror.folder.exists())
        assert read(mirror, sha) == text


def test_a_reader_whose_mirror_was_replaced_fails_for_now_and_spares_the_new_one(origin, mirror):
    trees = [mirror.tree(mirror.fetch_commit(origin.first, MAIN)) for _ in range(2)]
    shutil.rmtree(mirror.folder)
    origin.git("switch", "-q", "--orphan", "other")
    second = Mirror(mirror.folder, mirror.remote, 10**6, 60)
    other = second.fetch_commit(origin.commit({"a.yaml": "other"}), "refs/heads/other")
    for tree in trees:
        with pytest.raises(MirrorError, match="damaged") as failure, tree:
            tree.read("a.yaml", 100)
        assert not failure.value.permanent
    shutil.rmtree(origin.path)
    assert read(second, other) == "other"


def test_damage_ends_the_run_even_if_the_reader_carried_on(origin, mirror):
    tree = mirror.tree(mirror.fetch_commit(origin.first, MAIN))
    shutil.rmtree(mirror.folder / "objects")
    with pytest.raises(MirrorError, match="damaged"), tree, contextlib.suppress(Exception):
        tree.read("a.yaml", 100)
    assert not mirror.folder.exists()


def test_a_repository_over_the_limit_is_refused_and_leaves_nothing(origin, mirror):
    mirror.fetch_commit(origin.first, MAIN)
    large = origin.commit({"large": random.Random(0).randbytes(300_000)})
    with pytest.raises(MirrorError, match="larger than the limit of 200,000 bytes") as failure:
        mirror.fetch_commit(large, MAIN)
    assert failure.value.permanent
    assert not mirror.folder.exists()


def test_what_force_pushes_left_behind_does_not_count_against_the_limit(origin, mirror):
    for seed in range(2):
        origin.git("reset", "-q", "--hard", origin.first)
        assert read(mirror, origin.commit({"large": random.Random(seed).randbytes(150_000)})) == "first"


def test_fetches_at_the_same_time_run_one_after_another(origin, mirror):
    commits = [origin.commit({"a.yaml": str(number)}) for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        texts = pool.map(lambda sha: read(Mirror(mirror.folder, mirror.remote, 10**6, 60), sha), commits)
    assert list(texts) == ["0", "1", "2", "3"]


def test_the_wait_for_another_process_counts_against_the_time_limit(origin, mirror):
    mirror.folder.parent.mkdir()
    mirror.timeout = 0.2
    with open(f"{mirror.folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(MirrorError, match=r"not done after 0\.2 seconds"):
            mirror.fetch_commit(origin.first, MAIN)


def test_a_timeout_ends_the_child_of_git_that_holds_the_connection(tmp_path, monkeypatch):
    wrap_git(tmp_path, monkeypatch, "export GIT_HTTP_LOW_SPEED_TIME=0")  # or git would soon give up by itself
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(PATIENCE)
        mirror = Mirror(tmp_path / "m", GitRemote(f"http://127.0.0.1:{silent.getsockname()[1]}/app"), 10**6, 2)
        with pytest.raises(MirrorError, match="not done after 2 seconds"):
            mirror.fetch_commit("a" * 40, MAIN)
        with silent.accept()[0] as connection:
            connection.settimeout(PATIENCE)
            assert connection.makefile("rb").read().startswith(b"GET /app/info/refs")  # read() ends at the hang-up


def test_git_sees_no_secret_of_the_service_and_the_token_only_in_its_header(listener, tmp_path, monkeypatch):
    wrap_git(tmp_path, monkeypatch, f'env >>"{tmp_path}/environment"; echo "$@" >>"{tmp_path}/arguments"')
    monkeypatch.setenv("CRDGATE_SIGNING_KEY", "service-secret")
    remote = GitRemote(f"{listener.url}/app.git", token="token-value")
    listener.answer = lambda request: (500, {"Content-Type": "text/plain"}, b"you sent token-value\n")
    with pytest.raises(MirrorError, match=r"you sent \*\*\*") as failure:
        Mirror(tmp_path / "m", remote, 10**6, 60).fetch_commit("a" * 40, MAIN)
    assert listener.requests[0][0]["Authorization"] == f"Basic {remote.credentials}"
    assert "service-secret" not in (tmp_path / "environment").read_text()
    shown = (tmp_path / "arguments").read_text() + str(failure.value) + repr(remote)
    assert remote.token not in shown
    assert remote.credentials not in shown
