"""What a cluster serves and enforces, kept in a file. docs/snapshots.md describes the format."""
