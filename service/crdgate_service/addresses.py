"""Addresses within the dashboard. They are relative, so it works under any path that public_url names."""

from typing import Any
from urllib.parse import urlencode

from flask import request, url_for


def root() -> str:
    return "../" * (request.path.count("/") - 1) or "./"


def href(endpoint: str, /, **values: Any) -> str:
    return root() + url_for(endpoint, **values).removeprefix(request.script_root + "/")


def changed(**values: Any) -> str:
    """This page with other arguments; None takes one away. Any change but of the page leads to the first."""
    arguments = {**request.args.to_dict(), "page": None, **values}
    return "?" + urlencode({name: value for name, value in arguments.items() if value not in (None, "")})
