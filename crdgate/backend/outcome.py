"""How one attempt at a run ended. Kept apart from the store, which the checking process never loads."""

from dataclasses import dataclass
from typing import Any, Literal, Self


@dataclass(frozen=True)
class Outcome:
    state: Literal["success", "failure", "error"]
    description: str
    report: dict[str, Any] | None = None
    retry: bool = False  # another attempt may do better

    @classmethod
    def error(cls, reason: str, *, retry: bool = False) -> Self:
        return cls("error", f"Could not check: {reason}", retry=retry)
