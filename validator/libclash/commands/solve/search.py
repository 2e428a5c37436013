"""The whole search: one finding after another, until no group has any."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from libclash.commands.solve.step import StepSearch, TriedMove
from libclash.engine.search.rows import Catalogue, Row
from libclash.engine.search.start import Hold, Start
from libclash.engine.search.trials import Judged, Trials
from libclash.model.results import Finding

_SETS_FOR_ONE_PIN = 15
"""How many sets go into looking for one pin that suits every group, before each gets its own."""


@dataclass(frozen=True)
class Reason:
    """Why a package is held."""

    findings: tuple[str, ...]
    last_bad: str | None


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
        """Return whether every group is rid of its failing findings."""
        while any(group.failures for group in self.groups):
            if not self._take_a_step(next(group for group in self.groups if group.failures)):
                return False
        self._drop_needless_holds()
        return True

    def _take_a_step(self, lead: Judged) -> bool:
        """Search on one group, which is cheap, and only then ask the others."""
        finding = next(iter(lead.failures.values()))
        rows = self._catalogues[lead.start].rows(finding, lead)
        alone = StepSearch(finding, [lead], self._trials)
        alone.search(rows, group_count=len(self.groups))
        if alone.best is None:
            detours = [
                attempt for attempt in alone.detours if (lead.start, attempt.groups[lead].holds) not in self._visited
            ]
            if not detours or self._trials.has_met_limit:
                self.tried = list(self._account(finding, lead, rows, alone))
                has_untried = any(alone.tried(row) < len(row.holds) for row in rows)
                self.is_hemmed_in = has_untried or any(
                    map(self._catalogues[lead.start].is_bounded, lead.suspects(finding))
                )
                return False
            self._accept(min(detours, key=lambda attempt: attempt.cost), alone)
            return True
        if not alone.best.hold.build and self._pin_everywhere(finding, lead, rows, alone):
            return True
        self._accept(alone.best, alone)
        return True

    def _pin_everywhere(self, finding: Finding, lead: Judged, rows: Sequence[Row], alone: StepSearch) -> bool:
        assert alone.best
        together = StepSearch(finding, [lead, *(group for group in self.groups if group is not lead)], self._trials)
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
            self.reasons[after.start, attempt.hold] = Reason(tuple(dict.fromkeys(findings)), last_bad)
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
                    without[group] = freed
            is_shared = len(holders) == sum(hold.key in group.packages for group in self.groups)
            if len(without) == len(holders) or not is_shared:
                self.groups = [without.get(group, group) for group in self.groups]

    def _account(self, finding: Finding, lead: Judged, rows: Sequence[Row], step: StepSearch) -> Iterator[str]:
        suspects = lead.suspects(finding)
        yield f"No move ends {finding.id} on {finding.group}."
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
