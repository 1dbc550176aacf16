"""Who may open a run: whoever may read its repository, and the holder of its signed link."""

from flask import abort, request

from crdgate.backend import presync
from crdgate.backend.auth.principals import Grant, Principal
from crdgate.backend.auth.tokens import READ_RUNS, WRITE_RUNS
from crdgate.backend.db.gate import GATE
from crdgate.backend.db.models import Run
from crdgate_service.sign_in import identity
from crdgate_service.state import backend

# Given out for one request, and only once the signature has opened the very run that the request names.
LINK_HOLDER = Principal("signed link", "link", (Grant(frozenset({READ_RUNS}), ("*",)),))


def visitor(run_id: int) -> Principal:
    if "sig" not in request.args or not backend().links.are_signed:
        return identity.signed_in()
    run, who = find(run_id), identity.current()
    if run and who and _may_read(who, run):
        return who
    if run is None or not backend().links.opens(run, request.args["sig"]):
        abort(404, "This link opens no run. Follow the one in the commit's status.")
    return LINK_HOLDER


def readable(who: Principal, run_id: int) -> Run:
    run = find(run_id)
    if run is None or not _may_read(who, run):
        abort(404, "There is no such run in your repositories.")
    return run


def writable(who: Principal, run_id: int) -> Run:
    run = find(run_id)
    if run is None or not who.may(WRITE_RUNS, run.repository):
        readable(who, run_id)
        abort(403, "You may read this repository's runs, but not act on them.")
    return run


def find(run_id: int) -> Run | None:
    with backend().store.read() as session:
        return session.get(Run, run_id)


def _may_read(who: Principal, run: Run) -> bool:
    """A gate run shows files of all its Application's sources."""
    asked = presync.find(backend(), run.id) if run.kind == GATE else None
    return who.may(READ_RUNS, run.repository) and (asked is None or presync.may(who, READ_RUNS, asked.span))
