"""What a HelmRelease does with its chart's `crds/` (helm-controller's internal/action/crds.go)."""

from __future__ import annotations

from enum import Enum

from crdgate.core.fields import dig, text
from crdgate.source.objects import Manifest
from crdgate.sync.controllers import Controller, controller_of


class Applied(Enum):
    NEVER = "never"
    IF_MISSING = "if missing"
    ALWAYS = "always"


def helm_release_of(crd: Manifest) -> Manifest | None:
    """The HelmRelease that has the object in its chart's `crds/`. Argo CD applies those like any other."""
    return crd.app.manifest if crd.app and crd.in_crds_folder and controller_of(crd.app) is Controller.HELM else None


def crds_policy(release: Manifest, action: str) -> Applied:
    """For `install` or `upgrade`."""
    policy = text(release.value, "spec", action, "crds")
    if policy == "Skip":
        return Applied.NEVER
    # Both actions default to Create, which skips a CRD when the server says that it exists. To an apply it never does.
    return Applied.ALWAYS if policy == "CreateReplace" or is_server_side(release, action) else Applied.IF_MISSING


def is_server_side(release: Manifest, action: str) -> bool | None:
    """None where it depends on the version of Flux that installs, or installed, the release."""
    upgrade = text(release.value, "spec", "upgrade", "serverSideApply") if action == "upgrade" else ""
    install = dig(release.value, "spec", "install", "serverSideApply")
    return {"enabled": True, "disabled": False}.get(upgrade, install if type(install) is bool else None)
