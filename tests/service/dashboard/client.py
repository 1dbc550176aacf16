"""Asks the application in process, and holds every answer of the API against the OpenAPI document."""

import re
import uuid

import jsonschema
from sqlalchemy import event

from crdgate.backend.auth import tokens
from tests.support.story import app_of

_DOCUMENT = {}  # the same for every application


class Visitor:
    """A token's holder. Without `scopes`, it has them all."""

    def __init__(self, backend, *repositories, scopes=tokens.SCOPES):
        self.backend, self.web = backend, app_of(backend).test_client()
        secret = tokens.create(backend.store, f"test-{uuid.uuid4().hex[:8]}", scopes, repositories or ["*"], None)
        self.headers = {"Authorization": f"Bearer {secret}"}

    def page(self, path, expect=200):
        answer = self.web.get(path, headers=self.headers | {"Accept": "text/html"})
        assert answer.status_code == expect, answer.text
        return answer.text

    def get(self, path, expect=200):
        return self._checked("get", path, expect)

    def post(self, path, /, expect=200, **body):
        return self._checked("post", path, expect, json=body)

    def queries(self, path):
        """How many statements one page takes."""
        statements = []

        def note(connection, cursor, statement, *_):
            statements.append(statement)

        event.listen(self.backend.store.engine, "before_cursor_execute", note)
        try:
            self.page(path)
        finally:
            event.remove(self.backend.store.engine, "before_cursor_execute", note)
        return len(statements)

    def _checked(self, method, path, expect, **more):
        answer = self.web.open(f"/api/v1{path}", method=method, headers=self.headers, **more)
        assert answer.status_code == expect, answer.text
        hold_to(self.web, method, answer.request.path, answer.status_code, answer.get_json(silent=True))
        return answer.json if answer.is_json else answer.text


def hold_to(web, method, path, status, body):
    if not _DOCUMENT:
        _DOCUMENT.update(_closed(web.get("/api/v1/openapi.json").json))
    known = (template for template in _DOCUMENT["paths"] if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path))
    described = _DOCUMENT["paths"][min(known, key=lambda template: template.count("{"))][method]
    content = described["responses"][str(status)]["content"]
    if "application/json" in content:
        schema = content["application/json"]["schema"] | {"components": _DOCUMENT["components"]}
        jsonschema.Draft202012Validator(schema).validate(body)


def _closed(schema):
    """A field that the document does not name is a fault too."""
    if isinstance(schema, list):
        return list(map(_closed, schema))
    if not isinstance(schema, dict):
        return schema
    closed = {name: _closed(value) for name, value in schema.items()}
    return (
        {"additionalProperties": False, **closed}
        if closed.get("type") == "object" and "properties" in closed
        else closed
    )
