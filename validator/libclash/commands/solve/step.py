"""One step of the search: the one move that does most against a finding, at the least cost.

A row's neighbour is tried first, then its far end. If that works, the boundary between them is found by bisection. A
fault that comes and goes has no one boundary, so the releases in between are tried as well: until one works, or, once
one does, for as long as that is cheap. A fault that only a run shows costs an environment a try, and gets fewer tries.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from libclash.engine.search.bisection import find_boundary
from libclash.engine.search.rows import Row
from libclash.engine.search.start import Hold
from libclash.engine.search.trials import Failure, Judged, Trials

_CHEAP_SETS = 14
"""Nearer releases are tried even after an answer, up to this many sets with those of the start and the last check."""
_DETOUR_SETS = 12
"""How many more sets go into looking for a clean move, when one that brings another finding is in hand."""
_STRIDES_BACK = (7, 31, sys.maxsize)
"""The positions to try among older releases. Most breaks are recent, and very old releases fail for other reasons."""


class Cost(NamedTuple):
    failures_left: int
    packages_moved: int
    distance: int


@dataclass(frozen=True, eq=False)
class TriedMove:
    row: Row
    position: int
    groups: dict[Judged, Judged]
    """Each group that it was tried on: before, and after."""
    ends_the_finding: bool
    brings_a_finding: bool

    @property
    def hold(self) -> Hold:
        return self.row.holds[self.position]

    @property
    def works(self) -> bool:
        return self.ends_the_finding and not self.brings_a_finding

    @property
    def cost(self) -> Cost:
        moved = {key for judged in self.groups.values() for key in judged.moved}
        return Cost(sum(len(judged.failures) for judged in self.groups.values()), len(moved), self.position + 1)


def _is_left(failure: Failure, before: Judged, after: Judged) -> bool:
    """An id may change with a library's name, so a new finding of the same rule and packages counts as the same."""
    finding = failure.finding
    if finding.id not in before.failures:
        return False
    fresh = (other.finding for identity, other in after.failures.items() if identity not in before.failures)
    is_renamed = any(other.rule == finding.rule and set(other.packages) == set(finding.packages) for other in fresh)
    return finding.id in after.failures or (is_renamed and not failure.was_run)


def _is_new(failure: Failure, before: Judged) -> bool:
    """Of three packages that clash, two may go on to clash under another id."""
    finding = failure.finding
    earlier = (other.finding for other in before.failures.values() if not other.was_run)
    return finding.id not in before.failures and not any(
        other.rule == finding.rule and set(finding.packages) < set(other.packages) for other in earlier
    )


