"""Resolves the URL in a Flux source or an Argo CD Application to this repository, or fetches what it names."""

import re
from dataclasses import dataclass

from crdgate.core.errors import DownloadError
from crdgate.core.findings import Location
from crdgate.render.model import Context, RemoteSource, Rendered, is_fixed_version
from crdgate.source.downloads.access import repository_address
from crdgate.source.downloads.artifacts import ArtifactRequest
from crdgate.source.downloads.versions import is_exact
from crdgate.source.inputs import Input
from crdgate.source.trees.base import join


@dataclass(frozen=True)
class OpenedRepository:
    source: Input
    foreign: bool = False
    pinned: bool = True
    certain: bool = True  # False when it is only guessed to be this repository, from its name or the path
    sources: tuple[RemoteSource, ...] = ()


def open_repository(
    url: str, revision: str | None, path: str, context: Context, at: Location, entry: str, is_range: bool = False
) -> OpenedRepository | Rendered:
    """This repository is always read at the commit being checked. A Rendered says why another was not fetched."""
    ours = {repository_address(remote.lower()) for remote in context.remotes}
    address = repository_address(url.lower())
    if address in ours:
        return OpenedRepository(context.repository)
    if url in context.checkouts:
        return OpenedRepository(Input(context.checkouts[url], label=address), foreign=True)
    # A fork, a mirror, or a copy without its remotes.
    same_name = any(_name(remote) == _name(address) for remote in ours)
    folder = re.split(r"[*?\[{]", path)[0].rpartition("/")[0] if re.search(r"[*?\[{]", path) else path
    path_is_here = folder.strip("./") != "" and context.repository.tree.kind(folder.strip("/")) == "folder"
    if same_name or (path_is_here and not any(map(_is_hosted, ours))):
        return OpenedRepository(context.repository, certain=False)
    what = f"{join(address, path.strip('./')).rstrip('/')} at {revision or 'HEAD'}"
    source = RemoteSource(url, _name(address), what, at, is_fixed_version(revision))
    try:
        checkout = context.downloads.git(url, None if revision in ("", "HEAD") or is_range else revision)
    except DownloadError as error:
        source = source.failed(error)
        finding = source.finding(
            f"{entry} deploys from another repository, {address}, so its objects were not checked."
        )
        return Rendered(entry, findings=[finding], sources=(source,)).skip(
            "unavailable", "in another repository", at.file
        )
    return OpenedRepository(Input(checkout.tree, label=address), True, checkout.pinned, sources=(source,))


def open_artifact(
    url: str, wanted: ArtifactRequest, path: str, context: Context, at: Location, entry: str
) -> OpenedRepository | Rendered:
    """A Rendered says why it was not fetched."""
    address = repository_address(url)
    pinned = is_exact(wanted.revision) if wanted.is_range else is_fixed_version(wanted.revision)
    what = f"the artifact {join(address, path.strip('./')).rstrip('/')} at {wanted}"
    source = RemoteSource(url, _name(address), what, at, pinned)
    try:
        tree = context.downloads.artifact(url, wanted).tree
    except DownloadError as error:
        source = source.failed(error)
        finding = source.finding(f"{entry} deploys the OCI artifact {address}, so its objects were not checked.")
        return Rendered(entry, findings=[finding], sources=(source,)).skip("unavailable", "in an OCI artifact", at.file)
    return OpenedRepository(Input(tree, label=address), True, pinned, sources=(source,))


def _name(address: str) -> str:
    return address.rpartition("/")[2]


def _is_hosted(address: str) -> bool:
    return not address.startswith(("/", "."))
