"""The verdict on a crash report."""

import dataclasses
import enum
from dataclasses import dataclass
from typing import Any

from libclash.model.results.findings import Skipped
from libclash.model.results.report import SCHEMA


class Category(enum.StrEnum):
    PACKAGING = "packaging"
    UPSTREAM = "upstream"
    UNKNOWN = "unknown"


class Confidence(enum.StrEnum):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


@dataclass(frozen=True)
class OtherFailure:
    """A further report in the same text, with another verdict."""

    category: Category
    cause: str
    library: str | None


@dataclass(frozen=True)
class Suspect:
    """A likely cause, where the verdict is not sure."""

    category: Category
    cause: str
    summary: str
    test: str
    """What to try, to tell it from the other suspects."""
    finding: str | None = None
    """The id of the finding that raised it."""


@dataclass(frozen=True)
class Triage:
    """Whose fault a crash is, and what to do next."""

    category: Category
    cause: str
    """A name that `libclash explain` knows."""
    library: str | None
    confidence: Confidence
    summary: str
    evidence: tuple[str, ...]
    """The lines that show it, without their quoting and prefixes."""
    next_step: str
    commands: tuple[str, ...] = ()
    project: str | None = None
    """For an upstream bug: whom to report it to."""
    frame: str | None = None
    """For an upstream bug: the first frame of the project's own."""
    probe: str | None = None
    """The `smoke --kernels` probe that exercises the same operation."""
    others: tuple[OtherFailure, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    suspects: tuple[Suspect, ...] = ()
    finding: str | None = None
    """The id of the finding in the reporter's packages that is the cause. It gives the summary and the next step."""

    def to_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA} | dataclasses.asdict(self)