class StepSearch:
    """The finding is in the first of the groups. A move is made in all of them that have the package."""

    def __init__(self, failure: Failure, groups: Sequence[Judged], trials: Trials) -> None:
        self._failure = failure
        self._groups = groups
        self._trials = trials
        self._attempts: dict[Row, dict[int, TriedMove | None]] = {}
        self.best: TriedMove | None = None
        self.detours: list[TriedMove] = []
        """The moves that end the finding and bring another."""

    def search(self, rows: Sequence[Row], *, group_count: int, patience: float = math.inf) -> None:
        """`patience` is how many sets may go by without an answer."""
        first_set = self._trials.sets_judged
        for row in rows:
            if self._could_win(row, 0):
                self.attempt(row, 0)
        for row in rows:
            if not self._works_somewhere(row):
                self._close_in(self._furthest(row, len(row.holds)))
        # A near release may work only by taking other packages along, and a further one by itself.
        for row in filter(self._works_somewhere, rows):
            self._close_in(self._furthest(row, len(row.holds)))
        if self.detours:
            patience = min(patience, self._trials.sets_judged - first_set + _DETOUR_SETS)
        cheap = _CHEAP_SETS - 2 * group_count
        for row, position in _in_between(rows):
            if self._trials.has_met_limit or self._trials.sets_judged - first_set >= (cheap if self.best else patience):
                break
            if position not in self._attempts.get(row, {}) and self._could_win(row, position):
                self._close_in(self.attempt(row, position))

    def search_sparingly(self, rows: Sequence[Row]) -> None:
        """Find a release in each row that is rid of the fault, and bisect first where the least is left to try."""
        waiting = list(rows)
        for stride in _STRIDES_BACK:
            reach = {row: len(row.holds) if row.is_newer else stride for row in waiting}
            ends = [attempt for row in waiting if (attempt := self._furthest(row, reach[row]))]
            rid = [attempt for attempt in ends if attempt.ends_the_finding]
            for attempt in sorted(rid, key=lambda attempt: (not attempt.works, attempt.cost)):
                # By now another row may have an answer, which only a nearer release can beat.
                nearer = self._furthest(attempt.row, attempt.position) if attempt is not self.best else attempt
                if nearer and (nearer.works or self.best is None):
                    self._close_in(nearer)
            if self.best:
                return
            waiting = [row for row in waiting if not row.is_newer and row not in {attempt.row for attempt in rid}]

    def _holders(self, row: Row) -> list[Judged]:
        if row.holds[0].build:
            return [self._groups[0]]  # A build belongs to one platform.
        return [group for group in self._groups if row.key in group.packages and not group.start.why_fixed(row.key)]

    def _could_win(self, row: Row, position: int) -> bool:
        """Whether a release would beat the best so far, if it ended every finding of its package and moved no other."""
        if self.best is None:
            return True
        groups = self._holders(row)
        others = [
            failure
            for group in groups
            for identity, failure in group.failures.items()
            if identity != self._failure.finding.id and row.key not in group.suspects(failure)
        ]
        moved = {row.key, *(key for group in groups for key in group.moved)}
        return Cost(len(others), len(moved), position + 1) < self.best.cost

    def attempt(self, row: Row, position: int, *, past_limit: bool = False) -> TriedMove | None:
        """Return None for a release that cannot be tried."""
        attempts = self._attempts.setdefault(row, {})
        if position not in attempts:
            attempt = attempts[position] = self._attempt(row, position, past_limit)
            if attempt and attempt.works and (self.best is None or attempt.cost < self.best.cost):
                self.best = attempt
            elif attempt and attempt.ends_the_finding and attempt.brings_a_finding:
                self.detours.append(attempt)
        return attempts[position]

    def _attempt(self, row: Row, position: int, past_limit: bool) -> TriedMove | None:
        hold = row.holds[position]
        groups = {}
        for before in self._holders(row):
            if not before.start.allows(hold):
                return None
            after = self._trials.judge(before.start, before.holding(hold), past_limit=past_limit)
            if after is None:
                return None
            groups[before] = after
            is_left = _is_left(self._failure, before, after)
            is_worse = any(_is_new(failure, before) for failure in after.failures.values())
            if is_left or is_worse:
                return TriedMove(row, position, groups, not is_left, is_worse)
        return TriedMove(row, position, groups, ends_the_finding=True, brings_a_finding=False)

    def _works_somewhere(self, row: Row) -> bool:
        return any(attempt and attempt.works for attempt in self._attempts.get(row, {}).values())

    def _furthest(self, row: Row, at_most: int) -> TriedMove | None:
        """Try the furthest release up to a position that could beat the best so far, and can be installed."""
        positions = [each for each in range(min(at_most + 1, len(row.holds))) if self._could_win(row, each)]
        if not positions:
            return None
        position = positions[-1]
        # As a rule it is the oldest releases that cannot be installed.
        while position and self.attempt(row, position) is None:
            position //= 2
        return self.attempt(row, position)

    def _close_in(self, attempt: TriedMove | None) -> None:
        """Bisect between a release that is rid of the finding and the last one before it that is not."""
        if attempt is None or not attempt.ends_the_finding:
            return
        row = attempt.row

        def is_good(position: int) -> bool | None:
            other = self.attempt(row, position)
            if other is None:
                return None
            if not attempt.works:
                return other.ends_the_finding
            # A nearer release that works only by moving more packages would hide the nearest that does not.
            return other.works and other.cost[:2] <= attempt.cost[:2]

        known = [position for position in self._attempts[row] if position < attempt.position]
        last_bad = max((position for position in known if is_good(position) is False), default=-1)
        find_boundary(range(attempt.position, last_bad - 1, -1), is_good)

    def last_bad(self, attempt: TriedMove) -> str | None:
        """Return the furthest release before the attempt's that was seen to fail, or None if only the present does."""
        earlier = self._attempts[attempt.row].items()
        failed = [position for position, other in earlier if position < attempt.position and other and not other.works]
        return attempt.row.holds[max(failed)].version if failed else None

    @property
    def met_a_conflict(self) -> bool:
        """Whether some release could not be installed beside the other packages."""
        return any(None in attempts.values() for attempts in self._attempts.values())

    def tried(self, row: Row) -> int:
        return sum(attempt is not None for attempt in self._attempts.get(row, {}).values())


def _in_between(rows: Sequence[Row]) -> Iterator[tuple[Row, int]]:
    """Yield the nearest releases, then ever fewer of the further ones, and at last the rest."""
    longest = max((len(row.holds) for row in rows), default=0)
    spread = sorted({round(1.5**power) for power in range(longest.bit_length() * 2)} | {4})
    for position in dict.fromkeys([*spread, *range(longest)]):
        yield from ((row, position) for row in rows if position < len(row.holds))
