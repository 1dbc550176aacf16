"""Infers where a removed field went, from the two schemas alone."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from crdgate.core.findings import FieldPath
from crdgate.schemas.model import RawSchema, Schema
from crdgate.upgrade import places
from crdgate.upgrade.places import Names, fields_in, fits, scope_of, shape_of, shared_parents, type_of

_SIMILAR = 0.8
_RELATED = 0.3
_CLEAR_LEAD = 0.5
_FAR_BEHIND = 1.5
_LARGE_SHAPE = 4
# Many unrelated fields bear these names.
_COMMON_NAMES = frozenset(
    "enabled enable disabled name namespace type kind mode key value port host path url image version size "
    "config spec metadata labels annotations resources selector timeout interval replicas env args".split()
)
_MAX_CANDIDATES = 3


@dataclass(frozen=True, slots=True)
class NewPath:
    to: FieldPath | None = None  # set only when it is safe to rewrite the manifest
    candidates: tuple[FieldPath, ...] = ()  # otherwise where to look, best first


def find_move(path: FieldPath, value: Any, old: Schema, new: Schema) -> NewPath:
    """Where the value at `path`, which the root schema `old` declares and `new` lacks, now belongs."""
    found = scope_of(path, old, new)
    if found is None:
        return NewPath()
    depth, before, after = found
    prefix, names = path[:depth], tuple(map(str, path[depth:]))
    subtree = _subtree(_declared_names(prefix, old), before, after)
    matches = subtree.matches(names)
    if matches and matches[0].certain and fits(value, _at(after, matches[0].place)):
        return NewPath((*prefix, *matches[0].place))
    paths = [match.place for match in matches]
    if not paths and type(value) is dict:
        # A removed parent has no single new path, but its children may have.
        best = (match.place for name in value for match in subtree.matches((*names, name))[:1])
        paths = [
            place
            for place in best
            if place[:-1] == names[:-1]
            or (place[: len(names) - 1] == names[:-1] and place[-1] in value and place[-1] not in _COMMON_NAMES)
        ]
    return NewPath(None, tuple((*prefix, *place) for place in dict.fromkeys(paths))[:_MAX_CANDIDATES])


def _declared_names(path: FieldPath, root: Schema) -> Names:
    """The path without its list indexes and map keys, as a description would write it."""
    names = []
    schema: Schema | None = root
    for step in path:
        assert schema is not None
        if isinstance(step, str) and step in schema.properties.declared:
            names.append(step)
        schema = schema.child(step)
    return tuple(names)


def _at(schema: Schema, names: Names) -> Schema:
    for name in names:
        child = schema.properties[name]
        assert child is not None
        schema = child
    return schema


@dataclass(frozen=True, slots=True)
class _Candidate:
    place: Names
    score: float
    certain: bool


class _Field:
    def __init__(self, names: Names, raw: RawSchema) -> None:
        self.names = names
        self.name = names[-1].lower()
        self.words = places.stems(names[-1])
        self.description = str(raw.get("description") or "")
        self.keywords = places.keywords(self.description, self.name)
        self.type = type_of(raw)
        self.shape = shape_of(raw)


class _Similarity:
    def __init__(self, lost: _Field, place: _Field) -> None:
        shared = shared_parents(lost.names, place.names)
        self.left, self.entered = lost.names[shared:], place.names[shared:]
        self.siblings = len(self.left) == len(self.entered) == 1
        # `tlsConfig` may be `tls` where both are the same structure; two plain values so named may mean anything.
        same_noun = lost.words <= places.stems(" ".join(self.entered)) or bool(lost.shape & place.shape)
        self.sideways = len(self.left) > 1 and len(self.entered) > 1
        self._common = lost.name in _COMMON_NAMES
        self._unrelated = (
            bool(lost.keywords and place.keywords) and places.overlap(lost.keywords, place.keywords) < _RELATED
        )
        self.respelt = same_noun and places.is_respelling(self.left, self.entered)
        self.name = 1.0 if self.respelt or lost.name == place.name else places.overlap(lost.words, place.words)
        self.text = places.overlap(lost.keywords, place.keywords)
        self.shape = places.overlap(lost.shape, place.shape)
        self.same_text = self.text >= _SIMILAR and len(lost.keywords) >= 3
        self.same_shape = self.shape >= _SIMILAR and len(lost.shape) >= 2

    @property
    def is_plausible(self) -> bool:
        if self.respelt:
            return True
        if self.sideways:
            return self.name == 1 and not self._common and not self._unrelated
        if (self.name == 1 and not (self._common and self._unrelated)) or self.same_text or self.same_shape:
            return True
        return self.name >= _RELATED and (self.siblings or self.text >= _RELATED)

    @property
    def score(self) -> float:
        distance = len(self.left) + len(self.entered)
        return 2 * self.name + 2.5 * self.respelt + 2 * self.text + self.shape - 0.1 * distance


class _Subtree:
    """The fields of one list item, map value or top-level field, before and after the upgrade."""

    def __init__(self, prefix: Names, old: Schema, new: Schema) -> None:
        self._prefix = prefix
        self._old = {names: _Field(names, raw) for names, raw in fields_in(old.raw)}
        self._new = {names: _Field(names, raw) for names, raw in fields_in(new.raw)}
        self._removed = [field for names, field in self._old.items() if names not in self._new]
        self._predecessors = {
            names: self._resolve(places.predecessors(field.description), names, self._old)
            for names, field in self._new.items()
        }
        self._successors = {
            field.names: self._resolve(places.successors(field.description), field.names, self._new)
            for field in self._removed
        }
        self._ranked: dict[Names, list[_Candidate]] = {}

    def matches(self, names: Names) -> list[_Candidate]:
        """The candidates for a removed field, best first. Only the first can be certain."""
        if names not in self._successors:
            return []
        if names not in self._ranked:
            lost = self._old[names]
            scored = (self._score(lost, place) for place in self._new.values() if self._is_eligible(lost, place))
            found = sorted(filter(None, scored), key=lambda match: (-match.score, len(match.place), match.place))
            self._ranked[names] = [
                _Candidate(match.place, match.score, rank == 0 and match.certain and self._is_clear_winner(lost, found))
                for rank, match in enumerate(found)
                if found[0].score - match.score < _FAR_BEHIND
            ]
        return self._ranked[names]

    def _is_eligible(self, lost: _Field, place: _Field) -> bool:
        if not self._prefix and (lost.names[0] == "status") != (place.names[0] == "status"):
            return False
        if place.names not in self._old or self._is_documented(lost, place):
            return True
        # A field that already existed is suggested, never used for a fix, if the removed one looks like its duplicate.
        is_twin = lost.name not in _COMMON_NAMES and len(lost.shape) >= _LARGE_SHAPE and lost.shape == place.shape
        in_line = shared_parents(lost.names, place.names) == min(len(lost.names), len(place.names)) - 1
        return lost.name == place.name and ((is_twin and in_line) or places.is_deprecated(lost.description))

    def _is_documented(self, lost: _Field, place: _Field) -> bool:
        return place.names in self._successors[lost.names] or lost.names in self._predecessors[place.names]

    def _is_clear_winner(self, lost: _Field, found: list[_Candidate]) -> bool:
        """Whether no other candidate suits the field as well, and no other removed field suits the candidate."""
        best = found[0]
        place = self._new[best.place]
        others = (other for other in self._removed if other is not lost and self._is_eligible(other, place))
        claims = [claim for other in others if (claim := self._score(other, place))]
        if sum(self._is_documented(other, place) for other in self._removed) > 1:
            return False
        return all(best.score - rival.score >= _CLEAR_LEAD for rival in (*found[1:2], *claims))

    def _score(self, lost: _Field, place: _Field) -> _Candidate | None:
        documented = self._is_documented(lost, place)
        same_type = lost.type == place.type
        if not (documented or same_type or lost.name == place.name):
            return None
        similarity = _Similarity(lost, place)
        if not (documented or similarity.is_plausible):
            return None
        if documented:
            certain = len(self._successors[lost.names]) <= 1
        else:
            certain = same_type and place.names not in self._old and self._is_same_field(lost, place, similarity)
        certain = certain and not places.contrast(similarity.left, similarity.entered)
        bonus = 8 if documented else -2 if place.names in self._old else 0
        return _Candidate(place.names, bonus + same_type + similarity.score, certain)

    def _is_same_field(self, lost: _Field, place: _Field, similarity: _Similarity) -> bool:
        left, entered = similarity.left, similarity.entered
        if similarity.respelt:
            return True
        if places.changes_owner(left, entered) or self._is_in_a_copied_type(place):
            return False
        if lost.name != place.name:
            return (
                similarity.same_text and (similarity.name > 0 or similarity.siblings) and self._has_its_own_text(lost)
            )
        if similarity.sideways:
            # Between two branches, shared types make unrelated fields look the same.
            renamed_parent = len(left) == len(entered) == 2 and places.stems(left[0]) & places.stems(entered[0])
            return bool(renamed_parent) and similarity.same_text and place.names[:-1] not in self._old
        if similarity.same_text:
            return True
        undescribed = not lost.keywords or not place.keywords
        return lost.name not in _COMMON_NAMES and (similarity.same_shape or undescribed or similarity.text >= _RELATED)

    def _is_in_a_copied_type(self, place: _Field) -> bool:
        """Whether a new parent repeats a structure that lives on elsewhere, and so has the field in its own right."""
        parent = self._new.get(place.names[:-1])
        if parent is None or parent.names in self._old or len(parent.shape) < _LARGE_SHAPE:
            return False
        twins = (field for names, field in self._old.items() if names in self._new and field.name == parent.name)
        return any(places.overlap(twin.shape, parent.shape) >= _SIMILAR for twin in twins)

    def _has_its_own_text(self, lost: _Field) -> bool:
        """A description that came with the field's type, or that others share, does not identify the field."""
        if places.describes_a_type(lost.description, lost.names[-1]):
            return False
        others = (field for field in self._old.values() if field.name != lost.name)
        return all(places.overlap(field.keywords, lost.keywords) < _SIMILAR for field in others)

    def _resolve(self, mentions: list[Names], beside: Names, fields: dict[Names, _Field]) -> set[Names]:
        """The fields that a description means: for each mention, those nearest to the described one."""
        meant: set[Names] = set()
        for mention in mentions:
            named = [names for names in fields if names != beside and self._ends_with(names, mention)]
            nearness = {names: (shared_parents(names, beside), -len(names)) for names in named}
            nearest = max(nearness.values(), default=None)
            meant.update(names for names in named if nearness[names] == nearest)
        return meant

    def _ends_with(self, names: Names, mention: Names) -> bool:
        return tuple(name.lower() for name in (*self._prefix, *names)[-len(mention) :]) == mention


_subtree = lru_cache(maxsize=128)(_Subtree)
