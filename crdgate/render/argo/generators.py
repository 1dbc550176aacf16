"""Expands an ApplicationSet's generators into the parameters of each Application."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

from crdgate.core.fields import merged
from crdgate.core.selectors import selects, why_invalid
from crdgate.render.argo.clusters import Clusters
from crdgate.render.argo.fields import Fields
from crdgate.render.argo.git_generator import GitGenerator, mappings, read_yaml
from crdgate.render.argo.templates import (
    Parameters,
    Refused,
    Templates,
    Unfilled,
    flattened,
    has_unknown,
    known_part,
    printed,
)
from crdgate.render.model import Context, ObjectIndex, Rendered

MAX_APPLICATIONS = 2000
_KINDS = (
    *("list", "clusters", "git", "matrix", "merge"),
    *("clusterDecisionResource", "plugin", "pullRequest", "scmProvider"),
)
_MAX_NESTING = 2
_ROWS_PER_RUN = 200  # of a matrix: enough to need few runs of helm, and few enough to stop soon after the limit
_TOO_MANY = Parameters(gap=f"a generator gives more than {MAX_APPLICATIONS:,} Applications")


class Generators:
    def __init__(
        self, templates: Templates, namespace: str | None, context: Context, lookup: ObjectIndex, report: Rendered
    ) -> None:
        self._templates, self._go = templates, templates.go
        self._namespace, self._context, self._lookup = namespace, context, lookup
        self._git = GitGenerator(context, lookup, templates.go, report)

    def expand(self, generator: Fields) -> Iterator[tuple[Fields, list[Parameters]]]:
        """The options and the parameters of each kind of generator that an entry of `generators` names."""
        for kind in _kinds(generator) or ["unknown"]:
            options = generator.child(kind)
            yield options, _selected(generator, self._expand([(options, None)])[0])

    def _expand(self, variants: Sequence[tuple[Fields, str | None]]) -> list[list[Parameters]]:
        """`variants` are the options of one generator as each row of a matrix fills them in, with that row's gap."""
        found = [_limited(self._parameters(options)) for options, _ in variants]
        pairs = [
            (options, replace(row, gap=gap or row.gap))
            for (options, gap), rows in zip(variants, found, strict=True)
            for row in rows
        ]
        values = self._templates.fill(
            [Unfilled(options.labels("values"), parameters, (*options.path, "values")) for options, parameters in pairs]
        )
        filled = (self._with_values(parameters, own) for (_, parameters), own in zip(pairs, values, strict=True))
        found = [list(islice(filled, len(rows))) for rows in found]
        return [
            [_flat_list(rows)] if options.flag("flatList") else rows
            for (options, _), rows in zip(variants, found, strict=True)
        ]

    def _parameters(self, options: Fields) -> Iterable[Parameters]:
        match options.path[-1]:
            case "list":
                return self._list(options)
            case "clusters":
                return self._clusters.parameters(_selector(options), self._go)
            case "git":
                return self._git.parameters(options)
            case "matrix":
                return self._matrix(options)
            case "merge":
                return self._merge(options)
        return [Parameters(gap=f"its {options.path[-1]} generator cannot be expanded from the repository")]

    @cached_property
    def _clusters(self) -> Clusters:
        return Clusters.find(self._namespace, self._context, self._lookup)

    def _with_values(self, parameters: Parameters, values: dict[str, Any]) -> Parameters:
        if not values:
            return parameters
        added = {"values": known_part(values)}
        return replace(parameters, values=parameters.values | (added if self._go else dict(flattened(added))))

    def _list(self, options: Fields) -> Iterator[Parameters]:
        for element in options.children("elements"):
            yield Parameters(element.value if self._go else dict(_texts(element)))
        try:
            data = options.text("elementsYaml").encode(errors="replace")
            yield from map(Parameters, mappings(read_yaml(data, self._context.reader.limits)))
        except ValueError as error:
            raise Refused((*options.path, "elementsYaml"), f"elementsYaml cannot be read: {error}") from None

    def _matrix(self, options: Fields) -> Iterator[Parameters]:
        if len(options.children("generators")) != 2:
            raise Refused((*options.path, "generators"), "a matrix takes exactly two generators")
        first, second = options.children("generators")
        rows = self._nested(first)
        for start in range(0, len(rows), _ROWS_PER_RUN):
            some = rows[start : start + _ROWS_PER_RUN]
            variants = self._filled_in(_only_options(second), some)
            keys = [(repr(variant.value), row.gap) for variant, row in zip(variants, some, strict=True)]
            distinct = {
                key: (variant, key[1])
                for key, variant in zip(keys, variants, strict=True)
                if not has_unknown(variant.value)
            }
            expanded = dict(zip(distinct, self._expand(list(distinct.values())), strict=True))
            for row, key in zip(some, keys, strict=True):
                for other in _selected(second, expanded.get(key, [Parameters(gap=row.gap)])):
                    yield Parameters(self._combined(row.values, other.values, second), row.gap or other.gap)

    def _filled_in(self, options: Fields, rows: list[Parameters]) -> list[Fields]:
        """The second generator of a matrix, for each row of the first. Its `values` may name parameters of its own."""
        values = options.labels("values")
        rest = {key: item for key, item in options.value.items() if key not in ("template", "values")}
        wanted = []
        for row in rows:
            needs_own = {key for key, text in values.items() if self._go and self._templates.needs_others(text, row)}
            early = {key: text for key, text in values.items() if key not in needs_own}
            wanted.append(Unfilled(rest | {"values": early}, row, options.path))
        return [
            replace(options, value=value | {"values": values | known_part(value["values"])})
            for value in self._templates.fill(wanted)
        ]

    def _combined(self, first: dict[str, Any], second: dict[str, Any], generator: Fields) -> dict[str, Any]:
        if self._go:
            return dict(merged(second, first))
        for key in sorted(first.keys() & second.keys()):
            if printed(first[key]) != printed(second[key]):
                cause = f"the two generators of a matrix give different values for {key}"
                raise Refused(generator.path, cause, "Rename one of them, or give a git generator a pathParamPrefix.")
        return {key: printed(value) for key, value in (first | second).items()}

    def _merge(self, options: Fields) -> Iterator[Parameters]:
        generators, keys = options.children("generators"), options.texts("mergeKeys")
        if len(generators) < 2 or not keys:
            raise Refused(options.path, "a merge takes two or more generators, and at least one key in mergeKeys")
        base, *overrides = (_by_merge_key(generator, self._nested(generator), keys) for generator in generators)
        # A row whose key is unknown may override any other.
        gap = next((row.gap for rows in overrides for key, row in rows.items() if type(key) is int), None)
        for key, row in base.items():
            for other in (rows[key] for rows in overrides if type(key) is str and key in rows):
                values = merged(row.values, other.values) if self._go else row.values | other.values
                row = Parameters(values, row.gap or other.gap)
            yield replace(row, gap=row.gap or gap)

    def _nested(self, generator: Fields) -> list[Parameters]:
        return _selected(generator, self._expand([(_only_options(generator), None)])[0])


