"""Whether a change in git reaches the cluster: which apps are suspended, and which CRDs are applied."""

from __future__ import annotations

from collections.abc import Iterable

from crdgate.source.objects import App, Manifest
from crdgate.sync.applying import applying
from crdgate.sync.chart_crds import Applied, crds_policy, helm_release_of
from crdgate.sync.controllers import Controller, controller_of, suspension


class Rollout:
    """What the controllers do with a commit, given the apps that the cluster has. None if those are not known."""

    def __init__(self, earlier: Iterable[App] | None) -> None:
        self._is_known = earlier is not None
        self._earlier: dict[str, list[App]] = {}
        for app in earlier or ():
            if app.manifest and app.is_deployed:
                self._earlier.setdefault(app.entry, []).append(app)

    def earlier(self, app: App) -> App | None:
        """Two overlays may each have an app of one name."""
        namesakes = self._earlier.get(app.entry, [])
        return max(namesakes, key=lambda old: _holder(old) == _holder(app), default=None)

    def action(self, app: App) -> str:
        """What Helm does with a release."""
        old = self.earlier(app)
        return "upgrade" if not self._is_known or (old and not old.failed) else "install"

    def is_suspended(self, app: App | None) -> bool:
        """Before the commit and after. A commit that suspends an app races with the app's own sync."""
        if not (app and suspension(app.manifest)):
            return False
        old = self.earlier(app)
        return not self._is_known or bool(old and suspension(old.manifest))

    def is_frozen(self, app: App | None) -> bool:
        """Whether it is suspended, or only changes by a change to its own object, which is not applied."""
        if app is None or app.manifest is None:
            return False
        if self.is_suspended(app):
            return True
        old = self.earlier(app)
        if old and old.manifest:  # under its old spec, it still follows the files of this repository
            changes = app.foreign and (
                old.manifest.value != app.manifest.value or controller_of(app) is Controller.HELM
            )
            return changes and self.is_frozen(app.parent)
        return self._is_known and self.is_frozen(app.parent)

    def applies(self, crd: Manifest) -> Applied:
        if self.is_frozen(crd.app):
            return Applied.NEVER
        if crd.app and (release := helm_release_of(crd)):
            applied = crds_policy(release, self.action(crd.app))
            # With no baseline, it may be the very chart that was installed.
            return Applied.IF_MISSING if applied is Applied.NEVER and not self._is_known else applied
        how = applying(crd)
        return Applied.ALWAYS if how.is_updated else Applied.IF_MISSING if how.is_applied else Applied.NEVER


def _holder(app: App) -> str:
    return app.parent.entry if app.parent else app.manifest.origin.file if app.manifest else ""
