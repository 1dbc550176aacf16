"""Compares the server's reply with crdgate's outcome."""

import json
import re

from crdgate.core.findings import format_path

_SET_BY_THE_SERVER = ("uid", "resourceVersion", "creationTimestamp", "generation", "managedFields", "namespace")


def disagreement(reply, outcome):
    """What differs, as "aspect: detail", or None."""
    refusals = [refusal for refusal in outcome.refusals if not refusal.ratcheted]
    if reply.is_success and refusals:
        return f"false alarm: {refusals[0].cause}"
    if not reply.is_success and not refusals:
        return f"missed: {reply.json()['message']}"
    if reply.status_code in (400, 500):
        return None  # the server could not decode the object, and names no field

    warnings = (re.search(r'unknown field \\"(.*)\\""$', warning) for warning in reply.headers.get_list("warning"))
    theirs = {_plain(match[1]) for match in warnings if match}
    ours = {_plain(format_path(dropped.path)) for dropped in outcome.dropped}
    if ours != theirs:
        return f"pruned: {sorted(ours)}, but the server {sorted(theirs)}"
    if refusals:
        return _different_fields(reply.json()["details"]["causes"], refusals)
    ours, theirs = _comparable(outcome.stored), _comparable(reply.json())
    return None if ours == theirs else f"stored: {ours}, but the server {theirs}"


def _different_fields(causes, refusals):
    causes = [cause for cause in causes if "rules were not checked" not in cause["message"]]
    if any("must validate" in cause["message"] for cause in causes):
        return None  # which branch of a combinator gets the blame is not specified
    ours = {_plain(format_path(refusal.field or refusal.path)): refusal.cause for refusal in refusals}
    theirs = {_plain(cause.get("field", "").replace("<nil>", "")): cause["message"] for cause in causes}
    for field, message in theirs.items():
        if not any(name.startswith(field) for name in ours):
            return f"field missed: {field} {message}"
    for name, cause in ours.items():
        if not any(name.startswith(field) for field in theirs):
            return f"field added: {cause}"
    return None


def _plain(field):
    """The server writes a map's key now as `.key`, now as `[key]`. Each step ends in a dot."""
    return "".join(f"{step}." for step in re.split(r"[\[\]\"'.]+", field) if step)


def _comparable(resource):
    metadata = {name: value for name, value in resource["metadata"].items() if name not in _SET_BY_THE_SERVER}
    return json.dumps({**resource, "metadata": metadata}, sort_keys=True)
