"""Real Chromium signs in to a real `crdgate serve`, with real Gitea as the provider."""

import contextlib
import json
import re
import secrets
from types import SimpleNamespace

from playwright.sync_api import expect

from tests.support import CRDGATE, WorkRepo, free_port, run_crdgate, running
from tests.support.git import bare_repo
from tests.support.service import GOOD, SECRET
from tests.support.web import answers, get


@contextlib.contextmanager
def serve(folder, port, **settings):
    (folder / "settings.yaml").write_text(json.dumps({"data_dir": str(folder / "data"), "port": port, **settings}))
    with running([*CRDGATE, "serve", "--config", "settings.yaml"], cwd=folder, log=folder / "serve.log") as process:
        process.wait_until("crdgate serve", lambda: answers(f"http://127.0.0.1:{port}/healthz"))
        yield


def add_member(gitea, organisation, team):
    person = SimpleNamespace(name=f"{team}-{secrets.token_hex(3)}", password=secrets.token_urlsafe())
    account = {"username": person.name, "password": person.password, "email": f"{person.name}@example.invalid"}
    gitea.api("POST", "/admin/users", account | {"must_change_password": False})
    made = gitea.api(
        "POST", f"/orgs/{organisation}/teams", {"name": team, "permission": "read", "units": ["repo.code"]}
    )
    gitea.api("PUT", f"/teams/{made['id']}/members/{person.name}")
    return person


def push_with_the_hook(folder, url, name):
    """The address of the run's page."""
    sha = (repo := WorkRepo(folder / "work" / name, str(bare_repo(folder / f"{name}.git")))).commit(GOOD)
    repo.push()
    words, line = ["--url", f"{url}/webhooks/main", "--repository", name], f"{'0' * 40} {sha} refs/heads/main\n"
    done = run_crdgate("hook", *words, cwd=folder / f"{name}.git", input=line, env={"CRDGATE_HOOK_SECRET": SECRET})
    assert done.returncode == 0, done.stdout + done.stderr
    return re.search(r"Details: (\S+/runs/\d+)\n", done.stdout)[1]


def sign_in(page, address, person):
    page.goto(address)
    page.get_by_role("link", name="Sign in with").click()
    page.fill("[name=user_name]", person.name)
    page.fill("[name=password]", person.password)
    page.press("[name=password]", "Enter")
    page.click("#authorize-app")
    expect(page).to_have_url(address)


def test_teams_in_gitea_become_an_admin_and_a_viewer_of_their_own_repositories(gitea, new_page, guard, tmp_path):
    port, organisation = free_port(), f"shop-{secrets.token_hex(3)}"
    url = f"http://127.0.0.1:{port}"
    gitea.api("POST", "/orgs", {"username": organisation})
    lead, developer = add_member(gitea, organisation, "leads"), add_member(gitea, organisation, "developers")
    client = {"name": organisation, "redirect_uris": [f"{url}/login/callback"], "confidential_client": True}
    client = gitea.api("POST", "/user/applications/oauth2", client)
    roles = {
        "leads": {"role": "admin", "groups": [f"{organisation}:leads"], "repositories": ["shop*"]},
        "members": {"role": "viewer", "groups": [organisation], "repositories": ["shop*"]},
    }
    login = {"issuer": gitea.url, "roles": roles} | {name: client[name] for name in ("client_id", "client_secret")}
    forge = {"type": "git", "url": str(tmp_path), "webhook_secret": SECRET, "repositories": ["*"]}
    guard.allow(gitea.url)
    with serve(tmp_path, port, login=login, forges={"main": forge}):
        own, foreign = (push_with_the_hook(tmp_path, url, name) for name in ("shop", "bank"))
        viewer, admin = new_page(java_script_enabled=False), new_page(java_script_enabled=False)

        sign_in(viewer, own, developer)
        expect(viewer.locator("main")).to_contain_text("shop")
        assert viewer.goto(foreign).status == 404
        assert viewer.goto(f"{url}/tokens").status == 403
        form = {"csrf_token": viewer.input_value("[name=csrf_token]"), "name": "a", "scopes": "runs:read"}
        refused = viewer.request.post(f"{url}/tokens", form=form | {"repositories": "shop"})
        assert (refused.status, refused.json()) == (403, {"error": "Your role does not allow this."})

        sign_in(admin, f"{url}/tokens", lead)
        admin.get_by_label("Name", exact=True).fill("deploys")
        admin.get_by_role("button", name="Create token").click()
        bearer = {"Authorization": f"Bearer {admin.inner_text('.secret')}"}
        assert [get(link, headers=bearer).status_code for link in (own, foreign)] == [200, 404]
        admin.goto(f"{url}/audit?action=token.create")
        expect(admin.locator("tbody tr")).to_contain_text([lead.name])
        admin.get_by_role("button", name="Sign out").click()
        expect(admin.get_by_role("status")).to_have_text("You are signed out.")
        admin.close()  # or it may still be asking the service for its icon
    assert "login/link" not in (tmp_path / "serve.log").read_text()


def test_without_a_login_the_link_in_the_log_signs_a_browser_in(page, tmp_path):
    with serve(tmp_path, free_port(), log_format="json"):
        page.goto(re.search(r"http://\S+/login/link\S+", (tmp_path / "serve.log").read_text())[0])
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("link", name="Audit log")).to_be_visible()
        page.close()
