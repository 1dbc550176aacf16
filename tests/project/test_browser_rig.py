"""The checks that the browser tests rely on must be able to fail."""

import os
import subprocess
import sys

import pytest

from tests.support import PATIENCE, ROOT, wait_for
from tests.support.browser import assert_accessible
from tests.support.servers import FileServer

STRICT = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:"


@pytest.fixture(scope="module")
def site():
    with FileServer() as server:
        server.add("faint.css", lambda _: (200, {"Content-Type": "text/css"}, b"p { color: #ddd }"))
        yield server


def publish(site, body, policy=STRICT, status=200):
    text = f'<!doctype html><html lang="en"><title>A page</title><link rel="icon" href="data:,"><main>{body}</main>'
    headers = {"Content-Type": "text/html"} | ({"Content-Security-Policy": policy} if policy else {})
    return site.add(f"page-{len(site.files)}", lambda _: (status, headers, text.encode()))


def wait_for_problem(guard, text):
    seen = []
    wait_for(text, lambda: seen.extend(guard.take()) or any(text in each for each in seen))


@pytest.mark.parametrize("status", [200, 403])
def test_a_sound_page_passes_under_a_strict_policy(page, site, status):
    assert page.goto(publish(site, "<h1>Fine</h1>", status=status)).status == status
    assert_accessible(page)


def test_axe_finds_faults_and_leaves_the_policy_in_force(page, guard, site):
    page.goto(publish(site, '<link rel="stylesheet" href="faint.css"><p>Faint</p><button></button>'))
    with pytest.raises(AssertionError, match=r"(?s)button-name \(critical\).*color-contrast \(serious\)"):
        assert_accessible(page)
    assert guard.take() == []

    page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))")
    wait_for_problem(guard, "CSP violation: script-src")
    assert page.evaluate("window.ran") is None


@pytest.mark.parametrize(
    ("body", "policy", "problem"),
    [
        ("<script>console.error('oh')</script>", None, "console error: oh"),
        ("<script>missing()</script>", None, "uncaught error: missing is not defined"),
        ('<img alt="" src="absent.png">', STRICT, "404"),
        ('<p style="color: red">Red</p>', STRICT, "CSP violation: style-src"),
    ],
)
def test_the_guard_sees_a_fault(page, guard, site, body, policy, problem):
    page.goto(publish(site, body, policy))
    wait_for_problem(guard, problem)


def test_another_origin_is_a_fault_until_it_is_allowed(page, guard, site):
    with FileServer({"library.js": ""}) as other:
        url = publish(site, f'<script src="{other.url}/library.js"></script>', policy=None)
        page.goto(url)
        assert guard.take() == [f"request to another origin: {other.url}/library.js"]
        guard.allow(other.url)
        page.goto(url)
        assert guard.take() == []


@pytest.mark.usefixtures("browser")
def test_a_problem_fails_a_test_that_never_looks_for_it(tmp_path):
    (tmp_path / "test_it.py").write_text("def test_it(page): page.evaluate('console.error(`unnoticed`)')")
    command = [sys.executable, "-m", "pytest", "-p", "tests.support.browser"]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 1, done.stdout
    assert "The browser saw problems:\nconsole error: unnoticed" in done.stdout
