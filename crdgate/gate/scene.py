"""One revision of the repository, with the Application rendered as it is asked about, not as git defines it."""

from __future__ import annotations

import dataclasses
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from crdgate.config import Settings
from crdgate.downloads import Downloads
from crdgate.errors import CouldNotRun
from crdgate.gate.question import Question, Source, address, main_source
from crdgate.inputs import Input
from crdgate.objects import Manifest
from crdgate.render.argo import follow
from crdgate.render.argo.application import cluster_name
from crdgate.render.lookup import Index, by_kind
from crdgate.render.model import Context, Rendered
from crdgate.render.sops import set_aside
from crdgate.schemas.release import Release
from crdgate.survey import Means, Revision, Survey, Target, take_survey
from crdgate.survey.model import Draft, Elsewhere
from crdgate.survey.targets import is_under
from crdgate.trees import Tree

Trees = Mapping[tuple[str, str], Tree]  # by a git source's URL and commit


@dataclass(frozen=True)
class Scene:
    survey: Survey
    home: Target  # the cluster that the Application deploys to
    parts: list[Rendered]  # one for each of its sources


def entry_of(question: Question) -> str:
    return f"Application {question.title}"


def cluster_of(question: Question) -> str:
    return cluster_name(question.destination.get("name", ""), question.destination.get("server", ""))


def repository_of(sources: tuple[Source, ...], trees: Trees) -> Input:
    main = main_source(sources)
    if main is None:
        raise CouldNotRun("none of the Application's sources is a git repository.")
    return Input(trees[main.url, main.revision])


def set_scene(question: Question, sources: tuple[Source, ...], trees: Trees, settings: Settings, means: Means) -> Scene:
    repository = repository_of(sources, trees)
    parts: list[Rendered] = []
    homes: list[Draft] = []

    def arrange(drafts: list[Draft]) -> list[Draft]:
        home = _home(question, sources, drafts, settings)
        if home is None:
            home = Draft(None, means.context(repository, means.release or Release(assumed=True)))
            drafts = [*drafts, home]
        lookup = Index(lambda: by_kind(each for part in home.parts for each in part.manifests))
        application, context = _as_asked(question, sources, trees, home.context)
        if not (rendered := follow(application, context, lookup)):
            raise CouldNotRun(f"{entry_of(question)} has no source with manifests, or a field of the wrong type.")
        for part in rendered:
            part.manifests = [set_aside(each) for each in part.manifests]
        for draft in drafts:
            draft.parts = _without_copies(draft.parts, question, rendered, draft is home)
        home.parts += rendered
        parts.extend(rendered)
        homes.append(home)
        return drafts

    survey = take_survey(Revision([repository], arrange=arrange), settings, means)
    return Scene(survey, survey.targets[homes[0].name], parts)


def _home(question: Question, sources: tuple[Source, ...], drafts: list[Draft], settings: Settings) -> Draft | None:
    """The settings' word counts first, then the destination, then where git defines the Application."""
    cluster, main = cluster_of(question), main_source(sources)
    folder = posixpath.normpath(main.fields.get("path") or ".") if main else "."
    configured = [draft for draft in drafts if draft.name in settings.targets]
    defining = [draft for draft in drafts if any(_is_defined_by(part, question) for part in draft.parts)]
    candidates = (
        [draft for draft in configured if draft.name == cluster],
        [draft for draft in configured if any(draft is each for each in defining)],
        [draft for draft in configured if is_under(folder, draft.paths)],
        [draft for draft in drafts if cluster and draft.name == cluster],
        defining,
        configured,
    )
    rest = next((draft for draft in drafts if draft.name is None), None)
    return next((each[0] for each in candidates if len(each) == 1), rest)


def _is_defined_by(part: Rendered, question: Question) -> bool:
    return part.entry in (entry_of(question), f"Application {question.application}")


def _without_copies(parts: list[Rendered], question: Question, own: list[Rendered], is_home: bool) -> list[Rendered]:
    """Discovery has found the Application's files too: through its definition in git, or lying loose."""
    files = set().union(*(part.inputs for part in own))
    objects = {each.identity for part in own for each in part.manifests}

    def is_copy(each: Manifest) -> bool:
        is_loose = each.entry is None and each.origin.file in files
        return is_loose or (is_home and each.identity in objects)

    return [
        dataclasses.replace(part, manifests=[each for each in part.manifests if not is_copy(each)])
        for part in parts
        if not _is_defined_by(part, question) and not (part.is_root and part.inputs and part.inputs <= files)
    ]


def _as_asked(
    question: Question, sources: tuple[Source, ...], trees: Trees, context: Context
) -> tuple[Manifest, Context]:
    """The Application with every source held to its revision, and a context in which each git source is at hand."""
    own_urls: list[str] = []
    others: dict[str, Tree] = {}
    listed = []
    main = main_source(sources)
    assert main
    for index, source in enumerate(sources):
        fields = dict(source.fields)
        if not source.is_git:
            fields["targetRevision"] = source.revision
        elif (tree := trees[source.url, source.revision]) is context.repository.tree:
            own_urls.append(source.url)
            fields["targetRevision"] = "HEAD"  # under a fixed revision, a missing path would only be doubted
        else:
            # A repository with the main one's name would be taken for a fork of it.
            names = [posixpath.basename(address(each.url)).lower() for each in (source, main)]
            if names[0] == names[1] or source.url in others:
                fields["repoURL"] = f"{source.url}#{index}"
            others[fields["repoURL"]] = tree
        listed.append(fields)
    spec = {
        "project": question.project,
        "destination": question.destination,
        "sources": listed,
        "syncPolicy": {"syncOptions": list(question.sync_options)},
    }
    metadata = {"name": question.application, "namespace": question.namespace}
    value = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec}
    downloads = cast(Downloads, _AtHand(context.downloads, others))
    # With a hosted remote among them, no other repository is taken for this one because a path exists in both.
    context = dataclasses.replace(context, remotes=(*own_urls, "https://main.invalid/#"), downloads=downloads)
    # With no lines to show, its Helm values stay out of every report.
    return Manifest(value, Elsewhere(entry_of(question))), context


@dataclass(frozen=True)
class _Checkout:
    tree: Tree
    pinned: bool = True


class _AtHand:
    """Downloads, but for the git sources, which the caller has fetched."""

    def __init__(self, downloads: Downloads, trees: dict[str, Tree]) -> None:
        self._downloads, self._trees = downloads, trees

    def git(self, url: str, *more: Any, **options: Any) -> Any:
        return _Checkout(self._trees[url]) if url in self._trees else self._downloads.git(url, *more, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._downloads, name)
