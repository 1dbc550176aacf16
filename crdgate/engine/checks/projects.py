"""What an AppProject refuses: an Application's sources and destination, and its objects' kinds and namespaces."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

from crdgate.core.fields import dig, items, mapping, text
from crdgate.core.findings import FieldPath, Finding, Problem
from crdgate.core.masking import without_credentials
from crdgate.core.words import listing
from crdgate.engine.checks.base import Check, Found
from crdgate.engine.diff import ClusterDiff
from crdgate.engine.severities import graded_findings
from crdgate.engine.state import ClusterState
from crdgate.source.objects import Manifest
from crdgate.sync.applying import applying
from crdgate.sync.controllers import Controller, controller_of

_RULE = "sync.forbidden"
_APPLICATION, _PROJECT = ("argoproj.io", "Application"), ("argoproj.io", "AppProject")

Refused = Iterator[tuple[Manifest, Problem]]


def _run_on_cluster(diff: ClusterDiff, found: Found) -> Iterator[Finding]:
    return graded_findings(_refused(diff.desired), diff.desired.name)


def _refused(cluster: ClusterState) -> Refused:
    has_applications = _APPLICATION in cluster.by_kind or any(
        controller_of(app) is Controller.ARGO_CD for app in cluster.apps
    )
    if not (has_applications and cluster.written(_PROJECT)):
        return
    for application in cluster.by_kind.get(_APPLICATION, ()):
        if projects := _projects_of(application, cluster):
            yield from (
                (application, _unless_widened(problem, projects, cluster)) for problem in _of_app(application, projects)
            )
    for app, objects in groupby(cluster.manifests, attrgetter("app")):
        if controller_of(app) is Controller.ARGO_CD and (projects := _projects_of(app.manifest, cluster)):
            for manifest, problem in _of_objects(app.manifest, objects, projects, cluster):
                yield manifest, _unless_widened(problem, projects, cluster)


def _projects_of(application: Manifest, cluster: ClusterState) -> list[Manifest]:
    """Several if the repository has more than one Argo CD. Then only what all of them refuse counts."""
    name = text(application.value, "spec", "project")
    named = [project for project in cluster.written(_PROJECT) if project.name == name]
    named = [project for project in named if project.is_deployed] or named
    return [] if application.unknown or any(project.unknown for project in named) else named


def _of_app(application: Manifest, projects: list[Manifest]) -> Iterator[Problem]:
    from crdgate.sync.projects import allows_destination, allows_source

    sources: list[FieldPath] = [
        ("spec", "sources", index) for index in range(len(items(application.value, "spec", "sources")))
    ]
    for path in sources or [("spec", "source"), ("spec", "sourceHydrator", "drySource")]:
        url = text(application.value, *path, "repoURL")
        if url and not any(allows_source(project, url) for project in projects):
            yield _forbidden(
                (*path, "repoURL"), application, projects, f"the source {without_credentials(url)}", "sourceRepos"
            )
    destination = mapping(application.value, "spec", "destination")
    namespace, place = text(destination, "namespace"), text(destination, "name") or text(destination, "server")
    if place and not any(allows_destination(project, application, namespace) for project in projects):
        what = f"the namespace {namespace}" if namespace else "a destination with no namespace"
        yield _forbidden(
            ("spec", "destination"), application, projects, f"{what} in {without_credentials(place)}", "destinations"
        )


def _of_objects(
    application: Manifest, objects: Iterable[Manifest], projects: list[Manifest], cluster: ClusterState
) -> Refused:
    """One for each kind and each namespace that is refused."""
    from crdgate.sync.projects import allows_destination, allows_kind

    server, own = cluster.server, text(application.value, "spec", "destination", "namespace")
    reported: set[object] = {own}  # what is wrong with its own namespace is said of the Application
    for manifest in objects:
        if not applying(manifest).is_applied:
            continue
        kind = manifest.group, manifest.kind
        is_known = server.catalog.crd(*kind) or server.builtins.find(manifest.group, manifest.version, manifest.kind)
        scopes = [server.is_namespaced(manifest)] if is_known else [True, False]
        allowed = [scope for scope in scopes if any(allows_kind(project, manifest, scope) for project in projects)]
        if not allowed and kind not in reported:
            reported.add(kind)
            lists = listing(f"{'namespace' if scope else 'cluster'}ResourceWhitelist" for scope in scopes)
            yield manifest, _forbidden(("kind",), application, projects, f"the kind {manifest.kind}", lists)
        elif allowed == [True] and manifest.namespace and manifest.namespace not in reported:
            reported.add(manifest.namespace)
            if not any(allows_destination(project, application, manifest.namespace) for project in projects):
                what = f"the namespace {manifest.namespace}"
                yield manifest, _forbidden(("metadata", "namespace"), application, projects, what, "destinations")


def _forbidden(path: FieldPath, application: Manifest, projects: list[Manifest], what: str, field: str) -> Problem:
    message = f"The project {projects[0].name} does not allow {what}, so Argo CD syncs nothing of {application.name}."
    return Problem(
        _RULE, path, message, f"Correct it, or allow it in the project's {field}, in {projects[0].origin.file}."
    )


def _unless_widened(problem: Problem, projects: list[Manifest], cluster: ClusterState) -> Problem:
    """Argo CD adds to a project what its global projects allow, and the repositories and clusters that name it."""
    settings = (found for found in cluster.written(("", "ConfigMap")) if found.name == "argocd-cm")
    if any(dig(found.value, "data", "globalProjects") for found in settings):
        return problem.uncertain("A global project may allow it.")
    field = {"repoURL": "sourceRepos", "kind": ""}.get(str(problem.path[-1]), "destinations")
    is_scoped = any(_scoped_to(secret) == projects[0].name for secret in cluster.written(("", "Secret")))
    if field and (is_scoped or not all(items(project.value, "spec", field) for project in projects)):
        return problem.uncertain("A repository or a cluster that is scoped to the project may allow it.")
    if not all(project.app is None or project.app.pinned for project in projects):
        return problem.uncertain("The cluster may have another version of the project.")
    return problem


def _scoped_to(secret: Manifest) -> str:
    from crdgate.render.argo.clusters import read_cluster

    is_argos = text(secret.value, "metadata", "labels", "argocd.argoproj.io/secret-type")
    return read_cluster(secret)[1].project if is_argos else ""


CHECK = Check("projects", run_on_cluster=_run_on_cluster)
