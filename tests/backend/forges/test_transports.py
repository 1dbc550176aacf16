"""Paging, a private certificate authority over real TLS, and SSH through a stand-in `ssh`."""

import functools
import os
import ssl
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from crdgate.backend.forges import api, make_forge
from crdgate.backend.mirror import Mirror
from crdgate.backend.settings import ForgeSettings
from crdgate.core.errors import ForgeError, MirrorError
from tests.support import WorkRepo, free_port
from tests.support.certificates import certify
from tests.support.git import bare_repo
from tests.support.programs import run

MAIN = "refs/heads/main"
SSH = """#!/bin/sh
printf '%s\\n' "$@" >>"$0.arguments"
for last; do :; done
exec sh -c "git ${last#git-}"
"""


@pytest.fixture
def commit(tmp_path):
    """The tip of www/team/app.git."""
    remote = bare_repo(tmp_path / "www/team/app.git")
    work = WorkRepo(tmp_path / "work", remote)
    sha = work.commit({"a.yaml": "a"})
    work.push()
    run("git", "--git-dir", remote, "update-server-info")
    return sha


@pytest.fixture
def https(tmp_path):
    """Serves the folder www, which is all that git's plain protocol needs."""
    certify(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "www")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


def forge_and_mirror(folder, url, **settings):
    forge = make_forge(ForgeSettings(name="main", type="gitea", url=url, token="token-value", **settings))
    return forge, Mirror(folder / "mirror", forge.remote("team/app"), 10**7, 60)


def test_a_private_authority_is_trusted_by_the_api_and_by_git_only_when_named(tmp_path, commit, https, monkeypatch):
    (tmp_path / "www/api/v1").mkdir(parents=True)
    (tmp_path / "www/api/v1/user").write_text('{"login": "robot"}')
    forge, mirror = forge_and_mirror(tmp_path, https)
    with pytest.raises(ForgeError, match="ca_file"):
        forge.whoami()
    with pytest.raises(MirrorError, match="certificate"):
        mirror.fetch_commit(commit, MAIN)

    monkeypatch.setenv("GIT_SSL_CAINFO", os.devnull)
    forge, mirror = forge_and_mirror(tmp_path, https, ca_file=str(tmp_path / "ca.pem"))
    assert (forge.whoami(), mirror.fetch_commit(commit, MAIN)) == ("robot", commit)


def test_ssh_gets_the_key_and_the_known_hosts_and_never_the_token(tmp_path, commit, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/ssh").write_text(SSH)
    (tmp_path / "bin/ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    port, files = free_port(), {"ssh_key_file": "/keys/it's mine", "ssh_known_hosts_file": "/keys/known hosts"}
    _, mirror = forge_and_mirror(
        tmp_path, "http://127.0.0.1", ssh_url=f"ssh://git@127.0.0.1:{port}{tmp_path}/www", **files
    )
    assert mirror.branches() == ("main", {MAIN: commit})
    assert mirror.fetch_commit(commit, MAIN) == commit
    given = (tmp_path / "bin/ssh.arguments").read_text()
    wanted = {'-oIdentityFile="/keys/it\'s mine"', '-oUserKnownHostsFile="/keys/known hosts"', str(port)}
    assert wanted | {"-oStrictHostKeyChecking=yes", "-oBatchMode=yes"} <= set(given.splitlines())
    assert "token-value" not in given


def test_paging_takes_only_the_query_from_a_link(listener):
    elsewhere = {"Link": f'<http://127.0.0.1:{free_port()}/other?page=2>; rel="next"'}
    pages = {"/api/list?limit=1": (200, elsewhere, b'[{"n": 1}]'), "/api/list?page=2": (200, {}, b'[{"n": 2}]')}
    listener.answer = lambda request: pages[request.path]
    client = api.RestClient(f"{listener.url}/api", lambda: api.bearer("token-value"))
    assert [item.get("n") for item in client.pages("list", params={"limit": 1})] == [1, 2]


def test_endless_paging_is_an_error_and_not_a_short_list(listener, monkeypatch):
    monkeypatch.setattr(api, "MAX_PAGES", 3)
    listener.answer = lambda request: (200, {"Link": '<?page=2>; rel="next"'}, b"[]")
    with pytest.raises(ForgeError, match="more than 3 pages"):
        list(api.RestClient(listener.url, dict).pages("list"))


@pytest.mark.parametrize("kind", ["bitbucket", "gitea", "github", "gitlab"])
def test_json_from_something_that_is_no_forge_is_a_failed_call_that_points_at_the_url(listener, kind):
    listener.answer = lambda request: (200, {}, b'{"values": [{}]}' if kind == "bitbucket" else b"[{}]")
    forge = make_forge(ForgeSettings(name="main", type=kind, url=listener.url, token="token"))
    calls = (forge.whoami, lambda: forge.put_comment("team/app", 1, "Hello"), lambda: forge.open_pull_requests("a/b"))
    for call in calls:
        with pytest.raises(ForgeError, match="check the forge's url"):
            call()
