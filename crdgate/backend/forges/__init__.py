"""The hosts that repositories live on, one module each behind `Forge`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crdgate.backend.forges.base import Forge, ForgeError, Remote, State, Status
from crdgate.backend.forges.events import BadDelivery, Deletion, Delivery, Event, PullRequest, Push
from crdgate.backend.forges.git import PlainGit
from crdgate.backend.forges.gitea import Gitea

if TYPE_CHECKING:
    from crdgate.backend.settings import ForgeSettings

__all__ = [
    "FORGE_TYPES",
    "BadDelivery",
    "Deletion",
    "Delivery",
    "Event",
    "Forge",
    "ForgeError",
    "PullRequest",
    "Push",
    "Remote",
    "State",
    "Status",
    "make_forge",
]

FORGE_TYPES: dict[str, type[Forge]] = {"gitea": Gitea, "git": PlainGit}


def make_forge(settings: ForgeSettings) -> Forge:
    return FORGE_TYPES[settings.type](settings)
