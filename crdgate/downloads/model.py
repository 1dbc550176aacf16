"""What a download gives, how it fails, and its bounds."""

from dataclasses import dataclass
from typing import NamedTuple

from crdgate.findings import CouldNotRun
from crdgate.syntax.credentials import without_credentials
from crdgate.trees import Tree


class DownloadError(CouldNotRun):
    """The text names the cause, for the user. It has no final stop, and no credentials."""

    def __init__(self, text: str) -> None:
        super().__init__("".join(each if each.isprintable() else " " for each in without_credentials(text)))


class NotFetched(DownloadError):
    """It was not allowed. The text says how to allow it."""


class Unavailable(DownloadError):
    """It was tried and failed, or is not in the cache of an offline run."""


class NotFound(Unavailable):
    """The server answered that there is no such thing."""


class Checkout(NamedTuple):
    tree: Tree
    commit: str
    pinned: bool  # by a tag or a commit, not a branch


class Chart(NamedTuple):
    tree: Tree  # Chart.yaml is at its root
    version: str
    pinned: bool  # by an exact version or a digest, not a range


@dataclass(frozen=True)
class DownloadLimits:
    file_bytes: int = 64 * 2**20
    index_bytes: int = 256 * 2**20
    unpacked_bytes: int = 100 * 2**20  # as in helm
    unpacked_files: int = 20_000
    repository_bytes: int = 2 * 2**30
    seconds: float = 300  # for one download, with its retries
    silence_seconds: float = 20
    pauses: tuple[float, ...] = (0.3, 1.2)  # before each retry
    fresh_seconds: float = 600  # for whatever is not pinned
