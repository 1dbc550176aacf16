"""The hosts that repositories live on, one module each behind `Forge`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crdgate.backend.forges.base import Forge
from crdgate.backend.forges.bitbucket import Bitbucket
from crdgate.backend.forges.git import PlainGit
from crdgate.backend.forges.gitea import Gitea
from crdgate.backend.forges.github.forge import GitHub
from crdgate.backend.forges.gitlab import GitLab

if TYPE_CHECKING:
    from crdgate.backend.settings import ForgeSettings


FORGE_TYPES: dict[str, type[Forge]] = {
    "bitbucket": Bitbucket,
    "forgejo": Gitea,
    "git": PlainGit,
    "gitea": Gitea,
    "github": GitHub,
    "gitlab": GitLab,
}


def make_forge(settings: ForgeSettings) -> Forge:
    return FORGE_TYPES[settings.type](settings)
