"""Tells which plugin renders a source, and the kustomize or helm call that it comes to."""

import re

from crdgate.core.fields import dig, items, text
from crdgate.render.argo.plugin_commands import CLUSTER_APIS, Call, read_call, read_find
from crdgate.render.argo.plugin_definitions import Plugin, defined_plugins, plugins_in
from crdgate.render.argo.source import ApplicationSource
from crdgate.render.globs import glob
from crdgate.source.trees import Tree

# For the plugins that the settings name. Their flags are unknown, so nothing fails for want of one.
_CALLS = {
    "kustomize": Call("kustomize", options={"enable_helm": True, "load_restrictions": False}),
    "helm": Call("helm"),
}


def is_discovered(source: ApplicationSource, tree: Tree, folder: str) -> bool:
    """Whether a plugin surely takes a source that names no tool. Argo CD asks them before it looks for a chart."""
    return any(_discovers(plugin, source, tree, folder) for plugin in defined_plugins(source.context))


def plugin_call(source: ApplicationSource, tree: Tree | None, folder: str) -> Call | None:
    """None unless every plugin that may render the source comes to one call. `tree` is None for a packaged chart."""
    name, settings = source.fields.child("plugin").text("name"), source.context.argocd.plugins
    if name in settings:
        return _CALLS[settings[name]]
    plugins = _named(name, source, tree, folder) if name else _unnamed(source, tree, folder)
    calls = [
        _CALLS[settings[plugin.name]] if plugin.name in settings else read_call(plugin.spec, _environment(source))
        for plugin in plugins
    ]
    return calls[0] if calls and all(call == calls[0] for call in calls) else None


def _named(name: str, source: ApplicationSource, tree: Tree | None, folder: str) -> list[Plugin]:
    plugins = [plugin for plugin in defined_plugins(source.context) if plugin.name == name]
    if not plugins:  # a template may write it
        values = [manifest.value for manifest in source.lookup.every("", "ConfigMap")]
        plugins = [plugin for plugin in plugins_in(values, source.context.reader.limits) if plugin.name == name]
    if plugins and all(_has_rule(plugin) and _discovers(plugin, source, tree, folder) is False for plugin in plugins):
        cause = f"the `discover` rule of the plugin {name} matches nothing in {folder or 'the repository'}"
        raise source.failed(cause, source.fields.at("plugin", "name"))
    return plugins


def _unnamed(source: ApplicationSource, tree: Tree | None, folder: str) -> list[Plugin]:
    possible = []
    for plugin in defined_plugins(source.context):
        verdict = _discovers(plugin, source, tree, folder)
        possible += [plugin] if verdict is not False else []
        if verdict:
            break
    return possible


def _has_rule(plugin: Plugin) -> bool:
    rule = plugin.spec.get("discover")
    return bool(text(rule, "fileName") or text(rule, "find", "glob") or items(rule, "find", "command"))


def _discovers(plugin: Plugin, source: ApplicationSource, tree: Tree | None, folder: str) -> bool | None:
    """None if it takes a command to tell."""
    if not _has_rule(plugin):
        return False
    rule = plugin.spec["discover"]
    pattern = text(rule, "fileName").replace("**", "*") or text(rule, "find", "glob")
    patterns = [pattern] if pattern else read_find(dig(rule, "find"), _environment(source))
    if patterns is None or tree is None:
        return None
    return any(glob(tree, pattern, folder) for pattern in patterns)


def _environment(source: ApplicationSource) -> dict[str, str]:
    built = source.environment | {"KUBE_VERSION": str(source.context.kube_version), "KUBE_API_VERSIONS": CLUSTER_APIS}
    plugin, variables = source.fields.child("plugin"), dict(built)
    for entry in plugin.children("env"):
        variables[f"ARGOCD_ENV_{entry.text('name')}"] = source.expand(entry.text("value"), built)
    for parameter in plugin.children("parameters"):
        name = parameter.text("name")
        given = {f"{name}_{key}": value for key, value in parameter.labels("map").items()}
        given |= {f"{name}_{index}": value for index, value in enumerate(parameter.texts("array"))}
        for key, value in (given | {name: parameter.text("string")}).items():
            variables["PARAM_" + re.sub("[^A-Z0-9_]", "_", key.upper())] = value
    return variables
