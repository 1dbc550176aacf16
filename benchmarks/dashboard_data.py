"""Fills a service's database for benchmarks/dashboard.py.

A few checks and one replay really run. Their outcomes are stored for every repository by the code that workers use.
The history before them is inserted in bulk.
"""

import dataclasses
import hashlib
import json
import subprocess
from datetime import timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import func, insert, select, update

from crdgate.backend import presync, repositories
from crdgate.backend.auth.principals import Grant, Principal
from crdgate.backend.auth.tokens import SCOPES
from crdgate.backend.context import Backend
from crdgate.backend.db.access import AuditEntry
from crdgate.backend.db.gate import GATE, GateDecision, GateOverride
from crdgate.backend.db.models import FAILED, SENT, Base, Message, ReceivedDelivery, Run, now
from crdgate.backend.db.plans import PlanChange, UpgradePlan
from crdgate.backend.forges.events import Delivery, Push
from crdgate.backend.jobs import attempts
from crdgate.backend.jobs.outcome import Outcome
from crdgate.backend.plans import tasks
from crdgate.backend.plans.crds import from_texts
from crdgate.backend.runs import verdicts
from crdgate.backend.webhooks import deliveries
from crdgate.engine.sync_request import ResolvedSource, SyncRequest
from crdgate_workers.job import run_job
from crdgate_workers.job_builder import job_for

FORGE, MAIN = "main", "refs/heads/main"
TARGETS = ("development", "staging", "production")
TEAM_SIZE, RUNS_EACH, CRDS, RULES = 50, 200, 30, 20
ADMIN = Principal("benchmark", "command", (Grant(frozenset(SCOPES), ("*",)),))


def name_of(number: int) -> str:
    return f"team-{number // TEAM_SIZE}/app-{number}"


