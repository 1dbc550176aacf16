"""Times every page of the dashboard on a large fleet, and counts its queries there and at a tenth of the size."""

import argparse
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from dashboard_data import FORGE, Filler
from flask import Flask
from sqlalchemy import event, func, select, text

from crdgate.backend.auth import tokens
from crdgate.backend.context import Backend
from crdgate.backend.db.models import Repository, Run
from crdgate.backend.settings import ForgeSettings, Settings
from crdgate_service.app import create_app
from crdgate_service.dashboard import SECTIONS
from crdgate_service.routing import API, Download

LIMIT_MS = 200
FINDINGS_A_REPOSITORY = 20
MORE_ARGUMENTS = {"page": ("1000000",), "q": ("app", "nowhere"), "target": ("production",)}
VARIABLE = re.compile(r"<(?:[^>]*:)?(\w+)>")


class Reader:
    """Asks in process, so a time is the page's own: queries and template, without a network."""

    def __init__(self, app: Flask, backend: Backend, role: str, scopes: tuple[str, ...], pattern: str) -> None:
        self.role, self._web, self._engine = role, app.test_client(), backend.store.engine
        secret = tokens.create(backend.store, role, scopes, [pattern], None)
        self._headers = {"Authorization": f"Bearer {secret}", "Accept": "text/html"}

    def count_queries(self, address: str) -> tuple[int, int]:
        """With the answer's status first."""
        statements = []

        def note(*details: object) -> None:
            statements.append(details)

        event.listen(self._engine, "before_cursor_execute", note)
        status = self._web.get(address, headers=self._headers).status_code
        event.remove(self._engine, "before_cursor_execute", note)
        return status, len(statements)

    def median_ms(self, address: str, repeats: int) -> tuple[float, float]:
        """By the clock, and of this process's own work, which other load on the machine changes far less."""
        times, worked = [], []
        for _ in range(repeats):
            started, used = time.perf_counter(), time.process_time()
            self._web.get(address, headers=self._headers)
            times.append(1000 * (time.perf_counter() - started))
            worked.append(1000 * (time.process_time() - used))
        return statistics.median(times), statistics.median(worked)


def pages(app: Flask, variables: dict[str, object]) -> Iterator[tuple[str, str]]:
    """Each GET route's pattern and address. What is no page of the dashboard gets no address."""
    operations = {f"{each.name}.{one.function.__name__}": one for each in SECTIONS for one in each.operations}
    for rule in sorted(app.url_map.iter_rules(), key=str):
        if "GET" not in (rule.methods or ()) or rule.rule.startswith(API):
            continue
        operation, pattern = operations.get(rule.endpoint), VARIABLE.sub(r"{\1}", rule.rule)
        if operation is None or operation.answer is Download:
            yield pattern, ""
            continue
        values = variables | {"run_id": variables["gate_run_id"]} if pattern.startswith("/gate/") else variables
        if missing := rule.arguments - values.keys():
            raise SystemExit(f"{pattern}: give `Filler.variables` a value for {min(missing)}")
        fields = operation.arguments.model_fields if operation.arguments else {}
        queries = [f"?{name}={value}" for name in MORE_ARGUMENTS if name in fields for value in MORE_ARGUMENTS[name]]
        for query in ("", *queries):
            yield pattern + query, quote(pattern.format_map(values)) + query


def measure(backend: Backend, size: int, repeats: int) -> bool:
    app, filler = create_app(backend), Filler(backend)
    readers = [
        Reader(app, backend, "admin", tokens.SCOPES, "*"),
        Reader(app, backend, "viewer", (tokens.READ_RUNS,), "team-0/*"),
    ]
    filler.grow(size // 10, size // 10 * FINDINGS_A_REPOSITORY)
    small = {
        (pattern, reader): reader.count_queries(address)[1]
        for pattern, address in pages(app, filler.variables)
        for reader in readers
        if address
    }
    filler.grow(size, size * FINDINGS_A_REPOSITORY)
    with backend.store.write() as session:
        if backend.store.engine.name == "postgresql":
            session.execute(text("ANALYZE"))  # as autovacuum would have by now
        runs, largest = session.scalar(select(func.count(Run.id))), session.get_one(Run, filler.variables["run_id"])
    findings = sum((largest.summary or {})[each] for each in ("errors", "warnings"))
    floor, _ = readers[0].median_ms("/healthz", 200)
    print(f"{backend.store.engine.name}: {size:,} repositories, {runs:,} runs, one of {findings:,} findings")
    print(f"/healthz takes {floor:.2f} ms\n")
    print(f"{'page':64}{'as':8}{'ms':>7}{'CPU ms':>8}{'x healthz':>11}{'queries':>9}{'at 1/10':>9}")
    all_well, left_out = True, []
    for pattern, address in pages(app, filler.variables):
        if not address:
            left_out.append(pattern)
            continue
        for reader in readers:
            status, queries = reader.count_queries(address)
            if status == 403 and reader.role == "viewer":
                continue
            (ms, cpu), few = reader.median_ms(address, repeats), small[pattern, reader]
            faults = {f"status {status}": status != 200, "slow": ms >= LIMIT_MS, "more queries": queries > few}
            marks = ", ".join(fault for fault, found in faults.items() if found)
            all_well = all_well and not marks
            figures = f"{ms:7.1f}{cpu:8.1f}{ms / floor:11.0f}{queries:9}{few:9}"
            print(f"{pattern:64}{reader.role:8}{figures}  {marks}", flush=True)
    print(f"\nNot pages of the dashboard, so not timed: {', '.join(left_out)}")
    return all_well


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database-url", default="", help="an empty PostgreSQL database, which is left filled")
    parser.add_argument("--repositories", type=int, default=500, help="each has 200 runs; at least 10")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if options.repositories < 10 or options.repeats < 1:
        parser.error("give at least 10 repositories and 1 repeat")
    with tempfile.TemporaryDirectory() as folder:
        forges = {FORGE: ForgeSettings(name=FORGE, type="git", url=f"{folder}/forge", repositories=("*",))}
        data_dir = Path(folder, "data")
        backend = Backend(Settings(data_dir=data_dir, database_url=options.database_url, forges=forges))
        with backend.store.read() as session:
            if session.scalar(select(Repository.id).limit(1)):
                parser.error("that database holds repositories; give an empty one")
        sys.exit(0 if measure(backend, options.repositories, options.repeats) else 1)


if __name__ == "__main__":
    main()
