"""The whole search: one finding after another, until no group has any."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from libclash.commands.solve.step import StepSearch, TriedMove
from libclash.engine.search.rows import Catalogue, Row
from libclash.engine.search.start import Hold, Key, Start
from libclash.engine.search.trials import Failure, Judged, Trials
from libclash.model.results import Severity, Skipped
from libclash.support.errors import FetchError

_SETS_FOR_ONE_PIN = 15
"""How many sets go into looking for one pin that suits every group, before each gets its own."""
_SETS_FOR_A_WARNING = 16
"""Most warnings are about how a project always builds. If so many releases have one, the rest are not tried."""


@dataclass(frozen=True)
class Reason:
    """Why a package is held."""

    findings: tuple[str, ...]
    last_bad: str | None
    row: Row
    """The releases that it was chosen from."""


class Searcher:
    def __init__(self, catalogues: dict[Start, Catalogue], trials: Trials) -> None:
        self._catalogues = catalogues
        self._trials = trials
        self.groups = [trials.of_start(start) for start in catalogues]
        """Each group as it stands now."""
        self.reasons: dict[tuple[Start, Hold], Reason] = {}
        self.tried: list[str] = []
        """If it gives up: a sentence on each package of the finding that it could not end."""
        self.is_hemmed_in = False
        """If it gives up: whether the user's bounds may have kept a release from being tried."""
        self._visited = {(group.start, group.holds) for group in self.groups}

    def run(self) -> bool:
        """Return whether every group is rid of its failures."""
        while any(group.failures for group in self.groups):
            if not self._take_a_step(next(group for group in self.groups if group.failures)):
                return False
            if not any(group.failures for group in self.groups):
                self.groups = list(map(self._trials.confirmed, self.groups))
        self._drop_needless_holds()
        return True

    def _search_alone(self, failure: Failure, lead: Judged) -> tuple[StepSearch, list[Row]]:
        """Go through the suspects rank by rank, and stop at the first rank that has an answer."""
        step = StepSearch(failure, [lead], self._trials)
        rows: list[Row] = []
        for rank in failure.suspects:
            if step.best is None and not self._trials.has_met_limit:
                more = [row for row in dict.fromkeys(self._rows(lead.keys_of(rank), lead)) if row not in rows]
                more.sort(key=lambda row: row.holds[0].build is not None)
                rows += more
                if failure.was_run:
                    step.search_sparingly(more)
        if step.best is None and not (failure.was_run and step.detours):
            patience = math.inf if failure.finding.severity is Severity.ERROR else _SETS_FOR_A_WARNING
            step.search(rows, group_count=len(self.groups), patience=patience)
        return step, rows

    def _rows(self, suspects: list[Key], lead: Judged) -> Iterator[Row]:
        for key in suspects:
            try:
                yield from self._catalogues[lead.start].rows(key, lead)
            except FetchError as error:
                self._trials.skipped.append(Skipped(f"the other releases of {key.name}", str(error)))

    def _take_a_step(self, lead: Judged) -> bool:
        """Search on one group, which is cheap, and only then ask the others."""
        failure = next(iter(lead.failures.values()))
        alone, rows = self._search_alone(failure, lead)
        if alone.best is None:
            detours = [
                attempt for attempt in alone.detours if (lead.start, attempt.groups[lead].holds) not in self._visited
            ]
            if not detours or self._trials.has_met_limit:
                self.tried = list(self._account(failure, lead, rows, alone))
                self.is_hemmed_in = alone.met_a_conflict or any(
                    map(self._catalogues[lead.start].is_bounded, lead.suspects(failure))
                )
                return False
            self._accept(min(detours, key=lambda attempt: attempt.cost), alone)
            return True
        if not alone.best.hold.build and self._pin_everywhere(failure, lead, rows, alone):
            return True
        self._accept(alone.best, alone)
        return True

    def _pin_everywhere(self, failure: Failure, lead: Judged, rows: Sequence[Row], alone: StepSearch) -> bool:
        assert alone.best
        together = StepSearch(failure, [lead, *(group for group in self.groups if group is not lead)], self._trials)
        together.attempt(alone.best.row, alone.best.position, past_limit=True)
        if together.best:
            self._accept(together.best, alone)
            return True
        shared_rows = [row for row in rows if not row.holds[0].build]
        together.search(shared_rows, group_count=1, patience=_SETS_FOR_ONE_PIN)
        if together.best:
            self._accept(together.best, together)
        return together.best is not None

    def _accept(self, attempt: TriedMove, step: StepSearch) -> None:
        ended_anywhere = [
            identity
            for before, after in attempt.groups.items()
            for identity in before.failures
            if identity not in after.failures
        ]
        lead = next(iter(attempt.groups))
        last_bad = None
        if not attempt.hold.build:
            last_bad = step.last_bad(attempt) or lead.packages[attempt.hold.key].version
        for before, after in attempt.groups.items():
            earlier = (self.reasons[before.start, hold] for hold in before.holds if hold.key == attempt.hold.key)
            findings = [*(identity for reason in earlier for identity in reason.findings), *ended_anywhere]
            self.reasons[after.start, attempt.hold] = Reason(tuple(dict.fromkeys(findings)), last_bad, attempt.row)
            self._visited.add((after.start, after.holds))
        self.groups = [attempt.groups.get(group, group) for group in self.groups]

    def _drop_needless_holds(self) -> None:
        """A later move may have done an earlier one's work. A pin that all groups share goes only if none needs it."""
        for hold in sorted({hold for group in self.groups for hold in group.holds}, key=str):
            without = {}
            holders = [group for group in self.groups if hold in group.holds]
            for group in holders:
                freed = self._trials.judge(group.start, group.holds - {hold})
                if freed and not freed.failures:
                    freed = self._trials.confirmed(freed)
                if freed and not freed.failures:
                    without[group] = freed
            is_shared = len(holders) == sum(hold.key in group.packages for group in self.groups)
            if len(without) == len(holders) or not is_shared:
                self.groups = [without.get(group, group) for group in self.groups]

    def bound_of(self, group: Judged, hold: Hold) -> str | None:
        """Return `<X` or `>=X` for a hold, if an installer would then pick a version without the fault."""
        row = self.reasons[group.start, hold].row
        if hold.build or hold not in row.holds:
            return None
        if not row.is_newer:
            position = row.holds.index(hold)
            return f"<{row.holds[position - 1].version}" if position else f"<{self.reasons[group.start, hold].last_bad}"
        if not self._trials.of_start(group.start).failures:
            return f">={hold.version}"  # It only shares the pin of a group that had the fault.
        newest = self._trials.judge(group.start, group.holding(row.holds[-1]), past_limit=True)
        return f">={hold.version}" if newest and not newest.failures else None

    def _account(self, failure: Failure, lead: Judged, rows: Sequence[Row], step: StepSearch) -> Iterator[str]:
        suspects = lead.suspects(failure)
        finding = failure.finding
        yield f"No move ends {finding.id} on {finding.group}."
        if failure.was_run:
            yield finding.message
        if not suspects:
            yield "None of its files belongs to a pip or conda package."
        for key in dict.fromkeys([*suspects, *(row.key for row in rows)]):
            own = [row for row in rows if row.key == key]
            title = f"{key.name} {lead.packages[key].version}"
            if own:
                count = sum(len(row.holds) for row in own)
                yield f"{title}: {sum(map(step.tried, own))} of its {count} other releases and builds were judged."
            else:
                yield f"{title} stays: {lead.start.why_fixed(key) or self._catalogues[lead.start].why_no_row(key)}."
