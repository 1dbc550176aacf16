"""Paths as the command line takes them."""

import sys
from collections.abc import Sequence

from crdgate.core.limits import limits_from_environment
from crdgate.source.inputs import STANDARD_INPUT, Input, from_bytes, from_paths


def open_inputs(paths: Sequence[str]) -> list[Input]:
    limits = limits_from_environment()
    inputs = from_paths([path for path in paths if path != "-"], limits)
    if "-" in paths:
        inputs.append(from_bytes(STANDARD_INPUT, sys.stdin.buffer.read(limits.file_bytes + 1)))
    return inputs
