"""What an AppProject allows its Applications. Where Argo CD knows more than the repository says, it is allowed."""

from __future__ import annotations

from typing import Any

from crdgate.core.fields import dig, items, mapping, text
from crdgate.render.follow import LOCAL_CLUSTER, LOCAL_SERVER
from crdgate.render.globs import matches
from crdgate.source.objects import Manifest


def allows_source(project: Manifest, url: str) -> bool:
    allowed = False
    for pattern in map(str, items(project.value, "spec", "sourceRepos")):
        glob = _normalized(pattern.removeprefix("!"))
        fits = pattern == "*" or matches(glob, _normalized(url), across_folders="**" in glob)
        if fits and pattern.startswith("!"):
            return False
        allowed |= fits or pattern.startswith("!")
    return allowed


def allows_destination(project: Manifest, application: Manifest, namespace: str) -> bool:
    destination = mapping(application.value, "spec", "destination")
    name, server = text(destination, "name"), text(destination, "server").rstrip("/")
    server = server or (LOCAL_SERVER if name == LOCAL_CLUSTER else "")
    allowed = False
    for rule in items(project.value, "spec", "destinations"):
        names, servers, namespaces = (text(rule, key) for key in ("name", "server", "namespace"))
        # Argo CD looks up the name of a server, and the server of a name.
        has_name = _fits(names, name) if name else bool(names)
        has_server = _fits(servers, server) if server else bool(servers)
        has_namespace = _fits(namespaces, namespace)
        if (has_name or has_server) and has_namespace:
            allowed = True
        elif (
            (names.startswith("!") and not has_name)
            or (servers.startswith("!") and not has_server and has_namespace)
            or (namespaces.startswith("!") and not has_namespace and has_server and (server or servers == "*"))
        ):
            return False
    return allowed


def allows_kind(project: Manifest, manifest: Manifest, is_namespaced: bool) -> bool:
    scope = "namespace" if is_namespaced else "cluster"
    allowed, denied = (dig(project.value, "spec", f"{scope}Resource{name}") for name in ("Whitelist", "Blacklist"))

    def lists(entries: Any) -> bool:
        return any(
            _fits_glob(text(entry, "kind"), manifest.kind)
            and _fits_glob(text(entry, "group"), manifest.group)
            and (is_namespaced or _fits_glob(text(entry, "name") or "*", manifest.name or ""))
            for entry in items(entries)
        )

    return ((is_namespaced and allowed is None) or lists(allowed)) and not lists(denied)


def _fits(pattern: str, value: str) -> bool:
    return _fits_glob(pattern.removeprefix("!"), value) != pattern.startswith("!")


def _fits_glob(pattern: str, value: str) -> bool:
    return matches(pattern, value, across_folders=True)


def _normalized(url: str) -> str:
    """As Argo CD compares URLs: `git@host:team/fleet.git` is `git@host/team/fleet`."""
    url = url.strip().lower()
    if "@" in url.partition(":")[0].partition("/")[0]:
        url = url.replace(":", "/", 1)
    return url.removesuffix(".git").removeprefix("ssh://")
