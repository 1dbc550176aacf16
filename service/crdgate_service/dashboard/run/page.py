"""The page itself: a run, and one page of each of its lists."""

from dataclasses import dataclass
from typing import Any

from flask import redirect, render_template, request
from flask.typing import ResponseReturnValue
from pydantic import ValidationError

from crdgate.backend.auth.principals import Principal
from crdgate.backend.auth.tokens import READ_RUNS
from crdgate.backend.db.gate import GATE
from crdgate.report import FORMATS
from crdgate_service.addresses import root
from crdgate_service.dashboard.run.access import LINK_HOLDER, readable
from crdgate_service.dashboard.run.findings import FindingFilter, RunFindings, page_of
from crdgate_service.dashboard.run.view import Run, describe
from crdgate_service.shapes import Paging
from crdgate_service.sign_in import identity
from crdgate_service.state import backend


@dataclass(frozen=True)
class Rows:
    rows: list[dict[str, Any]]
    paging: Paging


@dataclass(frozen=True)
class RunPage:
    run: Run
    found: RunFindings
    skipped: Rows
    schemas: Rows
    signature: str | None  # set for a visitor who has nothing but the link
    formats: tuple[str, ...] = FORMATS


def show(who: Principal, run_id: int) -> ResponseReturnValue:
    identity.require(who, READ_RUNS)
    run, signature = readable(who, run_id), request.args["sig"] if who is LINK_HOLDER else None
    if run.kind == GATE:
        return redirect(f"{root()}gate/{run.id}" + (f"?sig={signature}" if signature else ""))
    with backend().store.read() as session:
        view, found = describe(session, who, run), page_of(session, run, _filter())
    page = RunPage(view, found, _rows(view, "skipped"), _rows(view, "schemas"), signature)
    return render_template("run/page.html", view=page)


def _filter() -> FindingFilter:
    """A link that was mangled on its way still shows the verdict."""
    given = {name: value for name, value in request.args.items() if value}
    try:
        return FindingFilter.model_validate(given)
    except ValidationError as error:
        wrong = {each["loc"][0] for each in error.errors()}
        return FindingFilter.model_validate({name: value for name, value in given.items() if name not in wrong})


def _rows(view: Run, name: str) -> Rows:
    rows = view.result[name] if view.result else []
    paging = Paging.of(len(rows), max(request.args.get(f"{name}_page", 1, type=int), 1))
    return Rows(rows[paging.offset : paging.offset + paging.size], paging)
