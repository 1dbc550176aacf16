"""Judges one Argo CD Application at the revisions being synced, against what it last deployed."""
