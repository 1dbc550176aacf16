"""The gate's scenario: one Argo CD Application at the revisions being synced, against what it last deployed."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from crdgate.core.findings import Result
from crdgate.engine.application import RequestedApplication, Trees
from crdgate.engine.pipeline import run
from crdgate.engine.scenario import Environment, OneApp, Revision, Scenario
from crdgate.engine.state import RepositoryState
from crdgate.engine.sync_request import Question, Source, main_source
from crdgate.render.model import Rendered
from crdgate.source.inputs import Input
from crdgate.source.trees import MemoryTree

_FIRST_SYNC = "No earlier deployment is known, so every object and finding counts as new."


class Verdict(NamedTuple):
    result: Result
    gap: str | None  # what was left out, so that a result without errors does not clear the sync


def check_sync(request: Question, trees: Trees, env: Environment) -> Verdict:
    def revision(sources: tuple[Source, ...]) -> Revision:
        main = main_source(sources)
        repository = Input(trees[main.url, main.revision] if main else MemoryTree({}))
        return Revision([repository], application=RequestedApplication(request, sources, trees))

    desired, deployed = revision(request.sources), revision(request.deployed) if request.deployed else None
    assert desired.application
    entry = desired.application.entry
    report = run(Scenario(desired, deployed, scope=OneApp(entry), syncing=True), env)
    result = report.result if deployed else replace(report.result, notes=(_FIRST_SYNC, *report.result.notes))
    if gap := _first_gap(_sources_of(entry, report.desired)) or _gap_in_deployed(entry, report.current):
        findings = tuple(each for each in result.findings if each.rule != "coverage.nothing-checked")
        return Verdict(replace(result, findings=findings), gap)
    return Verdict(result, None)


def _sources_of(entry: str, state: RepositoryState) -> list[Rendered]:
    return [app for cluster in state.clusters.values() for app in cluster.apps if app.entry == entry]


def _gap_in_deployed(entry: str, state: RepositoryState) -> str | None:
    if state.unreadable:
        return f"what was last deployed cannot be read: {state.unreadable}"
    # A source that does not render deployed nothing.
    gap = _first_gap(app for app in _sources_of(entry, state) if not any(each.fails for each in app.findings))
    return gap and f"in what was last deployed, {gap}"


def _first_gap(sources: Iterable[Rendered]) -> str | None:
    """The first thing that Argo CD applies and that was left out."""
    for source in sources:
        for skip in source.skips:
            if skip.code != "not-applied":
                told = (each.message for each in source.findings if each.rule == "coverage.unresolved")
                return next(told, f"{skip.file or 'part of a source'} was left out: {skip.reason}.")
    return None
