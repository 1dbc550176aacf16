"""Which repository a Flux source or an Argo CD Application means: this one, or one to fetch."""

from __future__ import annotations

import re
from dataclasses import dataclass

from crdgate.core.errors import CouldNotRun, DownloadError, NotFetched
from crdgate.core.findings import Finding, Location, Skip
from crdgate.render.model import Context, Rendered
from crdgate.source.inputs import Input


@dataclass(frozen=True)
class Opened:
    source: Input
    foreign: bool = False
    pinned: bool = True
    sure: bool = True  # False when only the path being here says that it is this repository


def open_repository(
    url: str, revision: str | None, path: str, context: Context, at: Location, entry: str
) -> Opened | Rendered:
    """This repository is always taken at the commit being checked. A Rendered says why another cannot be had."""
    ours = {_address(remote) for remote in context.remotes}
    address = _address(url)
    if address in ours:
        return Opened(context.repository)
    if url in context.checkouts:
        return Opened(Input(context.checkouts[url], label=address), foreign=True)
    # A fork, a mirror, or a copy without its remotes.
    same_name = any(_name(each) == _name(address) for each in ours)
    folder = re.split(r"[*?\[{]", path)[0].rpartition("/")[0] if re.search(r"[*?\[{]", path) else path
    telling = folder.strip("./") != "" and context.repository.tree.kind(folder.strip("/")) == "folder"
    if same_name or (telling and not any(map(_is_hosted, ours))):
        return Opened(context.repository, sure=False)
    try:
        checkout = context.downloads.git(url, None if revision in ("", "HEAD") else revision)
    except DownloadError as error:
        if not isinstance(error, NotFetched) and re.fullmatch(r"[0-9a-f]{40}|v?\d+(\.\d+)+.*", revision or ""):
            message = f"{entry} is pinned to {address} at {revision}, which cannot be had: {error}"
            raise CouldNotRun(message, error.permanent) from None
        message = f"{entry} deploys from another repository, {address}, so its objects were not checked."
        finding = Finding(rule="coverage.unresolved", severity="warning", message=message, help=str(error)).at(at)
        return Rendered(
            entry,
            findings=[finding],
            skips=[Skip(code="unavailable", reason="in another repository", count=0, file=at.file)],
        )
    return Opened(Input(checkout.tree, label=address), foreign=True, pinned=checkout.pinned)


def _address(url: str) -> str:
    """The same for the HTTPS and SSH spellings of one repository, and without credentials."""
    bare = re.sub(r"^([a-z+]+://)?([^/]*@)?", "", url.strip().lower())
    return re.sub(r"^([^/:]+):(\d+/)?", r"\1/", bare).rstrip("/").removesuffix(".git")


def _name(address: str) -> str:
    return address.rpartition("/")[2]


def _is_hosted(address: str) -> bool:
    return not address.startswith(("/", "."))
