"""The result of judging many packages, each alone."""

import enum
from dataclasses import dataclass


class AuditStatus(enum.StrEnum):
    FAILED = "failed"
    UNCHECKED = "unchecked"
    PASSED = "passed"


@dataclass(frozen=True)
class Audited:
    group: str
    name: str
    version: str
    """Empty if the spec could not be solved."""
    status: AuditStatus
    why: str


@dataclass(frozen=True)
class Culprit:
    name: str
    version: str
    breaks: tuple[int, ...]


@dataclass(frozen=True)
class AuditSummary:
    """Packages are given as positions in the report's `audited`, and findings as positions in its `findings`."""

    culprits: tuple[Culprit, ...]
    newly_broken: tuple[int, ...]
    healed: tuple[int, ...]
    judged_again: int
    findings_of: tuple[tuple[int, ...], ...]
