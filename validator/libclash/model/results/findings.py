"""Findings and predictions."""

import enum
from dataclasses import dataclass

from libclash.model.results.bindings import Binding
from libclash.support.redaction import redact


class Severity(enum.StrEnum):
    NOTE = "note"
    WARNING = "warning"
    ERROR = "error"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


class Verdict(enum.StrEnum):
    OK = "ok"
    UNKNOWN = "unknown"
    RISK = "risk"
    FAILS = "fails"

    @property
    def rank(self) -> int:
        return list(Verdict).index(self)


@dataclass(frozen=True)
class Skipped:
    """Something that could not be checked."""

    what: str
    why: str

    def __post_init__(self) -> None:
        # They quote what the user wrote, which may be a URL.
        object.__setattr__(self, "what", redact(self.what))
        object.__setattr__(self, "why", redact(self.why))


@dataclass(frozen=True)
class ForeignRuns(Skipped):
    """Runs that need a machine of another platform."""

    platform: str


@dataclass(frozen=True)
class OptionalModules(Skipped):
    """Modules that want an extra, a display, a GPU or another platform. --strict does not object to them."""


@dataclass(frozen=True)
class OtherChoice(Skipped):
    """The user's tool may take other versions than those that were judged. Those are a whole set all the same."""


@dataclass(frozen=True)
class UnjudgedGroup(Skipped):
    """A platform and Python whose packages could not be solved or fetched. The command then exits with 2."""

    group: str


@dataclass(frozen=True)
class Subject:
    """Something that the user asked to have judged: a package, an environment or loose files."""

    group: str
    name: str
    version: str
    native_files: int


@dataclass(frozen=True)
class Location:
    file: str
    line: int


@dataclass(frozen=True)
class FindingPart:
    """One of several faults with a common cause. Baselines and exemptions match each on its own."""

    id: str
    files: tuple[str, ...]


@dataclass(frozen=True)
class Finding:
    id: str
    rule: str
    severity: Severity
    message: str
    """The first line stands alone as a summary."""
    group: str
    files: tuple[str, ...]
    packages: tuple[str, ...]
    remedy: str
    location: Location | None = None
    symbols: tuple[str, ...] = ()
    """Every symbol that it is about, demangled. The message names only a few."""
    parts: tuple[FindingPart, ...] = ()
    """Empty unless it merges several findings."""


@dataclass(frozen=True)
class Load:
    """One request to the loader, and its answer."""

    requester: str | None
    """The binary that asks, or None when Python does."""
    request: str
    path: str | None
    """The file that answers, or None when nothing does."""
    package: str | None
    step: str
    reused: bool
    on_demand: bool


@dataclass(frozen=True)
class Order:
    """The prediction for one import order."""

    group: str
    imports: tuple[str, ...]
    verdict: Verdict
    loaded: tuple[str, ...]
    findings: tuple[str, ...] = ()
    """The ids of the findings behind the verdict."""
    loads: tuple[Load, ...] = ()
    """Filled only where the whole graph is shown."""
    bindings: tuple[Binding, ...] | None = None
    """The lookups that `tree --symbol` asked about."""


@dataclass(frozen=True)
class JudgedPackage:
    """A package that was in a judged set."""

    group: str
    kind: str
    """`pip` or `conda`."""
    name: str
    version: str
    build: str | None
    sha256: str | None
    """Of the package file. None for an installed package whose record does not give it."""


@dataclass(frozen=True)
class BundledRuntime:
    group: str
    package: str
    path: str
    runtime: str
    static: bool
