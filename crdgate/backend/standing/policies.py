"""Keeps each repository's rules, hits and exemptions. Only what changed is written again."""

import json
from collections import Counter
from datetime import date
from typing import Any

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from crdgate.backend.outcome import Outcome
from crdgate.backend.settings import REPORT
from crdgate.backend.store.models import Base, Run
from crdgate.backend.store.policies import PolicyCheck, RuleCount, RuleDetail, StoredExemption, StoredWaiver
from crdgate.cache import cache_key

HELD_BACK = ("severity", "date", "binding", "lowered", "off")  # the states of a hit that enforcing makes an error
_LONGEST_ID = 500  # PostgreSQL cannot index much more, and Kubernetes allows no such name


def record_policies(session: Session, run: Run, outcome: Outcome) -> None:
    if (facts := outcome.facts.get("policies")) is None:
        return
    _record_rules(session, run, {rule: told for rule, told in facts["rules"].items() if len(rule) <= _LONGEST_ID})
    waivers = facts["waivers"]
    if run.mode == REPORT:
        failing = sum(told.get("new", {}).get("error", 0) for told in facts["rules"].values())
        waivers = [{"how": "report", "subject": "", "findings": failing}, *waivers]
    digest, check = _digest(facts["exemptions"], waivers), session.get(PolicyCheck, run.repository_id)
    if check is None or check.digest != digest:
        dated = [
            each | {"expires": each["expires"] and date.fromisoformat(each["expires"])} for each in facts["exemptions"]
        ]
        for model, rows in ((StoredExemption, dated), (StoredWaiver, waivers)):
            session.execute(delete(model).where(model.repository_id == run.repository_id))
            _insert(session, model, run, [row | {"position": index} for index, row in enumerate(rows)])
    session.merge(PolicyCheck(repository_id=run.repository_id, run_id=run.id, sha=run.sha, digest=digest))


def _record_rules(session: Session, run: Run, rules: dict[str, dict[str, Any]]) -> None:
    known = select(RuleCount.rule, RuleCount.digest).where(RuleCount.repository_id == run.repository_id)
    before = {row.rule: row.digest for row in session.execute(known)}
    digests = {rule: _digest(told, run.mode) for rule, told in rules.items()}
    if stale := [rule for rule, digest in before.items() if digests.get(rule) != digest]:
        for model in (RuleCount, RuleDetail):
            session.execute(delete(model).where(model.repository_id == run.repository_id, model.rule.in_(stale)))
    fresh = {rule: told for rule, told in rules.items() if before.get(rule) != digests[rule]}
    counts = [_counts(told, run) | {"rule": rule, "digest": digests[rule]} for rule, told in fresh.items()]
    details = [
        {"rule": rule, "explanation": told.get("rule", {}), "hits": told.get("hits", [])}
        for rule, told in fresh.items()
    ]
    _insert(session, RuleCount, run, counts)
    _insert(session, RuleDetail, run, details)


def _counts(told: dict[str, Any], run: Run) -> dict[str, Any]:
    states, new = Counter(told.get("states", {})), Counter(told.get("new", {}))
    held = (*HELD_BACK, "error") if run.mode == REPORT else HELD_BACK
    return {
        **{name: told.get(name, "") for name in ("variant", "origin")},
        **{name: told.get("rule", {}).get(name, "") for name in ("severity", "summary")},
        "errors": states["error"],
        "inherited": states["error"] - new["error"],
        "warnings": states.total() - states["error"] - states["exempted"] - states["off"],
        "exempted": states["exempted"],
        "off": states["off"],
        "would_fail": sum(states[state] for state in held),
        "would_fail_new": sum(new[state] for state in held),
        "kept": len(told.get("hits", ())),
        "reasons": " ".join("report" if state == "error" else state for state in held if states[state]),
    }


def _insert(session: Session, model: type[Base], run: Run, rows: list[dict[str, Any]]) -> None:
    if rows:
        session.connection().execute(insert(model), [row | {"repository_id": run.repository_id} for row in rows])


def _digest(*values: Any) -> str:
    return cache_key(json.dumps(values, sort_keys=True))
