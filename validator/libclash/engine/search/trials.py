"""Judging a group with some packages held, once each, and no more often than the limit allows."""

import functools
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from libclash.engine import policy
from libclash.engine.analysis import Analysis
from libclash.engine.search import moves
from libclash.engine.search.start import Hold, Key, Start, by_key
from libclash.engine.session import Session
from libclash.engine.suspects import names_behind
from libclash.model.install_set import PackageKind
from libclash.model.results import Finding
from libclash.packages.sources.package import Package
from libclash.support import progress

_ATTEMPTS_PER_SET = 3
"""A version that cannot be installed costs a solve and no judging. That must end too."""


@dataclass(frozen=True, eq=False)
class Judged:
    """One group's set under some holds."""

    start: Start
    holds: frozenset[Hold]
    analysis: Analysis
    failures: dict[str, Finding]
    """By id: the findings at or above --fail-on."""

    @functools.cached_property
    def packages(self) -> dict[Key, Package]:
        return by_key(self.analysis.scene.prefix.packages)

    @functools.cached_property
    def moved(self) -> set[Key]:
        before = self.start.packages
        return {
            key
            for key, package in self.packages.items()
            if key in before and (package.version, package.build) != (before[key].version, before[key].build)
        }

    def suspects(self, finding: Finding) -> list[Key]:
        """Return the packages behind a finding, wheels first: moving one of those disturbs the least."""
        names = names_behind(finding, self.analysis.scene)
        found = [key for name in names for key in self.packages if canonicalize_name(key.name) == name]
        return sorted(found, key=lambda key: key.kind is not PackageKind.PIP)

    def holding(self, hold: Hold) -> frozenset[Hold]:
        return frozenset({hold, *(other for other in self.holds if other.key != hold.key)})


class Trials:
    def __init__(self, session: Session, limit: int, advance: progress.Advance) -> None:
        self._session = session
        self._limit = limit
        self._advance = advance
        self._known: dict[tuple[Start, frozenset[Hold]], Judged | None] = {}
        self._attempts = 0
        self.sets_judged = 0
        self.has_met_limit = False

    def of_start(self, start: Start) -> Judged:
        if not any(other.analysis is start.analysis for other, _ in self._known):
            self._count()
        judged = self._record(start, frozenset(), start.analysis)
        self._known[start, frozenset()] = judged
        return judged

    def judge(self, start: Start, holds: frozenset[Hold], *, past_limit: bool = False) -> Judged | None:
        """Return None if the set cannot be installed, or if the limit forbids another."""
        if (start, holds) not in self._known:
            is_spent = self.sets_judged >= self._limit or self._attempts >= self._limit * _ATTEMPTS_PER_SET
            if is_spent and not past_limit:
                self.has_met_limit = True
                return None
            self._attempts += 1
            with progress.task(f"Trying {', '.join(sorted(hold.spec for hold in holds))} on {start.target.group}"):
                self._known[start, holds] = self._judge(start, holds)
        return self._known[start, holds]

    def _judge(self, start: Start, holds: frozenset[Hold]) -> Judged | None:
        install_set = moves.moved(start, holds, self._session.reader)
        if install_set is None:
            return None
        self._count()
        judged = self._record(start, holds, self._session.judge(install_set, start.analysis.scene.request))
        # An order that can no longer be imported has not been mended.
        return judged if judged.analysis.absent.keys() <= start.analysis.absent.keys() else None

    def _count(self) -> None:
        self.sets_judged += 1
        self._advance(1)

    def _record(self, start: Start, holds: frozenset[Hold], analysis: Analysis) -> Judged:
        settings = self._session.settings
        findings = sorted((each.finding for each in analysis.judgements), key=lambda finding: -finding.severity.rank)
        failures = {
            finding.id: finding
            for finding in findings
            if finding.severity.rank >= settings.fail_on.rank and not policy.is_silenced(finding, settings)
        }
        return Judged(start, holds, analysis, failures)
