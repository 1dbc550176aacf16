import shutil

import pytest

from crdgate.core.cache import cache_folder
from crdgate.core.errors import NotFetched, NotFound, Unavailable
from crdgate.source.downloads.access import repository_address
from tests.support.servers import GitServer


@pytest.fixture
def git(start, tmp_path):
    return start(GitServer(tmp_path / "served"))


@pytest.fixture
def repository(git):
    repository = git.repository("operator")
    repository.first = repository.commit({"a": "one"})
    repository.git("tag", "-a", "-m", "First", "v1")
    repository.commit({"a": "two"})
    return repository


def content(checkout):
    return checkout.tree.read("a", 100).decode()


def test_tags_and_commits_are_pinned_and_branches_are_not(run, repository):
    for ref in ("v1", "refs/tags/v1", repository.first, repository.first[:9]):
        checkout = run().git(repository.url, ref)
        assert (content(checkout), checkout.commit, checkout.pinned) == ("one", repository.first, True)
    for ref in (None, "main", "refs/heads/main"):
        checkout = run().git(repository.url, ref)
        assert (content(checkout), checkout.pinned) == ("two", False)
    assert run().git_tags(repository.url) == ["v1"]


def test_a_branch_moves_between_runs_and_a_tag_needs_no_server(run, git, repository):
    downloads = run(fresh_seconds=0)
    downloads.git(repository.url, "v1")
    downloads.git(repository.url, "main")
    repository.commit({"a": "three"})
    git.requests.clear()
    assert content(downloads.git(repository.url, "main")) == "two"
    assert content(run(offline=True).git(repository.url, "main")) == "two"
    assert content(run(fresh_seconds=0).git(repository.url, "v1")) == "one"
    assert git.requests == []
    assert content(run(fresh_seconds=0).git(repository.url, "main")) == "three"


def test_a_damaged_or_unwritable_cache_is_only_a_miss(run, repository, tmp_path, monkeypatch):
    with run() as downloads:
        downloads.git(repository.url, "v1")
    (kept,) = (cache_folder() / "git").iterdir()
    shutil.rmtree(kept / "objects" / "pack")
    assert content(run().git(repository.url, "v1")) == "one"
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert content(run().git(repository.url, "v1")) == "one"


def test_what_is_not_there_is_not_found(run, git, repository):
    for url, ref in [(repository.url, "v9"), (repository.url, "a" * 40), (f"{git.url}/none", None)]:
        with pytest.raises(NotFound):
            run().git(url, ref)


def test_a_local_repository_serves_the_command_line_but_not_the_service(run, repository):
    for url in (str(repository.path), f"file://{repository.path}"):
        assert content(run(offline=True).git(url, "v1")) == "one"
        with pytest.raises(NotFetched, match="allowed_hosts"):
            run(allowed_hosts=["*"]).git(url, "v1", named=True)


def test_a_url_or_ref_is_never_an_option_or_a_refspec(run, git, repository):
    refs = [(repository.url, ref) for ref in ("--all", "main:other", "refs/*", "main~1")]
    for url, ref in [("--version", None), *refs]:
        with pytest.raises(Unavailable, match="is not the"):
            run().git(url, ref)
    assert git.requests == []


def test_the_service_follows_a_redirect_only_to_an_allowed_host(run, server, git, repository):
    server.redirect("moved/info/refs", f"{repository.url}/info/refs?service=git-upload-pack")
    with pytest.raises(NotFetched):
        run(allowed_hosts=[server.host]).git(f"{server.url}/moved")
    assert git.requests == []
    assert content(run(allowed_hosts=[server.host, git.host]).git(f"{server.url}/moved")) == "two"


def test_the_users_own_login_serves_the_command_line_alone(run, git, repository, tmp_path, monkeypatch):
    git.authorization = "Bearer mine"
    (tmp_path / "config").write_text("[http]\nextraHeader = Authorization: Bearer mine\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    assert content(run().git(repository.url)) == "two"
    with pytest.raises(Unavailable) as caught:
        run(allowed_hosts=[git.host]).git(f"http://me:hunter2@{git.host}/operator")
    assert "hunter2" not in str(caught.value)


def test_git_is_retried_and_limited(run, git, repository, port):
    git.failures = [503, 502]
    assert content(run().git(repository.url)) == "two"
    with pytest.raises(Unavailable, match="limit of 10 bytes") as large:
        run(repository_bytes=10).git(repository.url, "v1")
    held, url = port
    held.listen()
    with pytest.raises(Unavailable, match="took over") as slow:
        run(seconds=1).git(f"{url}/silent")
    assert (large.value.permanent, slow.value.permanent) == (True, False)


@pytest.mark.parametrize(("status", "tries", "permanent"), [(403, 1, True), (503, 3, False)])
def test_only_a_failure_that_may_pass_is_tried_again(run, git, repository, status, tries, permanent):
    git.failures = [status] * 5
    with pytest.raises(Unavailable, match=str(status)) as failure:
        run().git(repository.url)
    assert (len(git.requests), failure.value.permanent) == (tries, permanent)


def test_a_host_that_is_down_is_not_asked_again(run, port):
    downloads = run()
    with pytest.raises(Unavailable, match="connect"):
        downloads.git(f"{port[1]}/a")
    with pytest.raises(Unavailable, match="earlier in this run"):
        downloads.git(f"{port[1]}/b")


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("https://user:secret@example.com:8443/team/app.git/", "example.com/team/app"),
        ("ssh://git@example.com:22/team/app", "example.com/team/app"),
        ("ssh://git@example.com:team/app", "example.com/team/app"),
        ("git@example.com:team/app.git", "example.com/team/app"),
        ("git@example.com:42/app.git", "example.com/42/app"),
        ("http://[::1]:3000/team/app", "[::1]/team/app"),
        ("file:///srv/app.git", "/srv/app"),
    ],
)
def test_every_spelling_of_a_repository_has_one_address(url, address):
    assert repository_address(url) == address
