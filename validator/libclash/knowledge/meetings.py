"""What happens when two runtimes of one kind meet in a process."""

import enum
from dataclasses import dataclass

from libclash.knowledge import runtimes
from libclash.knowledge.runtimes import Family, Kind
from libclash.platforms import OS


class Outcome(enum.Enum):
    SEPARATE_BLAS = enum.auto()
    SEPARATE_POOLS = enum.auto()
    COMPETING_POOLS = enum.auto()
    ONE_NEVER_STARTS = enum.auto()
    SECOND_ABORTS = enum.auto()
    MAY_ABORT = enum.auto()
    CROSSED_THREADS = enum.auto()


@dataclass(frozen=True)
class Meeting:
    system: OS
    families: frozenset[Family]
    both_serve: bool
    """Each copy has callers. A runtime that is only mapped never starts."""
    has_static_copy: bool
    has_crossed_threads: bool
    """dyld binds thread-control symbols of one copy to the other."""


def outcome_of(meeting: Meeting) -> Outcome:
    families = meeting.families
    if any(family.kind is Kind.BLAS for family in families):
        return Outcome.SEPARATE_BLAS
    if not all(family.exclusive for family in families):
        if runtimes.MSVC in families or len(families) == 1 or not meeting.both_serve:
            return Outcome.SEPARATE_POOLS
        return Outcome.COMPETING_POOLS
    if not meeting.both_serve:
        return Outcome.ONE_NEVER_STARTS
    if _detect_each_other(meeting):
        return Outcome.SECOND_ABORTS
    if meeting.has_crossed_threads:
        return Outcome.CROSSED_THREADS
    return Outcome.MAY_ABORT


def _detect_each_other(meeting: Meeting) -> bool:
    """Copies find each other by a marker, which shared builds of LLVM's runtime for macOS keep in different places."""
    return meeting.system is not OS.MACOS or meeting.families != {runtimes.LLVM} or meeting.has_static_copy
