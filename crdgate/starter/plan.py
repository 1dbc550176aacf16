"""Chooses the targets and CRD sources to write, and measures what they cover."""

from __future__ import annotations

import posixpath
from collections import Counter
from dataclasses import dataclass, field

from crdgate.config import CrdSource, Settings, TargetSettings
from crdgate.engine.build import build
from crdgate.engine.scenario import Environment, Revision
from crdgate.engine.state import ClusterState, RepositoryState
from crdgate.errors import CouldNotRun
from crdgate.inputs import Input
from crdgate.objects import Manifest
from crdgate.sources.named import load_source
from crdgate.sources.operators import Operator, operator_of
from crdgate.sources.versions import version_in_use

_DEFAULT_NAME = "default"


@dataclass(frozen=True)
class Pin:
    operator: Operator
    version: str

    @property
    def source(self) -> CrdSource:
        operator = self.operator
        if url := operator.whole_url(self.version):
            return CrdSource(url=url)
        return CrdSource(git=operator.git_url, ref=operator.ref(self.version), path=operator.folder)


@dataclass(frozen=True)
class PlannedTarget:
    paths: tuple[str, ...]
    pins: list[Pin]


@dataclass
class Coverage:
    checked: int = 0
    awaiting: Counter[Pin] = field(default_factory=Counter)  # objects whose pinned source is not downloaded yet
    gaps: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # by group, kind and reason
    left_out: Counter[str] = field(default_factory=Counter)  # what could not be rendered, and so not counted, by reason
    seen: set[tuple[str, str, str | None]] = field(default_factory=set)  # the checked objects, by file, kind and name

    @property
    def objects(self) -> int:
        return self.checked + self.awaiting.total() + self.gaps.total()


@dataclass(frozen=True)
class Plan:
    targets: dict[str, PlannedTarget]
    discovered: list[str]  # clusters that have no folder of their own, and that each run tells apart anew
    kubernetes: str | None
    coverage: Coverage
    notes: list[str]


def make_plan(repository: Input, env: Environment) -> Plan:
    """Uses the network only if `env` may fetch, or name a catalog by URL."""
    revision, notes = Revision([repository]), []
    kubernetes = str(env.release) if env.release else None
    bare = build(revision, Settings(), env)
    coverage = _coverage(bare, {})

    targets: dict[str, PlannedTarget] = {}
    for name, (paths, members) in _clusters(bare).items():
        pins = _pins(members, bare)
        for pin in list(pins) if env.downloads.fetch else ():
            try:
                load_source(pin.source, env.context(repository, members[0].server.release))
            except CouldNotRun as error:
                pins.remove(pin)
                notes.append(f"{pin.operator.name} {pin.version} was not pinned: {error.__cause__ or error}")
        targets[name] = PlannedTarget(paths, pins)

    if targets:
        fetched = env.downloads.fetch
        settings = {
            name: TargetSettings(each.paths, kubernetes, tuple(pin.source for pin in each.pins if fetched))
            for name, each in targets.items()
        }
        planned = _coverage(build(revision, Settings(settings), env), {} if fetched else targets)
        if planned.seen >= coverage.seen:
            coverage = planned
        else:
            targets = {}
            notes.append("No target was written, since more objects are checked when each run finds them itself.")
    discovered = [name for name, each in bare.clusters.items() if name and not (targets and each.paths)]
    everything = any(each.paths == ("",) for each in targets.values())
    return Plan(targets, [] if everything else sorted(discovered), kubernetes, coverage, list(dict.fromkeys(notes)))


def _clusters(state: RepositoryState) -> dict[str, tuple[tuple[str, ...], list[ClusterState]]]:
    """Each target to write, with its paths and the discovered targets that it stands for."""
    found = [each for each in state.clusters.values() if each.manifests]
    rooted = sorted((each for each in found if each.paths and each.paths != (".",)), key=lambda each: each.paths)
    if not rooted:
        # Several Argo CD destinations cannot be told apart by path, and must not be merged.
        is_one = found and sum(each.name is not None for each in found) <= 1
        return {_DEFAULT_NAME: (("",), found)} if is_one else {}
    short = Counter(posixpath.basename(each.name or "") for each in found)
    clusters = {}
    for each in rooted:
        name = posixpath.basename(each.paths[0])
        clusters[name if short[name] == 1 else each.paths[0]] = each.paths, [each]
    return clusters


def _pins(members: list[ClusterState], state: RepositoryState) -> list[Pin]:
    """For the operators whose kinds are used, whose CRDs the repository lacks, and whose version it tells."""
    manifests = [manifest for target in members for manifest in target.manifests]
    defined = {(each.group, each.kind) for target in state.clusters.values() for each in target.deployed if each.exact}
    lacking = {kind: operator_of(*kind) for kind in {(each.group, each.kind) for each in manifests} - defined}
    versions = {each: version_in_use(each, manifests) for each in set(lacking.values()) if each}
    pins = {each: Pin(each, version) for each, version in versions.items() if version and each.covers(version)}
    # A pinned source speaks for its whole group, so another operator's kinds there would read as unknown.
    shared = {group for (group, _), operator in lacking.items() if operator not in pins}
    safe = (pin for pin in pins.values() if not (pin.operator.kinds and shared.intersection(pin.operator.groups)))
    return sorted(safe, key=lambda pin: pin.operator.name.lower())


def _coverage(state: RepositoryState, unfetched: dict[str, PlannedTarget]) -> Coverage:
    coverage = Coverage()
    for target in state.clusters.values():
        planned = unfetched.get(target.name or "")
        # A target that names no source borrows those of the others.
        pins = (planned and planned.pins) or [pin for each in unfetched.values() for pin in each.pins]
        for manifest in target.manifests:
            answer = target.server.admit(manifest)
            if answer.source:
                coverage.checked += 1
                coverage.seen.add((manifest.origin.file, manifest.kind, manifest.name))
            elif pin := _pin_for(manifest, pins):
                coverage.awaiting[pin] += 1
            else:
                coverage.gaps[manifest.group, manifest.kind, answer.skipped] += 1
    coverage.left_out.update(skip.reason for skip in set(state.skips))
    return coverage


def _pin_for(manifest: Manifest, pins: list[Pin]) -> Pin | None:
    operator = operator_of(manifest.group, manifest.kind)
    return next((pin for pin in pins if pin.operator is operator), None)
