"""Real runs."""

import enum
from dataclasses import dataclass


class Outcome(enum.StrEnum):
    PASSED = "passed"
    ERROR = "error"
    CRASHED = "crashed"
    HUNG = "hung"


@dataclass(frozen=True)
class Run:
    """One real process."""

    environment: str
    imports: tuple[str, ...]
    probe: str | None
    outcome: Outcome
    signal: str | None
    loaded: tuple[str, ...]
    output: str = ""
