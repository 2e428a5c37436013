"""What happens when two runtimes of one kind meet in a process."""

import enum
from dataclasses import dataclass

from libclash.knowledge import runtimes
from libclash.knowledge.runtimes import Family, RuntimeKind
from libclash.model.platforms import OS


class MeetingOutcome(enum.Enum):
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


def outcome_of(meeting: Meeting) -> MeetingOutcome:
    families = meeting.families
    if any(family.kind is RuntimeKind.BLAS for family in families):
        return MeetingOutcome.SEPARATE_BLAS
    if not all(family.exclusive for family in families):
        if runtimes.MSVC in families or len(families) == 1 or not meeting.both_serve:
            return MeetingOutcome.SEPARATE_POOLS
        return MeetingOutcome.COMPETING_POOLS
    if not meeting.both_serve:
        return MeetingOutcome.ONE_NEVER_STARTS
    if _detect_each_other(meeting):
        return MeetingOutcome.SECOND_ABORTS
    if meeting.has_crossed_threads:
        return MeetingOutcome.CROSSED_THREADS
    return MeetingOutcome.MAY_ABORT


def _detect_each_other(meeting: Meeting) -> bool:
    """Copies find each other by a marker, which shared builds of LLVM's runtime for macOS keep in different places."""
    return meeting.system is not OS.MACOS or meeting.families != {runtimes.LLVM} or meeting.has_static_copy
