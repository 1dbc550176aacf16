"""Sorts objects into targets: those that the settings name, those that discovery tells apart, and the rest."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

from crdgate.cache import cache_key
from crdgate.config import SETTINGS_FILE, CrdSource, Settings, TargetSettings
from crdgate.errors import CouldNotRun
from crdgate.findings import Finding, Skip
from crdgate.inputs import Input
from crdgate.render.discovery import discover
from crdgate.render.model import Context
from crdgate.schemas.catalog import Definition
from crdgate.schemas.release import Release
from crdgate.survey.model import Draft, Means, Survey

if TYPE_CHECKING:
    from crdgate.sources.snapshot import Snapshot


def draft_targets(sources: list[Input], survey: Survey, means: Means) -> list[Draft]:
    drafts: dict[str | None, Draft] = {}
    for source in sources:
        settings = survey.settings if source is sources[0] else Settings()
        files = _files(source, settings, survey)
        used: set[str] = set()
        spoken_for: set[str] = set()
        for name, target in settings.targets.items():
            drafts[name] = draft = _configured(name, target, source, means)
            own = [file for file in files if is_under(file, target.paths)]
            found = discover(own, draft.context)
            draft.parts, used, spoken_for = found.parts, used | found.files, spoken_for | set(own)
            survey.findings += _missing_paths(name, target, source)
        spoken_for |= used
        context = means.context(source, means.release or _only_release(drafts))
        found = discover([file for file in files if file not in spoken_for], context)
        for part in found.parts:
            cluster = part.destination
            paths = (cluster,) if cluster and source.root is None and source.tree.kind(cluster) == "folder" else ()
            drafts.setdefault(cluster, Draft(cluster, context, paths)).parts.append(part)
        survey.files += len(used | found.files)
    return list(drafts.values())


def is_under(file: str, folders: tuple[str, ...]) -> bool:
    return any(not folder or file == folder or file.startswith(folder + "/") for folder in folders)


def _files(source: Input, settings: Settings, survey: Survey) -> list[str]:
    listed = source.files()
    files = [file for file in listed if not settings.ignores(file)] if settings.ignore else listed
    if ignored := len(listed) - len(files):
        survey.skips.append(Skip(code="ignored", reason=f"{ignored:,} files that {SETTINGS_FILE} ignores", count=0))
    reason = "a submodule, whose files are not in this commit"
    submodules = (path for path in source.tree.submodules() if is_under(path, source.paths))
    survey.skips += [Skip(code="unavailable", reason=reason, count=0, file=source.shown(path)) for path in submodules]
    return files


def _only_release(drafts: dict[str | None, Draft]) -> Release:
    """What no target claims most likely goes to a cluster like theirs."""
    releases = {draft.context.release for draft in drafts.values()}
    return releases.pop() if len(releases) == 1 else Release(assumed=True)


def _configured(name: str, target: TargetSettings, source: Input, means: Means) -> Draft:
    snapshots = {index: _snapshot(each, source, means) for index, each in enumerate(target.crds)}
    snapshot = next(filter(None, snapshots.values()), None)
    stated = Release.parse(target.kubernetes) if target.kubernetes else None
    context = means.context(
        source, means.release or stated or (snapshot.release if snapshot else Release(assumed=True))
    )
    named: list[Definition] = []
    for index, each in enumerate(target.crds):
        taken = snapshots[index]
        earlier = {(definition.group, definition.kind) for definition in named}
        loaded = taken.definitions if taken else load_named(each, context, means)
        named += [definition for definition in loaded if (definition.group, definition.kind) not in earlier]
    return Draft(name, context, target.paths, named=named, snapshot=snapshot)


def load_named(named: CrdSource, context: Context, means: Means) -> list[Definition]:
    from crdgate.sources.named import load_source

    snapshot = _snapshot(named, context.repository, means)
    return snapshot.definitions if snapshot else load_source(named, context)


def _snapshot(named: CrdSource, source: Input, means: Means) -> Snapshot | None:
    if not named.snapshot:
        return None
    from crdgate.sources.snapshot import read_snapshot

    data = means.snapshots(named.snapshot) if means.snapshots else None
    if data is None and source.tree.kind(named.snapshot) == "file":
        data = source.tree.read(named.snapshot, means.reader.limits.file_bytes)
    if data is None:
        raise CouldNotRun(
            f"there is no snapshot {named.snapshot}. Send one to the service with "
            f"`crdgate snapshot`, keep it in the repository, or give `--snapshot {named.snapshot}=FILE`."
        )
    label, memory = f"snapshot {named.snapshot}", means.reader.memory
    if memory is None:
        return read_snapshot(data, label)
    snapshot: Snapshot | None = memory.get(key := (label, cache_key(data)))
    if snapshot is None:
        snapshot = read_snapshot(data, label)
        memory.keep(key, snapshot, snapshot.weight)
    return snapshot


def _missing_paths(name: str, target: TargetSettings, source: Input) -> list[Finding]:
    template = Finding(
        rule="coverage.unresolved",
        severity="warning",
        target=name,
        file=source.shown(SETTINGS_FILE),
        line=target.line,
        message="",
        help="Correct the path, or remove it.",
    )
    missing = (path for path in target.paths if not source.tree.kind(path))
    return [
        dataclasses.replace(template, message=f"The path {path} of target {name} does not exist.") for path in missing
    ]
