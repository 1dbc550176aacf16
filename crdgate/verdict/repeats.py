"""One line may feed many overlays. Its finding is shown once, with where it applies."""

import dataclasses
from collections.abc import Hashable, Iterable
from operator import attrgetter

from crdgate.findings import Finding, Occurrence

_WHERE_IT_APPLIES = ("target", "entry", "namespace", "name", "schema")
_the_rest = attrgetter(*(each.name for each in dataclasses.fields(Finding) if each.name not in _WHERE_IT_APPLIES))


def merge_repeats(findings: Iterable[Finding]) -> list[Finding]:
    groups: dict[Hashable, list[Finding]] = {}
    for finding in sorted(set(findings), key=Finding.sort_key):
        # Objects that stand in a file as they are can share a line, and are still different objects.
        identity = None if finding.entry else (finding.namespace, finding.name)
        groups.setdefault((_the_rest(finding), identity), []).append(finding)
    return [_merged(group) for group in groups.values()]


def _merged(group: list[Finding]) -> Finding:
    if len(group) == 1:
        return group[0]
    places = (Occurrence(target=f.target, entry=f.entry, namespace=f.namespace, name=f.name) for f in group)
    return dataclasses.replace(group[0], applies_to=tuple(dict.fromkeys(places)))
