"""Builds the check of a struct from a table of its fields."""

from collections.abc import Callable, Hashable, Mapping

from crdgate.admission.builtin.rules.changes import immutable
from crdgate.admission.builtin.rules.field import Field
from crdgate.core.syntax.names import NameRule

Check = Callable[[Field], None]


def struct(required: str = "", *whole: Check, **fields: Check) -> Check:
    """`required` lists fields that may not be empty, `whole` checks the struct, and `fields` those that are given."""
    needed = required.split()

    def check(at: Field) -> None:
        value = at.value or {}
        for name in needed:
            if not value.get(name):
                at[name].require()
        for name, item in value.items():
            if name in fields and (item or (item is not None and name not in needed)):
                fields[name](at[name])
        for rule in whole:
            rule(at)

    return check


def each(check: Check, most: int | None = None) -> Check:
    def check_items(items: Field) -> None:
        if most is not None and len(items) > most:
            items.refuse(f"may have at most {most} items, not {len(items)}", "Remove some.")
        for item in items:
            check(item)

    return check_items


def since(minor: int, check: Check) -> Check:
    """For a rule that came with that release, or a field that earlier ones drop because its feature gate is off."""
    return lambda at: check(at) if at.since(minor) else None


def choice(words: str) -> Check:
    return lambda at: at.one_of(words, required=True)


def choice_if_set(words: str) -> Check:
    return lambda at: at.one_of(words)


def fits(rule: NameRule) -> Check:
    return lambda at: at.fits(rule)


def fits_if_set(rule: NameRule) -> Check:
    return lambda at: at.fits_if_set(rule)


def between(least: int, most: int) -> Check:
    return lambda at: at.between(least, most)


def at_least(least: int) -> Check:
    return lambda at: at.at_least(least)


def always(**fields: Check) -> Check:
    """Checks these fields even if they are left out: Go holds some structs by value."""

    def check(at: Field) -> None:
        for name, rule in fields.items():
            rule(at[name])

    return check


def all_of(*checks: Check) -> Check:
    def check(at: Field) -> None:
        for rule in checks:
            rule(at)

    return check


def kind(check: Check, fixed: str = "") -> Callable[[Field, Field], None]:
    """A kind's rules. `fixed` lists the dotted paths that an update may not change."""

    def check_object(obj: Field, old: Field) -> None:
        check(obj)
        for path in fixed.split() if old else ():
            new, was = obj, old
            for name in path.split("."):
                new, was = new[name], was[name]
            immutable(new, was)

    return check_object


def at_most(count: int) -> Check:
    def check(at: Field) -> None:
        if len(at) > count:
            unit = "characters" if isinstance(at.value, str) else "items"
            at.refuse(f"may have at most {count} {unit}, not {len(at)}", "Shorten it.")

    return check


def distinct(key: str = "") -> Check:
    """No two items of a list are equal, or have the same `key`."""

    def check(items: Field) -> None:
        seen: set[Hashable] = set()
        for item in items:
            field = item[key] if key else item
            if not field and "" in seen:
                field.refuse("is empty in two items", "Give each item a value of its own.")
            field.unique(seen)
            seen.add(field.value or "")

    return check


def any_of(*names: str) -> Check:
    def check(at: Field) -> None:
        if not any(at[name] for name in names):
            at.refuse(f"needs {' or '.join(names)}", "Add one, and check its indentation.")

    return check


def lone_wildcard(items: Field) -> None:
    if len(items) > 1 and "*" in items.value:
        items.refuse("may hold nothing else beside '*'", "Keep '*' alone, or remove it.")


def union(tag: str, members: Mapping[str, str]) -> Check:
    """The field `tag` chooses which of the `members` is set. A choice that has none maps to ""."""

    def check(at: Field) -> None:
        chosen = at[tag].value
        at[tag].one_of(" ".join(members), required=True)
        if chosen not in members:
            return
        if members[chosen] and not at[members[chosen]].given:
            at[members[chosen]].require(f"Add it, since the {tag} is {chosen}.")
        for other in at.present(*(name for name in members.values() if name != members[chosen])):
            other.forbid(f"when the {tag} is {chosen}")

    return check
