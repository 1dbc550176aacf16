"""Which version a CRD is: the release that it came with, and a digest of what it does."""

import hashlib
import json
import re
from dataclasses import dataclass

from crdgate.schemas.catalog import Definition
from crdgate.schemas.substance import substance
from crdgate.source.objects import value_at

MOST_REMEMBERED = 20_000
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
_MARKS = ("app.kubernetes.io/version", "operator.prometheus.io/version")


@dataclass(frozen=True)
class Outline:
    digest: str
    served: tuple[str, ...]
    storage: str
    deprecated: dict[str, str]  # by version, its warning


_outlines: dict[bytes, Outline | None] = {}


def outline_of(definition: Definition) -> Outline | None:
    """None for a CRD that is too broken to use."""
    key = definition.manifest.fingerprint
    if key not in _outlines:
        if len(_outlines) >= MOST_REMEMBERED:
            _outlines.clear()
        _outlines[key] = _outline(definition)
    return _outlines[key]


def _outline(definition: Definition) -> Outline | None:
    if (crd := definition.crd) is None:
        return None
    versions = {
        name: (each.served, each.storage, each.deprecated, each.has_status, each.scale, substance(each.raw_schema))
        for name, each in crd.versions.items()
    }
    text = json.dumps((crd.namespaced, crd.prunes, crd.converts_by_webhook, versions), sort_keys=True)
    return Outline(
        hashlib.sha256(text.encode()).hexdigest()[:12],
        tuple(sorted(crd.served)),
        next((name for name, each in crd.versions.items() if each.storage), ""),
        {name: each.deprecation_warning for name, each in crd.versions.items() if each.deprecated},
    )


def release_of(definition: Definition, source: str) -> str:
    """Empty if nothing tells. `source` holds no credentials."""
    file = definition.manifest.origin.file
    pins = [pattern.search(source) for pattern in _PINS]
    pins.append(_FETCHED.search(file) if definition.source != file else None)
    pin = next((found[1] for found in pins if found), "")
    chart = _CHART.search(_mark(definition, "helm.sh/chart"))
    told = (
        _mark(definition, _BUNDLE),
        pin[:10] if _COMMIT.fullmatch(pin) else pin,
        *(_mark(definition, name) for name in _MARKS),
        chart[1] if chart else "",
    )
    return next(filter(None, told), "")[:LONGEST_RELEASE]


def _mark(definition: Definition, name: str) -> str:
    found = (value_at(definition.manifest.value, ("metadata", part, name)) for part in ("labels", "annotations"))
    return next((each for each in found if type(each) is str), "")
