"""Fills a service with the teams' repositories."""

import contextlib
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from demo import HERE
from demo.gate import Gate
from demo.service import Service, serving
from demo.teams import HISTORIES

NEXT_RELEASE = HERE / "crds/queue-operator-2.0"  # no repository runs it yet


def fill(service: Service) -> None:
    """Pushes every team's history, and returns when all runs have ended."""
    gate = Gate(service)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: HISTORIES[name](service.repository(name), gate), HISTORIES))
    service.wait_for_runs()


@contextlib.contextmanager
def running_fleet(
    folder: Path, settings: Mapping[str, Any] | None = None, port: int | None = None
) -> Iterator[Service]:
    with serving(folder, settings, port) as service:
        fill(service)
        yield service
