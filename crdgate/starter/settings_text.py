"""Writes a plan as a commented `.crdgate.yaml`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from crdgate.report.terminal import inert
from crdgate.starter.plan import Plan, PlannedTarget

_HEAD = """\
# Settings for crdgate. Every key is optional.

# A target is a cluster, or clusters that run the same CRDs. Files outside every target are checked too."""

_EXAMPLE_TARGET = """\
# targets:
#   production:
#     paths: [clusters/production]
#     kubernetes: "1.34"
#     crds:
#       - path: vendor/crds"""

_TAIL = """
# Other kinds of entry for a target's `crds`:
#   - snapshot: production  # the cluster's own CRDs, from `crdgate snapshot`
#   - path: vendor/crds
#   - {git: https://example.com/team/operator, ref: v1.0.0, path: config/crd/bases}
#   - {helm: oci://example.com/charts/operator, version: 1.0.0, values: {crds: {enabled: true}}}
#   - {url: https://example.com/crds.yaml, sha256: "..."}

# Files to leave out, as in .gitignore.
# ignore: ["docs/**"]

# Once every kind is covered, keep it so.
# rules: {coverage.no-schema: error}
"""


def settings_text(plan: Plan) -> str:
    lines = [_HEAD]
    if plan.discovered:
        lines.append("# These are found on each run, and need no entry:")
        lines += [f"#   {inert(name)}" for name in plan.discovered]
    lines.append("targets:" if plan.targets else _EXAMPLE_TARGET)
    for name, target in plan.targets.items():
        lines += [f"  {_scalar(name)}:", *(f"    {line}" for line in _target(target, plan.kubernetes))]
    return "\n".join([*lines, _TAIL])


def _target(target: PlannedTarget, kubernetes: str | None) -> Iterator[str]:
    yield f"paths: [{', '.join(_scalar(path or '.') for path in target.paths)}]"
    yield f'kubernetes: "{kubernetes}"' if kubernetes else '# kubernetes: "1.34"  # the newest known, unless set'
    if target.pins:
        yield "# The versions that this repository deploys. Raise each one in the commit that upgrades its operator."
        yield "crds:"
    for pin in target.pins:
        source = pin.source
        yield f"  # {pin.operator.name} {pin.version}"
        if source.url:
            yield f"  - url: {source.url}"
        else:
            yield from (f"  - git: {source.git}", f"    ref: {source.ref}", f"    path: {source.path}")


def _scalar(text: str) -> str:
    """Quoted, unless YAML cannot take it for anything but this text."""
    is_plain = re.fullmatch(r"[A-Za-z][\w./-]*", text, re.ASCII) and not re.fullmatch(
        "y|n|yes|no|on|off|true|false|null", text, re.IGNORECASE
    )
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())
