"""A commit cannot excuse itself: a change to the settings holds once it has merged."""

import dataclasses

from crdgate.config import SETTINGS_FILE, Settings, TargetSettings
from crdgate.trees import Tree

NOT_YET = (
    f"This change to `ignore`, `policies`, `rules` or `exemptions` in {SETTINGS_FILE} holds only once it has merged. "
    "To excuse a finding, merge the exemption first, in a pull request of its own."
)


def trusted_settings(head: Settings, base: Settings, tree: Tree, names_matter: bool) -> Settings:
    """The base's settings, but for the head's CRD sources, Kubernetes versions and added paths.

    Where a rule or an exemption names a target, `names_matter`: a path then keeps its target until the commit merges.
    """
    targets = _under_old_names(head, base) if names_matter else dict(head.targets)
    claimed = {path for target in head.targets.values() for path in target.paths}
    for name, old in base.targets.items():
        new = targets.get(name)
        own = new.paths if new else ()
        if kept := tuple(
            path for path in old.paths if path not in (own if names_matter else claimed) and tree.kind(path)
        ):
            targets[name] = dataclasses.replace(new or old, paths=(*own, *kept))
    return dataclasses.replace(base, targets=targets)


def _under_old_names(head: Settings, base: Settings) -> dict[str, TargetSettings]:
    gone = {name: set(target.paths) for name, target in base.targets.items() if name not in head.targets}
    targets = {}
    for name, target in head.targets.items():
        was = None if name in base.targets else next((old for old in gone if gone[old] & set(target.paths)), None)
        targets[name if was is None or was in targets else was] = target
    return targets


def excuses_differ(head: Settings, base: Settings) -> bool:
    return dataclasses.replace(head, targets={}) != dataclasses.replace(base, targets={})
