"""Finds the config management plugins that a repository defines.

They are read from its files, since the chart that holds one may not be fetched, or be deployed through that plugin.
"""

import re
import threading
from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from crdgate.core.errors import TreeError
from crdgate.core.fields import dig, mapping, text
from crdgate.core.limits import Limits
from crdgate.render.model import Context
from crdgate.source.inputs import Input, Reader
from crdgate.source.manifests import is_manifest_name, parse

_MENTION = re.compile(rb"""onfigManagementPlugin|cmp["']?:""")
_MAX_DEPTH = 3  # of YAML within a text of other YAML


class Plugin(NamedTuple):
    name: str  # as an Application names it: with the version, if it has one
    spec: dict[str, Any]


_found: WeakKeyDictionary[Reader, dict[Input, list[Plugin]]] = WeakKeyDictionary()
_lock = threading.Lock()


def defined_plugins(context: Context) -> list[Plugin]:
    """In the order in which Argo CD tries them."""
    with _lock:
        known = _found.setdefault(context.reader, {})
        if context.repository not in known:
            known[context.repository] = sorted(_in_files(context), key=lambda plugin: f"{plugin.name}.sock")
        return known[context.repository]


def plugins_in(value: Any, limits: Limits, depth: int = 0) -> Iterator[Plugin]:
    """At any depth, which covers an umbrella chart's values, a HelmRelease and a chart's `extraObjects`."""
    if type(value) is str and depth < _MAX_DEPTH:
        yield from _in_text(value.encode(errors="replace"), limits, depth + 1)
    elif type(value) is list:
        for item in value:
            yield from plugins_in(item, limits, depth)
    elif type(value) is dict:
        if value.get("kind") == "ConfigManagementPlugin":
            yield _plugin(text(value, "metadata", "name"), mapping(value, "spec"))
        if dig(value, "cmp", "create") is not False:  # the values of the argo-cd chart
            yield from (_plugin(name, mapping(spec)) for name, spec in mapping(value, "cmp", "plugins").items())
        if listed := text(value, "configManagementPlugins"):  # argocd-cm, before Argo CD 2.8
            lists = (found for found in _documents(listed.encode(errors="replace"), limits) if type(found) is list)
            yield from (Plugin(text(spec, "name"), mapping(spec)) for found in lists for spec in found)
        yield from plugins_in(list(value.values()), limits, depth)


def _plugin(name: str, spec: dict[str, Any]) -> Plugin:
    return Plugin(f"{name}-{spec['version']}" if spec.get("version") else name, spec)


def _in_text(data: bytes, limits: Limits, depth: int = 0) -> list[Plugin]:
    may_define = b"generate" in data and _MENTION.search(data)
    return list(plugins_in(_documents(data, limits), limits, depth)) if may_define else []


def _documents(data: bytes, limits: Limits) -> list[Any]:
    return [document.value for document in parse("plugin.yaml", data, limits).documents]


def _in_files(context: Context) -> Iterator[Plugin]:
    tree, cache, limits = context.repository.tree, context.reader.cache, context.reader.limits
    paths = list(filter(is_manifest_name, tree.walk()))
    ids = dict(zip(paths, tree.content_ids(paths), strict=True))
    known = dict(zip(paths, cache.get_many(zip(repeat("plugins"), ids.values())), strict=True)) if cache else {}
    for path in tree.read_ahead([path for path in paths if known.get(path) is None]):
        try:
            data = tree.read(path, limits.file_bytes)
        except TreeError:
            continue  # whatever uses the file says what is wrong with it
        known[path] = _in_text(data, limits)
        if cache and ids[path]:
            cache.put(("plugins", ids[path]), known[path])
    return (plugin for path in paths for plugin in known.get(path) or ())
