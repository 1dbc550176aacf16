"""What a download gives, and its bounds."""

from dataclasses import dataclass
from typing import NamedTuple

from crdgate.source.trees import Tree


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
