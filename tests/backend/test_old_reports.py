from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import JSON, column, insert, select, table

from crdgate.backend.context import Backend
from crdgate.backend.db import Store, migrate
from crdgate.backend.db.models import StoredReport, now
from crdgate.backend.runs import reports
from crdgate.core.findings import Finding, Frame, Occurrence, Result, Skip
from tests.service.dashboard.client import Visitor

FINDINGS = (
    Finding(rule="a", new=False, message="Odd \0 \udc80.", applies_to=(Occurrence(target="east"),)),
    Finding(rule="b", file="b.yaml", line=1, column=1, frame=Frame(1, ("spec:",), 4), message="Wrong."),
)


def add(connection, name, /, **values):
    columns = (column(key, JSON if key == "body" else None) for key in values)
    connection.execute(insert(table(name, *columns)).values(values))


def test_reports_stored_in_one_piece_come_through_the_upgrade_whole(either_database):
    either_database.data_dir.mkdir(exist_ok=True)
    store, config = Store(either_database), Config()
    config.set_main_option("script_location", str(Path(migrate.__file__).with_name("migrations")))
    results = {n: Result(findings=FINDINGS * (n % 3), skipped=(Skip(reason="no CRD"),), files=n) for n in range(1, 61)}
    times = dict.fromkeys(["due_at", "created_at", "started_at", "finished_at"], now())
    run = {
        "kind": "default",
        "ref": "refs/heads/main",
        "sha": "a" * 40,
        "cause": "push",
        "state": "failure",
        "description": "No",
    }
    with store.writer.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0004")
        add(connection, "repositories", id=1, forge="main", name="ci/platform")
        for n, result in results.items():
            add(connection, "runs", id=n, repository_id=1, merged=False, landed=False, attempts=1, **run, **times)
            add(connection, "reports", run_id=n, body=result.to_json())
    store.disconnect()

    backend = Backend(either_database)
    with backend.store.read() as session:
        assert {n: Result.from_json(reports.load(session, n)) for n in results} == results
        assert not any("findings" in body for body in session.scalars(select(StoredReport.body)))
    visitor = Visitor(backend)
    assert [finding["rule"] for finding in visitor.get("/runs/1/findings")["findings"]] == ["b", "a"]
    assert visitor.get("/runs/1/findings?target=east")["inherited"] == 1
    page = visitor.page("/runs/1")
    assert "<mark>spec</mark>" in page
    assert f'/ci/platform/commit/{"a" * 40}"' in page
    backend.store.disconnect()
