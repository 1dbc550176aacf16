"""Repositories that deploy to one cluster share CRDs, and a CRD change in one is replayed over the others."""

from crdgate.members.model import Commit, Member, Members
from crdgate.members.replay import replay_over_members

__all__ = ["Commit", "Member", "Members", "replay_over_members"]
