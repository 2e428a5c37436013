"""The report of a command."""

import functools
from dataclasses import dataclass
from typing import Any

import msgspec

from libclash.model.results.audits import Audited, AuditSummary
from libclash.model.results.baseline import Comparison, FindingKey, ShippedBinary
from libclash.model.results.findings import (
    BundledRuntime,
    Finding,
    JudgedPackage,
    Order,
    Severity,
    Skipped,
    Subject,
    UnjudgedGroup,
)
from libclash.model.results.pins import Move, Search, Snippet, TriedBounds
from libclash.model.results.repairs import Repair
from libclash.model.results.runs import Run

SCHEMA = 1


@dataclass(frozen=True)
class Report:
    """The result of a command. A section is None when its stage did not run."""

    command: str
    passed: bool
    """Whether the command exits 0."""
    skipped: tuple[Skipped, ...] = ()
    findings: tuple[Finding, ...] | None = None
    orders: tuple[Order, ...] | None = None
    runtimes: tuple[BundledRuntime, ...] | None = None
    runs: tuple[Run, ...] | None = None
    repairs: tuple[Repair, ...] | None = None
    artifacts: tuple[str, ...] | None = None
    binaries: tuple[ShippedBinary, ...] | None = None
    baseline: Comparison | None = None
    packages: tuple[JudgedPackage, ...] | None = None
    audited: tuple[Audited, ...] | None = None
    audit: AuditSummary | None = None
    subjects: tuple[Subject, ...] | None = None
    fail_on: Severity | None = None
    strict: bool | None = None
    pins: tuple[Move, ...] | None = None
    search: Search | None = None
    snippets: tuple[Snippet, ...] | None = None
    bounds: tuple[TriedBounds, ...] | None = None
    smoke_command: str | None = None
    """For `check`, which runs nothing: the command that does, if this machine could."""

    def __post_init__(self) -> None:
        # Whatever the command, no pass can speak for a group that was not judged.
        if self.unjudged_groups:
            object.__setattr__(self, "passed", False)

    @property
    def unjudged_groups(self) -> list[str]:
        return [item.group for item in self.skipped if isinstance(item, UnjudgedGroup)]

    def is_known(self, finding: Finding) -> bool:
        """Whether the baseline has this finding too."""
        return FindingKey(finding.id, finding.group) in self._known

    @functools.cached_property
    def _known(self) -> frozenset[FindingKey]:
        return frozenset(self.baseline.known if self.baseline else ())

    def to_json(self) -> dict[str, Any]:
        sections: dict[str, Any] = msgspec.to_builtins(self, enc_hook=str)
        if self.pins:
            sections["pins"] = [
                {key.removesuffix("_"): value for key, value in pin.items()} for pin in sections["pins"]
            ]
        return {"schema": SCHEMA} | {key: value for key, value in sections.items() if value is not None}
