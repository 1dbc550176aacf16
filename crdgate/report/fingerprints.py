"""Names a finding so that a forge knows it again in the next run."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator

from crdgate.core.findings import Finding

WHOLE_REPOSITORY = "."  # the path of a finding without a file, where a format demands one


def fingerprinted(findings: Iterable[Finding]) -> Iterator[tuple[Finding, str]]:
    """Lines and wording play no part. Findings that are otherwise alike are told apart by their order."""
    seen: Counter[tuple[str | None, ...]] = Counter()
    for each in findings:
        group = (each.api_version or "").rpartition("/")[0]
        identity = (each.rule, each.target, each.file, group, each.kind, each.namespace, each.name, each.field)
        seen[identity] += 1
        yield each, hashlib.sha256(json.dumps([*identity, seen[identity]]).encode()).hexdigest()[:32]
