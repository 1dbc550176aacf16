"""A browser's way in, without the browser."""

import re

from crdgate.backend.auth import sessions
from tests.support.story import app_of

HTML = {"Accept": "text/html"}


def browser_for(backend):
    web = app_of(backend).test_client()
    web.environ_base["HTTP_ACCEPT"] = HTML["Accept"]
    return web


def new_key(backend):
    return sessions.make_link(backend.settings, backend.store).partition("key=")[2]


def signed_in_by_link(backend):
    web = browser_for(backend)
    assert web.post("/login/link", data={"key": new_key(backend)}).status_code == 303
    return web


def send(web, path, **fields):
    """Posts a form, with the CSRF token of a page that this browser was given."""
    token = re.search(r'name="csrf_token" value="(\w+)"', web.get("/me").text)[1]
    return web.post(path, data={"csrf_token": token, **fields})
