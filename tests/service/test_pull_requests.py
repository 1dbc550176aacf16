"""Baselines from end to end: a real Gitea sends the webhooks, and shows the statuses."""

import pytest

from tests.support import WorkRepo, wait_for
from tests.support.deployment import Deployment
from tests.support.service import SECRET
from tests.support.story import EAST, MAIL, RENAMED, WEST


@pytest.fixture(scope="module")
def service(gitea, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("service"), gitea, concurrency=2) as service:
        service.start_all()
        yield service


@pytest.fixture
def repo(gitea, service, tmp_path):
    name = gitea.create_repo()
    gitea.add_webhook(name, f"{service.url}/webhooks/main", SECRET, ("push", "delete", "pull_request"))
    repo = WorkRepo(tmp_path / "work", gitea.remote(name))
    repo.name, repo.first = name, repo.commit(WEST)
    repo.push()
    gitea.wait_for_status(name, repo.first, "success")
    return repo


def wait_for_run(gitea, service, repo, sha, **wanted):
    """The status, once it links to a run with these fields."""

    def linked():
        status = gitea.wait_for_status(repo.name, sha)
        return status if wanted.items() <= service.run(status["target_url"]).items() else None

    return wait_for(f"a status from a run with {wanted}", linked)


def test_a_branch_cut_from_a_red_main_does_not_turn_it_green_and_the_revert_passes(gitea, service, repo):
    red = repo.commit(EAST)
    repo.push("main", "main:topic")
    assert "immutable" in gitea.wait_for_status(repo.name, red, "failure")["description"]
    revert = repo.commit(WEST)
    repo.push("HEAD:revert")
    wait_for("the branch", lambda: gitea.client.get(f"/repos/{repo.name}/branches/revert").is_success)
    gitea.api("POST", f"/repos/{repo.name}/pulls", {"title": "Revert", "head": "revert", "base": "main"})
    assert wait_for_run(gitea, service, repo, revert, kind="pull")["status"] == "success"
    repo.push("main")
    assert wait_for_run(gitea, service, repo, revert, kind="default")["status"] == "success"
    assert gitea.statuses(repo.name, red)[-1]["status"] == "failure"


def test_a_stale_pull_request_from_a_fork_is_checked_as_it_would_merge_and_again_when_retargeted(gitea, service, repo):
    owner = f"fork-{repo.first[:8]}-{repo.name[-4:]}"
    gitea.api("POST", "/orgs", {"username": owner})
    fork = gitea.api("POST", f"/repos/{repo.name}/forks", {"organization": owner})["full_name"]
    repo.commit(RENAMED)
    repo.push("main", f"{repo.first}:refs/heads/release")
    repo.git("checkout", "-q", "-b", "stale", repo.first)
    stale = repo.commit(MAIL)
    repo.git("push", "-q", gitea.remote(fork), "stale")
    wait_for("the branch", lambda: gitea.client.get(f"/repos/{fork}/branches/stale").is_success)
    gitea.api("POST", f"/repos/{repo.name}/pulls", {"title": "Mail", "head": f"{owner}:stale", "base": "main"})
    status = wait_for_run(gitea, service, repo, stale, pull_request=1, merged=True)
    assert (status["status"], status["description"][:9]) == ("failure", "mail.yaml")
    gitea.api("PATCH", f"/repos/{repo.name}/pulls/1", {"base": "release"})
    assert wait_for_run(gitea, service, repo, stale, destination="refs/heads/release")["status"] == "success"
