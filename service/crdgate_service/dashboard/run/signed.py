"""Routes that a run's signed link opens too."""

from collections.abc import Callable
from typing import Any

from flask import jsonify, make_response, request
from flask.typing import ResponseReturnValue

from crdgate.backend.auth.principals import Principal
from crdgate.backend.auth.tokens import READ_RUNS
from crdgate_service.dashboard.run import access
from crdgate_service.routing import API, Download, Operation, Section, bounded, fields_given
from crdgate_service.sign_in import identity

Page = Callable[[Principal, int], ResponseReturnValue]


class RunSection(Section):
    def opens(self, path: str, function: Callable[..., Any], html: Page | None = None) -> None:
        """As `shows`, but outside the API the run's signed link will do too."""
        operation = Operation("get", path, READ_RUNS, function)

        def answer(who: Principal, run_id: int) -> ResponseReturnValue:
            found = operation.call(who, lambda: fields_given(operation), {"run_id": run_id})
            if isinstance(found, Download):
                return operation.respond(found)
            # A file's name may hold half a surrogate pair, which only this way of writing JSON survives.
            return jsonify(operation.adapter.dump_python(found))

        def serve(run_id: int) -> ResponseReturnValue:
            who = access.visitor(run_id)
            wants_json = request.accept_mimetypes.best_match(["text/html", "application/json"]) == "application/json"
            response = make_response(html(who, run_id) if html and not wants_json else answer(who, run_id))
            response.vary.add("Accept")
            return response

        rule, name = bounded(path), function.__name__
        self.operations.append(operation)
        self.add_url_rule(rule, name, serve)
        self.add_url_rule(API + rule, f"{name}_api", lambda run_id: answer(identity.signed_in(), run_id))
