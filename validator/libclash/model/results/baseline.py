"""What a release ships, and how it differs from the last one."""

import enum
from dataclasses import dataclass


@dataclass(frozen=True)
class ShippedBinary:
    """A native file of the release. A later release is compared with these."""

    group: str
    package: str
    path: str
    load_commands: tuple[str, ...]
    runtime: str | None = None
    """The OpenMP or BLAS runtime that it is, or holds."""
    sha256: str | None = None
    """Only of a bundled library: the package's own files differ with every build."""


class ChangeKind(enum.StrEnum):
    ADDED = "added"
    REMOVED = "removed"
    CHANGED = "changed"


@dataclass(frozen=True)
class Change:
    """A native file that came, went, or asks the loader for something else."""

    group: str
    package: str
    path: str
    kind: ChangeKind
    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()


@dataclass(frozen=True)
class FindingKey:
    id: str
    group: str


@dataclass(frozen=True)
class Comparison:
    known: tuple[FindingKey, ...] = ()
    """The findings that the baseline has too. They do not fail the gate."""
    resolved: tuple[FindingKey, ...] = ()
    """The baseline's findings that are gone."""
    known_runs: tuple[int, ...] = ()
    """The positions, in the report's runs, of the failures that the baseline has too."""
    changes: tuple[Change, ...] | None = None
    """None when the baseline does not say what it shipped."""
