"""GitLab's Code Quality report."""

import json
from typing import Any

from crdgate.core.findings import Finding, Result
from crdgate.report.escaping import inert
from crdgate.report.summary import WHOLE_REPOSITORY, by_urgency, fingerprinted, one_line, skip_lines


def render(result: Result, color: bool = False) -> str:
    # The format has nothing but entries, and an empty list would read as all valid.
    skips = [
        Finding(rule="not-checked", severity="warning", message=f"Not checked: {line}")
        for line in skip_lines(result.skipped)
    ]
    entries = [_entry(finding, mark, _severity(finding)) for finding, mark in fingerprinted(by_urgency(result))]
    entries += [_entry(skip, mark, "info") for skip, mark in fingerprinted(skips)]
    return json.dumps(entries, indent=2) + "\n"


def _severity(finding: Finding) -> str:
    if finding.severity == "warning":
        return "minor"
    return "critical" if finding.new else "major"


def _entry(finding: Finding, fingerprint: str, severity: str) -> dict[str, Any]:
    return {
        "description": one_line(finding),
        "check_name": inert(finding.rule),
        "fingerprint": fingerprint,
        "severity": severity,
        "location": {"path": inert(finding.file or WHOLE_REPOSITORY), "lines": {"begin": finding.line or 1}},
    }
