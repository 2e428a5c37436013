"""What the commands return. The JSON report is these classes field for field, so their names are a contract."""

from libclash.model.results.baseline import Change, ChangeKind, Comparison, FindingKey, ShippedBinary
from libclash.model.results.findings import (
    BundledRuntime,
    Finding,
    FindingPart,
    ForeignRuns,
    JudgedPackage,
    Load,
    Location,
    OptionalModules,
    Order,
    OtherChoice,
    Severity,
    Skipped,
    Subject,
    UnjudgedGroup,
    Verdict,
)
from libclash.model.results.pins import Move, Search, SearchEnd, Snippet, TriedBounds
from libclash.model.results.repairs import Repair, RepairStatus
from libclash.model.results.report import SCHEMA, Report
from libclash.model.results.runs import Blame, Diagnosis, Outcome, Run

__all__ = [
    "SCHEMA",
    "Blame",
    "BundledRuntime",
    "Change",
    "ChangeKind",
    "Comparison",
    "Diagnosis",
    "Finding",
    "FindingKey",
    "FindingPart",
    "ForeignRuns",
    "JudgedPackage",
    "Load",
    "Location",
    "Move",
    "OptionalModules",
    "Order",
    "OtherChoice",
    "Outcome",
    "Repair",
    "RepairStatus",
    "Report",
    "Run",
    "Search",
    "SearchEnd",
    "Severity",
    "ShippedBinary",
    "Skipped",
    "Snippet",
    "Subject",
    "TriedBounds",
    "UnjudgedGroup",
    "Verdict",
]
