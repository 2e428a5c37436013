"""Repairs."""

import enum
from dataclasses import dataclass


class RepairStatus(enum.StrEnum):
    PLANNED = "planned"
    DONE = "done"
    REFUSED = "refused"


@dataclass(frozen=True)
class Repair:
    finding: str
    status: RepairStatus
    why: str
    steps: tuple[str, ...]
