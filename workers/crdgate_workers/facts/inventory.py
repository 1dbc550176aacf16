"""Each target's CRDs, and its objects on outdated versions. It reads no finding, so no rule's severity hides one."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from crdgate.core.fields import value_at
from crdgate.core.lifecycle import LIFECYCLES
from crdgate.core.masking import without_credentials
from crdgate.engine.pipeline import Report
from crdgate.engine.state import ClusterState, Elsewhere
from crdgate.schemas.catalog import Definition, GroupKind
from crdgate.schemas.normalize import normalized_schema
from crdgate.source.objects import Manifest

MOST_CACHED = 20_000
LONGEST_RELEASE = 64

_VERSION = r"v?\d+\.\d+\.\d+(?:[-+][\w.+-]+)?"
_PINS = (
    re.compile(r"^(?:\w+://|[\w.-]+@[\w.-]+:)[^@#]+@([^@#:]+)(?:#|$)"),  # a git ref, or a chart's version
    re.compile(rf"^\w+://.*/({_VERSION})/"),  # a release's download
    re.compile(rf"^[\w.-]+ ({_VERSION})$"),  # a known operator's release
)
_FETCHED = re.compile(rf"@({_VERSION})(?:[/:]|$)")
_CHART = re.compile(rf"-({_VERSION})$")
_COMMIT = re.compile(r"[0-9a-f]{40,}")
# A chart may carry these CRDs, whose version is not the chart's.
_BUNDLE = "gateway.networking.k8s.io/bundle-version"
_VERSION_LABELS = ("app.kubernetes.io/version", "operator.prometheus.io/version")
EXAMPLES = 3
LONGEST_NAME = 320  # no cluster has a longer kind and group, and an index takes no text of any length
Row = dict[str, Any]
_UNKNOWN: Row = {"certainty": "unknown", "borrowed": False} | dict.fromkeys(
    ("digest", "release", "served", "storage", "source"), ""
)


@dataclass(frozen=True)
class CrdSummary:
    digest: str
    served: tuple[str, ...]
    storage: str
    deprecated: dict[str, str]  # by version, its warning


Described = tuple[CrdSummary | None, Row]
_summaries: dict[bytes, CrdSummary | None] = {}


def gather_inventory(report: Report) -> list[Row]:
    targets, describe = report.desired.clusters, cache(_describe)
    found = [_inventory(target, describe, target.name is None and len(targets) > 1) for target in targets.values()]
    for example in (example for row in found for use in row["outdated"] for example in use["examples"]["objects"]):
        example["name"] = report.masker.text(example["name"], words=False)
    return [
        row | {"fingerprint": hashlib.sha256(json.dumps(row).encode()).hexdigest()}
        for row in found
        if row["crds"] or row["outdated"] or row["name"]
    ]


def _inventory(target: ClusterState, describe: Callable[[Definition], Described], is_remainder: bool) -> Row:
    used: defaultdict[GroupKind, defaultdict[str, list[Manifest]]] = defaultdict(lambda: defaultdict(list))
    for group_kind, manifests in target.by_kind.items():
        versions = used[group_kind]
        for manifest in manifests:
            versions[manifest.version].append(manifest)
    crds: list[Row] = []
    outdated: list[Row] = []
    catalog, deployed = target.server.catalog, set(target.deployed)
    # What no target claims is no cluster: it borrows the targets' CRDs, and runs none of them.
    for group, kind in sorted({*used, *(() if is_remainder else catalog.kinds())}):
        versions, definitions = used[group, kind], catalog.definitions(group, kind)
        if not definitions and target.server.builtins.has_group(group):
            outdated += [row for objects in versions.values() if (row := _outdated_builtin(target, objects))]
            continue
        name = f"{kind}.{group}"
        if not group or "/" in name or len(name.encode(errors="replace")) > LONGEST_NAME:
            continue
        described = list(map(describe, definitions))
        conflicting = len({row["digest"] for _, row in described}) > 1
        # Other targets' CRDs, and nothing says which is this one's.
        if conflicting and deployed.isdisjoint(definitions):
            described = [(summary, row | {"certainty": "guess"} if summary else row) for summary, row in described]
        summary, first = described[0] if described else (None, _UNKNOWN)
        old_uses = []
        if summary and first["certainty"] == "known" and not conflicting:
            old_uses = [
                row for objects in versions.values() if (row := _outdated_custom(target, objects, summary, first))
            ]
        counts = {version: len(objects) for version, objects in sorted(versions.items())}
        uses = {"name": name, "objects": counts, "outdated": sum(row["objects"] for row in old_uses)}
        crds += [row | uses for _, row in described] if conflicting else [first | uses]
        outdated += old_uses
    return {"name": target.name or "", "crds": crds, "outdated": outdated}


def _describe(definition: Definition) -> Described:
    borrowed = isinstance(definition.manifest.origin, Elsewhere)
    source = "" if borrowed else without_credentials(definition.source)
    row = _UNKNOWN | {"source": source, "borrowed": borrowed}
    if summary := _summary_of(definition):
        row |= {
            "certainty": "known" if definition.pinned else "guess",
            "digest": summary.digest,
            "release": "" if borrowed else _release_of(definition, source),
            "served": " ".join(summary.served)[:LONGEST_NAME],
            "storage": summary.storage[:63],
        }
    return summary, row


def _outdated_custom(target: ClusterState, objects: list[Manifest], summary: CrdSummary, crd: Row) -> Row | None:
    version = objects[0].version
    if version not in summary.served:
        return _use(target, objects, f"The CRD serves {', '.join(summary.served) or 'no version'}.", served=False)
    if version in summary.deprecated:
        warning = "" if crd["borrowed"] else summary.deprecated[version]
        return _use(target, objects, warning or "The CRD marks this version as deprecated.", served=True)
    return None


def _outdated_builtin(target: ClusterState, objects: list[Manifest]) -> Row | None:
    first, minor = objects[0], target.server.kube_version.minor
    life = LIFECYCLES.get((first.group, first.version, first.kind))
    if life and life.is_removed(minor):
        return _use(target, objects, f"Removed in Kubernetes 1.{life.removed}.", served=False, built_in=True)
    if life and life.is_deprecated(minor):
        end = f", and removed in 1.{life.removed}" if life.removed else ""
        warning = f"Deprecated in Kubernetes 1.{life.deprecated}{end}."
        return _use(target, objects, warning, served=True, built_in=True)
    return None


def _use(target: ClusterState, objects: list[Manifest], warning: str, *, served: bool, built_in: bool = False) -> Row:
    return {
        "kind": objects[0].kind,
        "api_version": objects[0].api_version,
        "built_in": built_in,
        "served": served,
        "warning": warning[:256],
        "objects": len(objects),
        "examples": {"objects": [_example(target, manifest) for manifest in objects[:EXAMPLES]]},
    }


def _example(target: ClusterState, manifest: Manifest) -> Row:
    place, app = manifest.origin.locate(("apiVersion",)), manifest.app
    fetched = "://" in place.file or bool(app and app.foreign and "@" in place.file)
    name = (manifest.name or "").encode(errors="replace").decode()
    file = without_credentials(place.file).encode(errors="replace").decode()
    return {"name": name, "file": file, "line": place.line, "fetched": fetched}


def _summary_of(definition: Definition) -> CrdSummary | None:
    """The cached summary of a CRD. None if the CRD is too broken to use."""
    key = definition.manifest.fingerprint
    if key not in _summaries:
        if len(_summaries) >= MOST_CACHED:
            _summaries.clear()
        _summaries[key] = _summarise(definition)
    return _summaries[key]


def _summarise(definition: Definition) -> CrdSummary | None:
    if (crd := definition.crd) is None:
        return None
    text = json.dumps(crd.admission_key_by(normalized_schema), sort_keys=True)
    return CrdSummary(
        hashlib.sha256(text.encode()).hexdigest()[:12],
        tuple(sorted(crd.served)),
        next((name for name, version in crd.versions.items() if version.storage), ""),
        {name: version.deprecation_warning for name, version in crd.versions.items() if version.deprecated},
    )


def _release_of(definition: Definition, source: str) -> str:
    """The operator release that a CRD comes from, or "" if unknown. `source` must hold no credentials."""
    file = definition.manifest.origin.file
    pins = [pattern.search(source) for pattern in _PINS]
    pins.append(_FETCHED.search(file) if definition.source != file else None)
    pin = next((found[1] for found in pins if found), "")
    chart = _CHART.search(_label_or_annotation(definition, "helm.sh/chart"))
    candidates = (
        _label_or_annotation(definition, _BUNDLE),
        pin[:10] if _COMMIT.fullmatch(pin) else pin,
        *(_label_or_annotation(definition, name) for name in _VERSION_LABELS),
        chart[1] if chart else "",
    )
    return next(filter(None, candidates), "")[:LONGEST_RELEASE]


def _label_or_annotation(definition: Definition, name: str) -> str:
    found = (value_at(definition.manifest.value, ("metadata", part, name)) for part in ("labels", "annotations"))
    return next((value for value in found if type(value) is str), "")
