"""The fields that an Application with `RespectIgnoreDifferences` leaves as the cluster has them."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from typing import Any

from crdgate.core.fields import ABSENT, items, text
from crdgate.source.objects import Manifest
from crdgate.sync.controllers import app_sync_options

Steps = list[str | None]  # None stands for every item
_jq_step = re.compile(r'\.?\["([^"]*)"\]\??|\."([^"]*)"\??|\.(\w+)\??|\.?\[(\d*)\]\??').match


def ignored_paths(manifest: Manifest) -> list[Steps]:
    app = manifest.app
    if not (app and app.manifest and "RespectIgnoreDifferences=true" in app_sync_options(app)):
        return []
    paths: list[Steps] = []
    for rule in items(app.manifest.value, "spec", "ignoreDifferences"):
        if (
            fnmatchcase(manifest.group, text(rule, "group"))
            and fnmatchcase(manifest.kind, text(rule, "kind"))
            and text(rule, "name") in ("", manifest.name)
            and text(rule, "namespace") in ("", manifest.namespace)
        ):
            for pointer in map(str, items(rule, "jsonPointers")):
                paths.append([step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]])
            paths += [_jq_path(str(expression).strip()) for expression in items(rule, "jqPathExpressions")]
    return paths


def _jq_path(expression: str) -> Steps:
    """The plain path that an expression starts with. It holds all that a `select` after it could pick."""
    steps: Steps = []
    at = 0
    while found := _jq_step(expression, at):
        steps.append(next(filter(None, found.groups()), None))
        at = found.end()
    return steps


def with_value_of(new: Any, old: Any, path: Steps) -> Any:
    """A copy of `old` that does not differ from `new` at the path."""
    if not path or (new is not ABSENT and old is not ABSENT and type(new) is not type(old)):
        return new
    step, rest = path[0], path[1:]
    if type(old) is list and type(new) is list:
        if step is None and not rest:
            return new
        return [
            with_value_of(new[index], item, rest) if step in (None, str(index)) and index < len(new) else item
            for index, item in enumerate(old)
        ]
    if dict not in (type(new), type(old)):
        return old
    news, copy = (dict(side) if type(side) is dict else {} for side in (new, old))
    for name in list(news | copy) if step is None else [step]:
        copy[name] = with_value_of(news.get(name, ABSENT), copy.get(name, ABSENT), rest)
    copy = {name: item for name, item in copy.items() if item is not ABSENT}
    return copy if copy or new == {} else ABSENT
