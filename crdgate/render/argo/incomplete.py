"""What can be checked of a generated Application when some of its parameters are unknown."""

import posixpath
from collections.abc import Iterator
from typing import Any

from crdgate.core.fields import dig, items, mapping, text
from crdgate.render.argo.application import follow_application
from crdgate.render.argo.templates import Unknown, has_unknown, known_part, normalized
from crdgate.render.model import Context, ObjectIndex, Rendered
from crdgate.source.downloads.access import repository_address
from crdgate.source.objects import Manifest


def follow_known_sources(
    applications: list[tuple[Manifest, bool]], entry: str, context: Context, lookup: ObjectIndex
) -> Iterator[Rendered]:
    """Renders the sources whose place is known. Each Application comes with whether its patch is unknown."""
    seen = set()
    for application, lacks_patch in applications:
        written = _sources(application.value)
        sources = _known_sources(written)
        location = next(filter(None, (text(source, "chart") or text(source, "path") for source in sources)), "")
        name = application.name or normalized(posixpath.basename(location.rstrip("/")))[:53] or "release"
        spec = known_part(mapping(application.value, "spec"))
        spec |= {"sources": sources} if items(application.value, "spec", "sources") else {"source": sources[0]}
        if (key := repr((name, spec))) in seen or not any(sources):
            continue
        seen.add(key)
        known = Manifest(application.value | {"metadata": {"name": name}, "spec": spec}, application.origin)
        for rendered in follow_application(known, context, lookup, f"{entry} ({name})", incomplete=True):
            rendered.partial |= lacks_patch or sources != written
            yield rendered


def possible_paths(application: dict[str, Any], any_path: bool, context: Context) -> list[str]:
    """Patterns for the folders and values files of this repository that its sources may name."""
    patterns = ["*"] if any_path else []
    sources = _sources(application)
    ours = [source for source in sources if _may_be_this_repository(dig(source, "repoURL"), context)]
    references = {f"${_pattern(dig(source, 'ref'))}" for source in ours}
    for source in sources:
        folder = _pattern(dig(source, "path")) if source in ours and not dig(source, "chart") else ""
        patterns += filter(None, [folder])
        for file in map(_pattern, items(source, "helm", "valueFiles")):
            first, _, rest = file.partition("/")
            if first in references:
                patterns.append(rest)
            elif folder and not first.startswith("$"):
                patterns.append(posixpath.join(folder, file))
    return patterns


def _sources(application: dict[str, Any]) -> list[Any]:
    return items(application, "spec", "sources") or [mapping(application, "spec", "source")]


def _known_sources(sources: list[Any]) -> list[dict[str, Any]]:
    """A source whose place is unknown is left empty, and the values files that it holds are left out."""
    known: list[dict[str, Any]] = [
        known_part(source) if type(source) is dict and _has_known_place(source) else {} for source in sources
    ]
    lost = tuple(f"${text(source, 'ref')}/" for source, kept in zip(sources, known, strict=True) if not kept)
    for source in known:
        if files := items(source, "helm", "valueFiles"):
            source["helm"]["valueFiles"] = [file for file in files if not text(file).startswith(lost)]
    return known


def _has_known_place(source: dict[str, Any]) -> bool:
    keys = ("repoURL", "path", "chart", *(["targetRevision"] if source.get("chart") else []))
    return not any(has_unknown(source.get(key)) for key in keys)


def _pattern(value: Any) -> str:
    return value.pattern if isinstance(value, Unknown) else text(value)


def _may_be_this_repository(url: Any, context: Context) -> bool:
    """A fork or a mirror has the same name, and a repository without remotes may be any."""
    hosted = [address for address in map(repository_address, context.remotes) if not address.startswith(("/", "."))]
    names = {posixpath.basename(address).lower() for address in hosted}
    return type(url) is not str or not names or posixpath.basename(repository_address(url)).lower() in names
