"""The `clusters` setting: which repositories share a cluster. The checking process loads it, so it has no SQL."""

from dataclasses import dataclass

from crdgate.backend.forges.base import GitRemote
from crdgate.backend.forges.events import is_repository
from crdgate.backend.settings import Settings
from crdgate.engine.scenario import ClusterBinding

CRDS, OBJECTS = "crds", "objects"  # what a run may read from another member


@dataclass(frozen=True)
class ListedMember:
    """One item of a cluster's `members`."""

    forge: str
    repository: str
    target: str

    @property
    def key(self) -> str:
        return key_of(self.forge, self.repository)


@dataclass(frozen=True)
class OtherMember:
    """Another member, as the service knew it when a run started. Without commits, it has not been checked yet."""

    key: str
    name: str  # as findings show it: with its forge, if that is another
    remote: GitRemote
    bindings: tuple[ClusterBinding, ...]
    ref: str | None = None
    tip: str | None = None
    deployed: str | None = None


@dataclass(frozen=True)
class Membership:
    bindings: tuple[ClusterBinding, ...] = ()
    others: tuple[OtherMember, ...] = ()


def key_of(forge: str, repository: str) -> str:
    return f"{forge}:{repository.lower()}"


def key_of_member(name: str, forge: str) -> str:
    """The key of a member, from its name in a run on `forge`."""
    other, _, repository = name.rpartition(":")
    return key_of(other or forge, repository)


def read_member(text: str, settings: Settings) -> ListedMember:
    """Parses `[FORGE:]REPOSITORY[#TARGET]`. Raises ValueError with the reason."""
    place, mark, target = text.partition("#")
    forge, colon, repository = place.rpartition(":")
    if not is_repository(repository) or (mark and not target) or (colon and not forge):
        raise ValueError("is not of the form [FORGE:]REPOSITORY[#TARGET]")
    if forge and forge not in settings.forges:
        raise ValueError(f"names the forge {forge}, which is not among `forges`")
    forges = [name for name, host in settings.forges.items() if forge in ("", name) and host.lists(repository)]
    if not forges:
        raise ValueError(f"is not among the `repositories` of {f'the forge {forge}' if forge else 'any forge'}")
    if len(forges) > 1:
        raise ValueError(f"may be on several forges; write {' or '.join(f'{name}:{text}' for name in forges)}")
    return ListedMember(forges[0], repository, target.rstrip("/"))


def find_fault(settings: Settings) -> tuple[tuple[str, ...], str] | None:
    """The path of the first invalid setting under `clusters`, and what is wrong with it."""
    claimed: dict[str, str] = {}
    for name, cluster in settings.clusters.items():
        if not cluster.members:
            return ("clusters", name, "members"), "is required"
        for text in cluster.members:
            try:
                read_member(text, settings)
            except ValueError as error:
                return ("clusters", name, "members"), f"has {text}, which {error}"
        for destination in cluster.destinations:
            if (first := claimed.setdefault(destination.rstrip("/"), name)) != name:
                return ("clusters", name, "destinations"), f"has {destination}, which the cluster {first} has too"
    return None


def listed(settings: Settings) -> dict[str, list[ListedMember]]:
    return {name: [read_member(text, settings) for text in spec.members] for name, spec in settings.clusters.items()}


def bindings_of(key: str, members: dict[str, list[ListedMember]], settings: Settings) -> tuple[ClusterBinding, ...]:
    targets = {name: {member.target for member in found if member.key == key} for name, found in members.items()}
    places = {
        name: {destination.rstrip("/") for destination in found.destinations}
        for name, found in settings.clusters.items()
    }
    return tuple(
        ClusterBinding(
            name,
            frozenset(own - {""}),
            "" in own,
            frozenset(places[name]),
            frozenset().union(*({other, *targets[other], *places[other]} for other in members if other != name)),
        )
        for name, own in targets.items()
        if own
    )
