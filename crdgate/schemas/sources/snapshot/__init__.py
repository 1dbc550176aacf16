"""What a cluster serves and enforces, kept in a file. docs/snapshots.md describes the format."""

from crdgate.schemas.sources.snapshot.model import Snapshot, is_snapshot, read_snapshot

__all__ = ["Snapshot", "is_snapshot", "read_snapshot"]
