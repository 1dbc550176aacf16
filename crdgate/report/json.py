"""The report for programs."""

import json

from crdgate.core.findings import Result


def render(result: Result, color: bool = False) -> str:
    # ASCII only, so that it is safe in a terminal and survives file names that are not UTF-8.
    return json.dumps(result.to_json(), indent=2, ensure_ascii=True) + "\n"