class Filler:
    def __init__(self, backend: Backend) -> None:
        self.backend, self.forge, self.size = backend, backend.settings.forges[FORGE], 0
        self.outcomes: list[Outcome] = []
        self.variables: dict[str, object] = {"name": "Kind0.bench.example.com", "rule": "policy.house.rule-0"}

    def grow(self, size: int, findings: int) -> None:
        """To `size` repositories. The first then gets a run of `findings` findings, and all get a plan."""
        for number in range(self.size, size):
            self._add_history(name_of(number))
        if not self.outcomes:
            self.outcomes = [self._check(_files(wrong))[1] for wrong in (3, 0, 0)]
        for number in range(self.size, size):
            outcome = dataclasses.replace(self.outcomes[number % len(self.outcomes)], tips={})
            attempts.settle(self.backend, self._push(name_of(number), _sha(number)), outcome)
        self.size = size
        self._add_plan()
        run, large = self._check(_files(findings))
        self.variables |= {"repository_id": run.repository_id, "run_id": run.id, "gate_run_id": self._gate(run, large)}
        self._commit(_files(0))  # for the next plan
        with self.backend.store.write() as session:
            session.execute(update(Message).where(Message.state != FAILED).values(state=SENT))

    def _commit(self, files: dict[str, object]) -> str:
        folder = Path(self.forge.url, name_of(0))
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            documents = content if isinstance(content, list) else [content]
            (folder / name).write_text("\n---\n".join(f"# {name}\n{json.dumps(each, indent=1)}" for each in documents))
        git = ["git", "-C", str(folder), "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
        for command in (
            "-c init.defaultBranch=main init -q",
            "add .",
            "commit -q --allow-empty --no-gpg-sign -m change",
        ):
            subprocess.run([*git, *command.split()], check=True)
        return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()

    def _check(self, files: dict[str, object]) -> tuple[Run, Outcome]:
        run = self._push(name_of(0), self._commit(files))
        outcome = run_job(job_for(self.backend, run))
        if not outcome.report:
            raise SystemExit(outcome.description)
        attempts.settle(self.backend, run, outcome)
        return run, outcome

    def _push(self, name: str, sha: str) -> Run:
        deliveries.accept(self.backend, self.forge, Delivery(sha, "push", (Push(name, MAIN, sha, "main"),)))
        return self._claim()

    def _claim(self) -> Run:
        run = verdicts.claim_next(self.backend)
        assert run
        return run

    def _gate(self, run: Run, outcome: Outcome) -> int:
        source = ResolvedSource({"repoURL": f"{self.forge.url}/{name_of(0)}", "path": "production"}, run.sha)
        asked = presync.submit(self.backend, SyncRequest("app", "argocd", "default", {}, (), (source,), ()), ADMIN)
        attempts.settle(self.backend, self._claim(), outcome)
        return asked.run_id

    def _add_plan(self) -> None:
        renamed = json.dumps(_crd(0)).replace('"region"', '"zone"')
        crds = from_texts([("crds.json", renamed)], self.backend.settings.limits.for_engine())
        plan = UpgradePlan(title="Rename", source="upload", wanted={}, crds=crds.data, kinds=crds.kinds, created_by="")
        tasks.create(self.backend, ADMIN, plan)
        outcome = None
        while task := tasks.claim_next(self.backend):
            outcome = outcome or run_job(job_for(self.backend, task))
            if "impact" not in outcome.facts:
                raise SystemExit(outcome.description)
            attempts.settle(self.backend, task, outcome)
        with self.backend.store.read() as session:
            self.variables |= {"plan_id": plan.id, "change_id": session.scalar(select(PlanChange.change).limit(1))}

    def _add_history(self, name: str) -> None:
        """Each run has its delivery and two statuses; every fifth has a gate decision and an audit entry."""
        with self.backend.store.write() as session:
            own = {"repository_id": repositories.lock_named(session, self.forge, name).id}

            def add(model: type[Base], rows: list[dict[str, Any]]) -> range:
                """Gives their ids, which follow each other since nobody else writes."""
                session.connection().execute(insert(model), [own | row for row in rows])
                last = session.scalars(select(func.max(model.__table__.c.id))).one()
                return range(last - len(rows) + 1, last + 1)

            old = [_old_run(name, number) for number in range(RUNS_EACH)]
            sent = {"forge": FORGE, "event": "push", "repository_name": name}
            ids = add(ReceivedDelivery, [sent | {"external_id": run["sha"]} for run in old])
            ids = add(Run, [run | {"delivery_id": each} for run, each in zip(old, ids, strict=True)])
            add(Message, [row for run, each in zip(old, ids, strict=True) for row in _statuses(run, each)])
            sync = {"application": f"argocd/{name}", "revisions": [_sha(name)], "span": f"{FORGE}:{name}", "token": "a"}
            decided = [sync | {"run_id": each, "decision": "allow" if each % 4 else "block"} for each in ids[4::5]]
            add(GateDecision, decided)
            add(GateOverride, [sync | {"digest": name, "made_by": "a", "overridden_by": "a", "reason": "outage"}])
            entry = {"actor": "admin", "via": "login", "action": "run.rerun", "detail": "", "refused": False}
            add(AuditEntry, [entry | {"subject": f"run {each}"} for each in ids[::5]])


def _sha(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:40]


def _old_run(name: str, number: int) -> dict[str, Any]:
    errors, at = int(number % 7 == 0), now() - timedelta(hours=RUNS_EACH - number)
    kind = ("default", "default", "pull", "branch", GATE)[number % 5]
    counts = {"files": 9, "objects": 90, "checked": 90, "skipped": 0, "warnings": 0}
    return {
        "kind": kind,
        "ref": MAIN if kind == "default" else f"refs/heads/change-{number}",
        "sha": _sha(name, number),
        "number": number if kind == "pull" else None,
        "cause": "push",
        "state": "failure" if errors else "success",
        "description": "app.yaml:5: spec.regoin is not a field" if errors else "Passed: 90 objects checked",
        "summary": counts | {"errors": errors, "new_errors": errors},
        "created_at": at,
        "finished_at": at,
    }


def _statuses(run: dict[str, Any], run_id: int) -> list[dict[str, Any]]:
    row = {"run_id": run_id, "kind": "status", "subject": run["sha"], "state": SENT, "last_error": None}
    last = {"state": FAILED, "last_error": "the forge answered 403"} if run_id % 100 == 0 else {}
    bodies = [{"body": {"state": state, "description": run["description"]}} for state in ("pending", run["state"])]
    return [row | bodies[0], row | bodies[1] | last]


def _crd(number: int) -> dict[str, Any]:
    spec = {"type": "object", "properties": {"region": {"type": "string"}}}
    served = {"served": True, "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"kind{number}s.bench.example.com"},
        "spec": {
            "group": "bench.example.com",
            "scope": "Namespaced",
            "names": {"kind": f"Kind{number}", "plural": f"kind{number}s"},
            "versions": [
                served | {"name": "v1", "storage": True},
                served | {"name": "v1beta1", "storage": False, "deprecated": True},
            ],
        },
    }


def _object(kind: int, name: str, version: str = "v1", **spec: str) -> dict[str, Any]:
    header = {"apiVersion": f"bench.example.com/{version}", "kind": f"Kind{kind}"}
    return header | {"metadata": {"name": name}, "spec": spec or {"region": "west"}}


def _files(wrong: int) -> dict[str, object]:
    """Three targets that use every CRD, a pack of rules, exemptions, and `wrong` objects with a misspelt field."""
    cel = {"expression": "object.spec.region == 'west'", "field": "spec.region"}
    rule = {"summary": "It runs in the west.", "cel": cel, "message": "It runs elsewhere.", "help": "Move it."}
    rules = [rule | {"id": f"rule-{number}", "match": {"kind": f"Kind{number}"}} for number in range(RULES)]
    exemptions = [{"rule": f"policy.house.rule-{number}", "name": "east", "reason": "a trial"} for number in range(3)]
    objects = [_object(kind, "app", "v1" if kind % 15 else "v1beta1") for kind in range(CRDS)]
    objects += [_object(kind, "east", region="east") for kind in range(2)]
    targets = {name: {"paths": [name]} for name in TARGETS}
    return {
        ".crdgate.yaml": {"targets": targets, "policies": ["policies"], "exemptions": exemptions},
        "policies/house.yaml": {"name": "house", "description": "House rules.", "rules": rules},
        "crds.yaml": [_crd(number) for number in range(CRDS)],
        "production/wrong.yaml": [_object(CRDS - 1, f"wrong-{number}", regoin="west") for number in range(wrong)],
        **{f"{name}/objects.yaml": objects for name in TARGETS},
    }
