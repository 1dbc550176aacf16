"""Fills a service with the teams' repositories."""

from concurrent.futures import ThreadPoolExecutor

import httpx

from demo import HERE, DemoFailed
from demo.gate import Gate
from demo.service import Service
from demo.teams import HISTORIES

NEXT_RELEASE = HERE / "crds/queue-operator-2.0"  # no repository runs it yet


def fill(service: Service) -> None:
    """Pushes every team's history, and returns when all runs have ended."""
    gate = Gate(service)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: HISTORIES[name](service.repository(name), gate), HISTORIES))
    service.wait_for_runs()


def plan_upgrade(service: Service) -> None:
    crds = "\n---\n".join(file.read_text() for file in sorted(NEXT_RELEASE.iterdir()))
    headers = {"Authorization": f"Bearer {service.token('release-bot', 'plans:write')}"}
    plan = {"title": "Queue operator 2.0", "text": crds}
    reply = httpx.post(f"{service.url}/api/v1/plans", json=plan, headers=headers, trust_env=False, timeout=60)
    if not reply.is_success:
        raise DemoFailed(f"the planner answered {reply.status_code}: {reply.text}")
