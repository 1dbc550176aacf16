"""CRDs from the releases of known operators."""

from __future__ import annotations

import re
from concurrent.futures import ThreadPoolExecutor

from crdgate.core.errors import NotFetched, NotFound, Unavailable
from crdgate.render.model import Context
from crdgate.schemas.catalog import Definition, GroupKind, is_crd
from crdgate.schemas.sources.kinds import ApiKind
from crdgate.schemas.sources.named import downloaded
from crdgate.schemas.sources.operators import Operator, operator_of, release_order
from crdgate.schemas.sources.versions import version_in_use
from crdgate.source.objects import Manifest

_AT_ONCE = 8

Versions = dict[GroupKind, set[str]]


def released_definitions(wanted: set[ApiKind], manifests: list[Manifest], context: Context) -> list[Definition]:
    """What cannot be downloaded is left out."""
    by_operator: dict[Operator, Versions] = {}
    for group, version, kind in sorted(wanted):
        if operator := operator_of(group, kind):
            by_operator.setdefault(operator, {}).setdefault((group, kind), set()).add(version)
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        found = pool.map(lambda each: _from_release(each, by_operator[each], manifests, context), by_operator)
        return [definition for definitions in found for definition in definitions]


def _from_release(
    operator: Operator, wanted: Versions, manifests: list[Manifest], context: Context
) -> list[Definition]:
    found: dict[GroupKind, Definition] = {}
    in_use = version_in_use(operator, manifests)
    try:
        version = in_use or _newest(operator, context)
        if version is None or not operator.covers(version):
            return []
        label = f"{operator.name} {operator.ref(version)}" + ("" if in_use else " (newest release)")
        for url in dict.fromkeys(url for kind in wanted for url in operator.urls(version, *kind)):
            for crd in _crds_at(url, context):
                definition = Definition(crd, label, exact=in_use is not None)
                kind = definition.group, definition.kind
                # The newest release may have dropped the API version in use. A catalog may still have it.
                if kind in wanted and definition.crd and (in_use or wanted[kind] & set(definition.crd.served)):
                    found.setdefault(kind, definition)
    except (NotFetched, Unavailable):
        pass
    return list(found.values())


def _crds_at(url: str, context: Context) -> list[Manifest]:
    try:
        data = context.downloads.file(url, None, named=False)
    except NotFound:
        return []
    manifests, _, _ = context.reader.read_all([downloaded(url, data)])
    return [each for each in manifests if is_crd(each)]


def _newest(operator: Operator, context: Context) -> str | None:
    """By git's tags, which unlike a forge's API need no token and have no hourly limit."""
    release = re.compile(re.escape(operator.ref("")) + r"([0-9]{1,9}\.[0-9]{1,9}\.[0-9]{1,9})")
    matches = map(release.fullmatch, context.downloads.git_tags(operator.git_url))
    return max((match[1] for match in matches if match), key=release_order, default=None)
