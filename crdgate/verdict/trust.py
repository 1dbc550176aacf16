"""A commit cannot excuse itself: a change to the settings holds once it has merged."""

import dataclasses

from crdgate.config import SETTINGS_FILE, Settings
from crdgate.trees import Tree

NOT_YET = (
    f"This change to `ignore`, `policies`, `rules` or `exemptions` in {SETTINGS_FILE} holds only once it has merged. "
    "To excuse a finding, merge the exemption first, in a pull request of its own."
)


def trusted_settings(head: Settings, base: Settings, tree: Tree) -> Settings:
    """The base's settings, but for the head's CRD sources, Kubernetes versions and added paths."""
    targets = dict(head.targets)
    claimed = {path for target in head.targets.values() for path in target.paths}
    for name, old in base.targets.items():
        if kept := tuple(path for path in old.paths if path not in claimed and tree.kind(path)):
            new = targets.get(name)
            targets[name] = dataclasses.replace(new or old, paths=(*(new.paths if new else ()), *kept))
    return dataclasses.replace(base, targets=targets)


def excuses_differ(head: Settings, base: Settings) -> bool:
    return dataclasses.replace(head, targets={}) != dataclasses.replace(base, targets={})
