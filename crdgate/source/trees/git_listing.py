"""The paths of a commit: listed in full, or worked out from a commit that is known."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from crdgate.core.cache import Memory
from crdgate.core.errors import TreeError, Unreadable
from crdgate.source.trees.base import Entry
from crdgate.source.trees.git_command import Git, TooMuchOutput, decode_path
from crdgate.source.trees.listed import Folders, add_path, remove_path

# A few nested trees that repeat each other can list billions of files.
MAX_LISTING_BYTES = 128 * 2**20
MANY_FILES = 500  # fewer are listed sooner than compared
_MOST_DIFFERENCE_BYTES = 256 * 1024
_KEPT = 4  # a head, its baselines, and one to spare
_BYTES_A_FILE = 160
_SUBMODULE, _NONE = "160000", "000000"
_ENTRIES: dict[str, Entry] = {"120000": "link", _SUBMODULE: "folder"}


@dataclass
class Listing:
    folders: Folders = field(default_factory=lambda: {"": {}})
    blobs: dict[str, tuple[str, int | None, Entry]] = field(default_factory=dict)  # with no size if it is missing
    submodules: set[str] = field(default_factory=set)
    listed_bytes: int = 0
    is_whole: bool = True  # no blob is missing
    is_regular: bool = True  # no path is there twice, which only a forged tree can do

    def add(self, path: str, mode: str, object_id: str, size: int | None) -> None:
        if ".git" in path.lower().split("/"):
            return
        self.is_regular &= add_path(self.folders, path, entry := _ENTRIES.get(mode, "file"))
        if mode == _SUBMODULE:
            self.submodules.add(path)
        else:
            self.blobs[path] = object_id, size, entry
            self.is_whole &= size is not None


def list_commit(git_dir: Path, commit: str, memory: Memory | None) -> Listing:
    """With a memory, `commit` must be an object's id, and no name that can move."""
    if memory is None:
        return _in_full(git_dir, commit)
    known: dict[str, Listing] = dict(memory.get("listings") or {})
    listing = known.pop(commit, None)
    if listing is None and known and len(known[latest := next(reversed(known))].blobs) >= MANY_FILES:
        listing = _by_difference(git_dir, latest, known[latest], commit)
    listing = listing or _in_full(git_dir, commit)
    if listing.is_whole and listing.is_regular:
        known = dict([*known.items(), (commit, listing)][-_KEPT:])
        memory.keep("listings", known, sum(len(each.blobs) * _BYTES_A_FILE for each in known.values()))
    return listing


def _in_full(git_dir: Path, commit: str) -> Listing:
    arguments = ("ls-tree", "-r", "-l", "-z", "--full-tree", "--end-of-options", commit)
    try:
        listed = Git(git_dir).run(*arguments, output_bytes=MAX_LISTING_BYTES)
    except TooMuchOutput:
        raise TreeError(f"commit {commit} holds too many files to list") from None
    except OSError as error:
        message = f"git is needed to read a commit, but cannot be started: {error.strerror}"
        raise TreeError(message, permanent=isinstance(error, FileNotFoundError)) from error
    if listed.code:
        raise Unreadable(f"cannot read commit {commit}: {listed.reason}")
    listing = Listing(listed_bytes=len(listed.output))
    for record in decode_path(listed.output).split("\0")[:-1]:
        details, _, path = record.partition("\t")
        mode, _, object_id, size = details.split()
        if not _can_be_checked_out(path):
            raise TreeError(f"commit {commit} holds a path that git would not check out: {path}")
        listing.add(path, mode, object_id, int(size) if size.isdigit() else None)
    return listing


def _by_difference(git_dir: Path, known: str, before: Listing, commit: str) -> Listing | None:
    """None for anything out of the ordinary, which a full listing then deals with."""
    options = ("-r", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules=none", "--end-of-options")
    try:
        failed, output, _ = Git(git_dir).run("diff-tree", *options, known, commit, output_bytes=_MOST_DIFFERENCE_BYTES)
    except TooMuchOutput:
        return None
    listed_bytes = before.listed_bytes + len(output)
    if failed or listed_bytes > MAX_LISTING_BYTES:
        return None
    fields = decode_path(output).split("\0")[:-1]
    changes = [(path, *details[1:].split()) for details, path in zip(fields[::2], fields[1::2], strict=True)]
    folders = {folder: dict(names) for folder, names in before.folders.items()}
    listing = Listing(folders, dict(before.blobs), set(before.submodules), listed_bytes)
    for path, old_mode, mode, *_ in changes:
        if _SUBMODULE in (old_mode, mode) or not _can_be_checked_out(path):
            return None
        if old_mode != _NONE:
            if path not in listing.blobs:
                return None
            remove_path(folders, path)
            del listing.blobs[path]
    added = [(path, mode, object_id) for path, _, mode, _, object_id, _ in changes if mode != _NONE]
    sizes = _sizes(git_dir, [object_id for _, _, object_id in added])
    for path, mode, object_id in added:
        listing.add(path, mode, object_id, sizes.get(object_id))
    return listing if listing.is_whole and listing.is_regular else None


def _sizes(git_dir: Path, blobs: list[str]) -> dict[str, int]:
    with Git(git_dir).start("cat-file", "--batch-check") as git:
        output, _ = git.communicate("".join(f"{each}\n" for each in blobs).encode())
    answers = (line.split() for line in output.decode().splitlines())
    return {each[0]: int(each[2]) for each in answers if each[1:2] == ["blob"]}


def _can_be_checked_out(path: str) -> bool:
    return {"", ".", ".."}.isdisjoint(path.split("/"))
