"""Checks a built-in apiVersion and kind against a Kubernetes version: unknown, too new, off, deprecated or removed."""

import re

from crdgate.admission.messages import show
from crdgate.core.findings import Problem, Severity
from crdgate.core.kube_version import NEWEST_BUNDLED_MINOR, KubeVersion
from crdgate.core.lifecycle import LIFECYCLES, REPLACEMENTS, Lifecycle
from crdgate.core.words import listing, nearest
from crdgate.schemas.builtin import Builtins
from crdgate.source.objects import Manifest

_UNSERVED, _UNKNOWN, _AT = "admission.version-unserved", "admission.unknown-kind", ("apiVersion",)
_REFUSED = "The API server would refuse this object."
_is_version = re.compile(r"v[0-9]+((alpha|beta)[0-9]+)?").fullmatch


def is_served(manifest: Manifest, kube_version: KubeVersion) -> bool:
    lifecycle = LIFECYCLES.get((manifest.group, manifest.version, manifest.kind))
    return lifecycle is not None and lifecycle.is_served(kube_version.minor)


def version_problems(manifest: Manifest, builtins: Builtins, kube_version: KubeVersion) -> list[Problem]:
    lifecycle = builtins.lifecycle(manifest.group, manifest.version, manifest.kind)
    if lifecycle is None:
        return [_malformed(manifest, builtins) or _unknown(manifest, builtins, kube_version)]
    what = f"{manifest.api_version} {manifest.kind}"
    if lifecycle.is_removed(kube_version.minor):
        message = f"{what} was removed in Kubernetes 1.{lifecycle.removed}. {_REFUSED}"
        advice = _migration_advice(manifest, builtins) or "Remove it: nothing took its place."
        return [Problem(_UNSERVED, _AT, message, advice)]
    if kube_version.minor < lifecycle.introduced:
        runs = "" if kube_version.assumed else f", and this target runs {kube_version}"
        message = f"{what} came in Kubernetes 1.{lifecycle.introduced}{runs}. {_REFUSED}"
        advice = _use_instead(manifest, builtins) or "Upgrade the cluster first, or name its real version."
        return [Problem(_UNSERVED, _AT, message, advice)]
    if builtins.is_live and builtins.find(manifest.group, manifest.version, manifest.kind) is None:
        message = f"The cluster does not serve {what}, says {builtins.source}. {_REFUSED}"
        advice = _use_instead(manifest, builtins) or "Switch it on with --runtime-config, and take a new snapshot."
        return [Problem(_UNSERVED, _AT, message, advice)]
    if lifecycle.off_by_default:
        message = (
            f"{what} is off by default in Kubernetes {kube_version}. Unless it is on, the API server would refuse it."
        )
        advice = _use_instead(manifest, builtins) or "Make sure that the API server's --runtime-config switches it on."
        return [Problem(_UNSERVED, _AT, message, advice, "warning", downgrade="uncertain")]
    return [_deprecated(manifest, lifecycle, builtins)] if lifecycle.is_deprecated(kube_version.minor) else []


def _deprecated(manifest: Manifest, lifecycle: Lifecycle, builtins: Builtins) -> Problem:
    end = f", and Kubernetes 1.{lifecycle.removed} no longer serves it" if lifecycle.removed else ""
    message = f"{manifest.api_version} {manifest.kind} is deprecated{end}."
    advice = _migration_advice(manifest, builtins) or "Move to its successor once the cluster serves it."
    return Problem("admission.version-deprecated", _AT, message, advice, "warning")


def _malformed(manifest: Manifest, builtins: Builtins) -> Problem | None:
    if "/" in manifest.group:
        fault = "has more than one '/'"
    elif not manifest.version or not (manifest.group or _is_version(manifest.version.lower())):
        fault = "lacks a version"
    else:
        return None
    advice = _use_instead(manifest, builtins) or "Write the group, a '/' and the version, as in example.com/v1."
    return Problem(_UNKNOWN, _AT, f"The apiVersion {show(manifest.api_version)} {fault}. {_REFUSED}", advice)


def _unknown(manifest: Manifest, builtins: Builtins, kube_version: KubeVersion) -> Problem:
    group, kind = manifest.group, manifest.kind
    kinds = builtins.kinds_in(group)
    elsewhere = kind not in kinds and bool(builtins.groups_with(kind))
    # A Kubernetes newer than the bundled ones may have a new version or kind, but will not have moved an old one.
    is_guess = kube_version.minor > NEWEST_BUNDLED_MINOR and not builtins.is_live
    may_be_new = is_guess and bool(group and kinds) and not elsewhere
    if kube_version.assumed and kind in kinds and not may_be_new:  # a kind that is not stable yet will gain versions
        may_be_new = all("alpha" in version or "beta" in version for version in builtins.versions_of(group, kind))
    severity: Severity = "warning" if may_be_new else "error"
    later = "a later release" if kube_version.assumed else kube_version
    effect = f"Unless {later} added it, the API server would refuse this object." if may_be_new else _REFUSED
    known_to = builtins.source if may_be_new else f"Kubernetes {kube_version}"
    served_as = _use_instead(manifest, builtins) or _optional_versions(manifest, builtins)
    if kind in kinds:
        message = f"{known_to} does not serve {kind} as {manifest.api_version}. {effect}"
        return Problem(_UNSERVED, _AT, message, served_as, severity)
    message = f"{manifest.api_version} has no kind {kind} in {known_to}. {effect}"
    if elsewhere:
        return Problem(_UNKNOWN, _AT, message, served_as)
    advice = REPLACEMENTS.get(kind) or "Check the kind. If it is a custom one, its apiVersion needs its CRD's group."
    if near := nearest(kind, kinds):
        advice = f"Did you mean {near}?"
    return Problem(_UNKNOWN, ("kind",), message, advice, severity)


def _alternatives(manifest: Manifest, builtins: Builtins) -> list[str]:
    """The kind's other served apiVersions: those of its own group first, and those of `extensions` last."""
    groups = sorted(
        builtins.groups_with(manifest.kind), key=lambda group: (group == "extensions", group != manifest.group)
    )
    served = (api_version for group in groups for api_version in builtins.versions_of(group, manifest.kind))
    return [api_version for api_version in served if api_version != manifest.api_version]


def _use_instead(manifest: Manifest, builtins: Builtins) -> str | None:
    for api_version in _alternatives(manifest, builtins):
        group, _, version = api_version.rpartition("/")
        if (lifecycle := builtins.lifecycle(group, version, manifest.kind)) and not lifecycle.off_by_default:
            return f"Use {api_version}, and check that the fields still fit."
    return None


def _migration_advice(manifest: Manifest, builtins: Builtins) -> str | None:
    return _use_instead(manifest, builtins) or REPLACEMENTS.get(manifest.kind) or _optional_versions(manifest, builtins)


def _optional_versions(manifest: Manifest, builtins: Builtins) -> str:
    others = listing(_alternatives(manifest, builtins))
    return f"It is served as {others}, where the cluster has switched that on." if others else ""
