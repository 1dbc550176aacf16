"""Bounds on untrusted input. Past one comes a quick, clear refusal."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Limits:
    file_bytes: int = 64 * 1024 * 1024
    nesting: int = 200
    nodes: int = 1_000_000  # in one document, after aliases are expanded
    render_seconds: float = 120


DEFAULT_LIMITS = Limits()