def _kinds(generator: Fields) -> list[str]:
    return [kind for kind in _KINDS if generator.value.get(kind) is not None]


def _only_options(generator: Fields) -> Fields:
    kinds = _kinds(generator)
    if len(kinds) != 1:
        raise Refused(generator.path, "each entry of a matrix or a merge takes exactly one generator")
    if kinds[0] in ("matrix", "merge") and generator.path.count("generators") > _MAX_NESTING:
        raise Refused(generator.path, "a matrix or a merge may be nested only once")
    return generator.child(kinds[0])


def _limited(rows: Iterable[Parameters]) -> list[Parameters]:
    found = list(islice(rows, MAX_APPLICATIONS + 1))
    return [*found[:-1], _TOO_MANY] if len(found) > MAX_APPLICATIONS else found


def _selector(holder: Fields) -> dict[str, Any]:
    selector = holder.child("selector")
    if cause := why_invalid(selector.value):
        raise Refused(selector.path, cause)
    return selector.value


def _selected(generator: Fields, rows: list[Parameters]) -> list[Parameters]:
    selector = _selector(generator)
    return [row for row in rows if not selector or selects(selector, dict(flattened(row.values)), bool(row.gap))]


def _flat_list(rows: list[Parameters]) -> Parameters:
    gap = next((row.gap for row in rows if row.gap), None)
    return Parameters(gap=gap) if gap else Parameters({"clusters": [row.values for row in rows]})


def _texts(element: Fields) -> Iterator[tuple[str, str]]:
    for key, value in element.value.items():
        is_values = key == "values" and type(value) is dict
        for path, item in [((key, name), item) for name, item in value.items()] if is_values else [((key,), value)]:
            if type(item) is not str or path == ("values",):
                wanted = "a mapping" if path == ("values",) else "text"
                cause = f"without goTemplate, {'.'.join(path)} in a list's element must be {wanted}"
                raise Refused((*element.path, *path), cause, "Quote the value, or set `goTemplate: true`.")
            yield ".".join(path), item


def _by_merge_key(generator: Fields, rows: list[Parameters], keys: list[str]) -> dict[str | int, Parameters]:
    """A row whose key is unknown goes by its number."""
    found: dict[str | int, Parameters] = {}
    for number, row in enumerate(rows):
        key = json.dumps({name: row.values.get(name) for name in keys}, sort_keys=True)
        if key in found and not row.gap:
            advice = "The mergeKeys must tell them apart. With goTemplate, a key cannot name a nested parameter."
            raise Refused(generator.path, f"a generator of a merge gives {key} twice", advice)
        found[number if row.gap and not row.values.keys() >= set(keys) else key] = row
    return found
