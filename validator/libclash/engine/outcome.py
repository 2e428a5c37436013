"""All that a report says of one judged set, as plain data. It can be stored, or sent from another process."""

from dataclasses import dataclass

from libclash.model.request import Imports
from libclash.model.results import BundledRuntime, Finding, JudgedPackage, Order, Skipped, Subject, TriedBounds


@dataclass(frozen=True)
class AbsentModule:
    """An order that was asked for names a module which the set lacks."""

    order: Imports
    module: str
    suggestion: str


@dataclass(frozen=True)
class Outcome:
    findings: tuple[Finding, ...]
    """Before exemptions."""
    rules: tuple[str, ...]
    """Those that have run."""
    skipped: tuple[Skipped, ...]
    orders: tuple[Order, ...]
    runtimes: tuple[BundledRuntime, ...]
    packages: tuple[JudgedPackage, ...]
    subjects: tuple[Subject, ...]
    absent: tuple[AbsentModule, ...]
    bounds: tuple[TriedBounds, ...]
    is_an_empty_project: bool
    can_run_here: bool
