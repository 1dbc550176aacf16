"""Questions about the history in a mirror."""

from collections.abc import Collection

from crdgate.backend.mirror import Mirror
from crdgate.errors import MirrorError

NEARBY = 1000
MOST_LATER = 100
USAGE = 129


def last_among(mirror: Mirror, commit: str, candidates: Collection[str]) -> str | None:
    """The newest candidate that is the commit or one of its ancestors."""
    if not candidates:
        return None
    if commit in candidates:
        return commit

    def first(*arguments: str) -> str | None:
        return next((sha for sha in mirror.ask("rev-list", *arguments).text.split() if sha in candidates), None)

    # Only --date-order keeps children before parents whatever the clocks said, but it walks all that is not cut off.
    if near := first(f"--max-count={NEARBY}", commit):
        return first("--date-order", commit, f"^{near}") or near
    return first("--date-order", commit)


def descendants(mirror: Mirror, commit: str, tip: str) -> tuple[str, ...]:
    """The newest commits between the two, oldest first."""
    options = ("--ancestry-path", "--date-order", "--reverse", f"--max-count={MOST_LATER}")
    return tuple(mirror.ask("rev-list", *options, tip, f"^{commit}").text.split())


def merge_base(mirror: Mirror, one: str, other: str) -> str | None:
    return mirror.ask("merge-base", one, other, also=(1,)).text.strip() or None


def merge(mirror: Mirror, destination: str, head: str) -> str | None:
    """The id of the merged tree, or None on a conflict."""
    merged = mirror.ask("merge-tree", "--write-tree", "--no-messages", destination, head, also=(1, USAGE))
    if merged.code == USAGE:
        raise MirrorError("the worker needs git 2.38 or newer to merge", permanent=True)
    return None if merged.code else merged.text.split()[0]
