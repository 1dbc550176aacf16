"""Objects, sets and map lists in a rule. The server compares them partly by their JSON, so each keeps its own."""

from collections.abc import Iterator, Mapping
from typing import Any

from crdgate.admission.ratchet import same_json
from crdgate.cel.errors import CelError, CelPanic
from crdgate.cel.values import CustomList, CustomMap, Duration, Timestamp, Unreadable, equal


class Object(CustomMap):
    """An object that differs from its JSON. No rule can read a null or undeclared field, but it counts in `==`."""

    __slots__ = ("json", "names")
    json: dict[str, Any]
    names: dict[str, str]  # what a rule calls each declared field, at least those in `json`

    def __iter__(self) -> Iterator[str]:
        return (self.names[name] for name in self.json if self.shows(name))

    def __len__(self) -> int:
        return len(self.json)

    def shows(self, name: str) -> bool:
        return name in self.names and self.json.get(name) is not None

    def equals(self, other: Mapping[Any, Any]) -> bool:
        theirs = _json_of(other)
        for name, value in self.json.items():
            if name not in self.names:
                if type(other) is Untyped:
                    raise CelError("no such overload: an optional oldSelf cannot be compared with undeclared fields")
                if name in theirs and not same_json(value, theirs[name]):
                    return False
            elif value is None:
                if _shows(other, name):
                    return False
            elif not _shows(other, name) or not equal(_field(self, name), _field(other, name)):
                return False
        return True


class Untyped(CustomMap):
    """An object that the server reads without its schema."""

    __slots__ = ()

    def equals(self, other: Mapping[Any, Any]) -> bool:
        return all(_shows(other, name) and equal(value, _field(other, name)) for name, value in self.items())


def untyped(value: Any) -> Any:
    if type(value) is dict:
        return Untyped({name: untyped(item) for name, item in value.items()})
    return [untyped(item) for item in value] if type(value) is list else value


def _json_of(value: Any) -> Any:
    return value.json if type(value) is Object else value


def _shows(container: Mapping[Any, Any], name: str) -> bool:
    return container.shows(name) if type(container) is Object else name in container


def _field(container: Mapping[Any, Any], name: str) -> Any:
    return container[container.names[name] if type(container) is Object else name]


def _hashed(value: Any) -> Any:
    """A value as the key of a Go map."""
    if isinstance(value, dict | list | bytes):
        raise CelPanic("the server cannot compare or join sets of objects, lists or bytes: hash of unhashable type")
    return object() if type(value) is Unreadable else (type(value), value)


class SetList(CustomList):
    """The server looks the right side's typed items up in the left side's JSON, so 1.0 does not find `1`."""

    __slots__ = ("json",)
    json: list[Any]

    @staticmethod
    def _sought(item: Any) -> Any:
        return object() if item is None else _hashed(item)  # nor is CEL's null that of JSON

    def equals(self, other: list[Any]) -> bool:
        mine = set(map(_hashed, self.json))
        return all(self._sought(item) in mine for item in other)

    def concatenate(self, other: list[Any]) -> list[Any]:
        merged, seen = SetList(self), set(map(_hashed, self.json))
        merged.json = list(self.json)
        for item in other:
            if (key := self._sought(item)) not in seen:
                seen.add(key)
                merged.json.append(item)
                is_read_twice = type(item) in (Duration, Timestamp)
                merged.append(Unreadable("invalid data, expected a string") if is_read_twice else item)
        return merged


class MapList(CustomList):
    """Items pair by their keys: order does not count in `==`, and `+` merges."""

    __slots__ = ("names",)
    names: list[str]

    def _key(self, item: Any) -> Any:
        if not isinstance(item, dict):
            return object()
        return tuple(_hashed(_json_of(item).get(name)) for name in self.names)

    def equals(self, other: list[Any]) -> bool:
        mine = {self._key(item): item for item in self}
        return all((key := self._key(item)) in mine and equal(mine[key], item) for item in other)

    def concatenate(self, other: list[Any]) -> list[Any]:
        merged = MapList(self)
        merged.names = self.names
        places = {self._key(item): place for place, item in enumerate(self)}
        for item in other:
            if (key := self._key(item)) in places:
                merged[places[key]] = item
            else:
                merged.append(item)
        return merged
