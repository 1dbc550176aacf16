"""Builds the check of a struct from a table of its fields."""

from collections.abc import Callable

from crdgate.admission.builtin.rules.field import Field
from crdgate.core.syntax.names import NameRule

Check = Callable[[Field], None]


def struct(required: str = "", *whole: Check, **fields: Check) -> Check:
    """`required` lists the fields that may not be empty, `whole` checks the struct, and `fields` those that are given."""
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
