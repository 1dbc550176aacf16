"""Weighs each place of the new schema as the home of a field that the old one had."""

from __future__ import annotations

from dataclasses import dataclass
from os.path import commonprefix

from crdgate.schemas.model import RawSchema, Schema
from crdgate.upgrade.moves import prose
from crdgate.upgrade.moves.places import Names, places_in, shape_of, type_of

_ALIKE = 0.8
_RELATED = 0.3
_CLEAR_LEAD = 0.5
# Many unrelated fields bear these names.
_COMMON_NAMES = frozenset(
    "enabled enable disabled name namespace type kind mode key value port host path url image version size "
    "config spec metadata labels annotations resources selector timeout interval replicas env args".split()
)


@dataclass(frozen=True, slots=True)
class Match:
    place: Names
    weight: float
    convincing: bool


class _Field:
    def __init__(self, names: Names, raw: RawSchema) -> None:
        self.names = names
        self.name = names[-1].lower()
        self.words = prose.stems(names[-1])
        self.description = str(raw.get("description") or "")
        self.gist = prose.gist(self.description, self.name)
        self.type = type_of(raw)
        self.shape = shape_of(raw)


class Scope:
    """One list item, map value or top-level field, before and after the upgrade."""

    def __init__(self, prefix: Names, old: Schema, new: Schema) -> None:
        self._prefix = prefix
        self._old = {names: _Field(names, raw) for names, raw in places_in(old.raw)}
        self._new = {names: _Field(names, raw) for names, raw in places_in(new.raw)}
        self._removed = [field for names, field in self._old.items() if names not in self._new]
        self._predecessors = {
            names: self._resolve(prose.predecessors(field.description), names, self._old)
            for names, field in self._new.items()
        }
        self._successors = {
            field.names: self._resolve(prose.successors(field.description), field.names, self._new)
            for field in self._removed
        }
        self._ranked: dict[Names, list[Match]] = {}

    def matches(self, names: Names) -> list[Match]:
        """Best first. Only the first can be convincing."""
        if names not in self._successors:
            return []
        if names not in self._ranked:
            lost = self._old[names]
            weighed = (self._weigh(lost, place) for place in self._new.values() if self._is_open(lost, place))
            found = sorted(filter(None, weighed), key=lambda match: (-match.weight, len(match.place), match.place))
            self._ranked[names] = [
                Match(match.place, match.weight, rank == 0 and match.convincing and self._is_unrivalled(lost, found))
                for rank, match in enumerate(found)
            ]
        return self._ranked[names]

    def _is_open(self, lost: _Field, place: _Field) -> bool:
        if not self._prefix and (lost.names[0] == "status") != (place.names[0] == "status"):
            return False
        if place.names not in self._old or self._is_told(lost, place):
            return True
        return lost.name == place.name and prose.is_retired(lost.description)

    def _is_told(self, lost: _Field, place: _Field) -> bool:
        return place.names in self._successors[lost.names] or lost.names in self._predecessors[place.names]

    def _is_unrivalled(self, lost: _Field, found: list[Match]) -> bool:
        """No other place suits the field as well, and no other lost field suits the place as well."""
        best = found[0]
        place = self._new[best.place]
        others = (other for other in self._removed if other is not lost and self._is_open(other, place))
        claims = [claim for other in others if (claim := self._weigh(other, place))]
        if sum(self._is_told(other, place) for other in self._removed) > 1:
            return False
        return all(best.weight - rival.weight >= _CLEAR_LEAD for rival in (*found[1:2], *claims))

    def _weigh(self, lost: _Field, place: _Field) -> Match | None:
        shared = len(commonprefix([lost.names[:-1], place.names[:-1]]))
        left, entered = lost.names[shared:], place.names[shared:]
        told = self._is_told(lost, place)
        same_name = lost.name == place.name
        respelt = prose.stems(" ".join(left)) == prose.stems(" ".join(entered))
        same_type = lost.type == place.type
        name = 1.0 if same_name or respelt else prose.overlap(lost.words, place.words)
        text = prose.overlap(lost.gist, place.gist)
        shape = prose.overlap(lost.shape, place.shape)
        same_text = text >= _ALIKE and len(lost.gist) >= 3
        same_shape = shape >= _ALIKE and len(lost.shape) >= 2
        siblings = len(left) == len(entered) == 1

        hinted = same_text or same_shape or (name >= _RELATED and (siblings or text >= _RELATED))
        if not (told or name == 1 or (same_type and hinted)):
            return None

        if told:
            convincing = len(self._successors[lost.names]) <= 1
        elif place.names in self._old or not same_type:
            convincing = False
        elif respelt:
            convincing = True
        elif len(left) > 1 and len(entered) > 1:
            # Between two branches, shared types make unrelated fields look the same.
            convincing = same_name and same_text and place.names[:-1] not in self._old
        elif same_name:
            undescribed = not lost.gist or not place.gist
            distinctive = lost.name not in _COMMON_NAMES
            convincing = same_text or (distinctive and (same_shape or undescribed or text >= _RELATED))
        else:
            convincing = same_text and (name > 0 or siblings)
        convincing = convincing and not prose.contrast(left, entered)
        weight = 6 * told + 2 * name + respelt + 2 * text + shape + same_type - 0.1 * (len(left) + len(entered))
        return Match(place.names, weight, convincing)

    def _resolve(self, mentions: list[Names], beside: Names, fields: dict[Names, _Field]) -> set[Names]:
        """The fields that a description means: for each mention, those nearest to the described one."""
        meant: set[Names] = set()
        for mention in mentions:
            named = [names for names in fields if names != beside and self._ends_with(names, mention)]
            nearness = {names: (len(commonprefix([names[:-1], beside[:-1]])), -len(names)) for names in named}
            nearest = max(nearness.values(), default=None)
            meant.update(names for names in named if nearness[names] == nearest)
        return meant

    def _ends_with(self, names: Names, mention: Names) -> bool:
        return tuple(name.lower() for name in (*self._prefix, *names)[-len(mention) :]) == mention
