"""Judging a group with some packages held, once each, and no more often than the limit allows."""

import functools
import gc
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from packaging.utils import canonicalize_name

from libclash.engine import policy
from libclash.engine.analysis import Analysis
from libclash.engine.search import moves
from libclash.engine.search.start import Hold, Key, Start, by_key, requirements_of
from libclash.engine.session import Session
from libclash.engine.suspects import names_behind
from libclash.model.install_set import InstallSet, PackageKind
from libclash.model.results import Finding, Skipped
from libclash.support import progress
from libclash.support.errors import FetchError, TargetError

_ATTEMPTS_PER_SET = 3
"""A version that cannot be installed costs a solve and no judging. That must end too."""
_SETS_PER_SESSION = 3


class Failure(NamedTuple):
    """A finding that makes a set bad."""

    finding: Finding
    suspects: tuple[tuple[str, ...], ...]
    """The names of the packages of which another version may end it. Each rank is likelier than the next."""
    was_run: bool = False
    fail_alone: frozenset[str] = frozenset()
    """The packages on the stack of a run that cannot even be imported by themselves."""


class Prover(Protocol):
    """Runs a set."""

    def failures(self, analysis: Analysis, *, whole: bool) -> list[Failure] | None:
        """Return None if the set is not run here. Unless `whole`, only what has failed in some set is run."""


class Member(NamedTuple):
    """What the search needs to know of a package in a set."""

    version: str
    build: str
    sha256: str | None
    requires: tuple[Key, ...]


@dataclass(frozen=True, eq=False)
class Judged:
    """One group's set under some holds. It keeps no file and no process, so memory stays flat from set to set."""

    start: Start
    holds: frozenset[Hold]
    install_set: InstallSet
    packages: dict[Key, Member]
    failures: dict[str, Failure]
    """By the id of the finding."""
    was_run: bool = False

    @functools.cached_property
    def moved(self) -> set[Key]:
        before = self.start.packages
        return {
            key
            for key, member in self.packages.items()
            if key in before and (member.version, member.build) != (before[key].version, before[key].build)
        }

    def keys_of(self, names: Iterable[str]) -> list[Key]:
        """Return the packages of these names, wheels first: moving one of those disturbs the least."""
        found = [key for name in names for key in self.packages if canonicalize_name(key.name) == name]
        return sorted(found, key=lambda key: key.kind is not PackageKind.PIP)

    def suspects(self, failure: Failure) -> list[Key]:
        return [key for rank in failure.suspects for key in self.keys_of(rank)]

    def holding(self, hold: Hold) -> frozenset[Hold]:
        return frozenset({hold, *(other for other in self.holds if other.key != hold.key)})


class Trials:
    def __init__(
        self,
        session: Session,
        counts: Callable[[Finding], bool],
        prover: Prover | None = None,
        limit: float = math.inf,
        advance: progress.Advance = lambda _: None,
    ) -> None:
        """A set is bad if it has a finding that `counts`. With a prover, one that has none must also run."""
        self._session = session
        self._counts = counts
        self._prover = prover
        self._limit = limit
        self._advance = advance
        self._known: dict[tuple[Start, frozenset[Hold]], Judged | None] = {}
        self._at_start: dict[int, Judged] = {}
        self._confirmed: set[Judged] = set()
        self._attempts = 0
        self._sets_in_session = 0
        self.sets_judged = 0
        self.has_met_limit = False
        self.skipped: list[Skipped] = []
        """The sets that could not be fetched or installed."""

    def of_start(self, start: Start) -> Judged:
        """Starts that differ only in their bounds share one judgement."""
        if id(start.analysis) not in self._at_start:
            self._count()
            self._at_start[id(start.analysis)] = self._record(start, frozenset(), start.analysis, whole=True)
        judged = self._known[start, frozenset()] = replace(self._at_start[id(start.analysis)], start=start)
        self._confirmed.add(judged)
        return judged

    def judge(
        self, start: Start, holds: frozenset[Hold], *, past_limit: bool = False, whole: bool = False
    ) -> Judged | None:
        """Return None if the set cannot be installed, or if the limit forbids another."""
        if (start, holds) not in self._known:
            is_spent = self.sets_judged >= self._limit or self._attempts >= self._limit * _ATTEMPTS_PER_SET
            if is_spent and not past_limit:
                self.has_met_limit = True
                return None
            self._attempts += 1
            title = f"{', '.join(sorted(hold.spec for hold in holds))} on {start.target.group}"
            try:
                with progress.task(f"Trying {title}"):
                    self._known[start, holds] = self._judge(start, holds, whole)
            except (FetchError, TargetError) as error:
                self._known[start, holds] = None
                self.skipped.append(Skipped(title, str(error)))
        return self._known[start, holds]

    def _renew_session(self) -> None:
        """A Session keeps every package that it has read. The new one knows only those of the starts."""
        self._session = Session(self._session.settings, offers_solve=False)
        for judged in self._at_start.values():
            assembly = judged.start.analysis.assembly
            for source in (*assembly.named, *assembly.dependencies):
                self._session.reader.add(source)
        self._sets_in_session = 0
        gc.collect()

    def analysis_of(self, judged: Judged) -> Analysis:
        if not judged.holds:
            return judged.start.analysis
        return self._session.judge(judged.install_set, judged.start.analysis.scene.request)

    def confirmed(self, judged: Judged) -> Judged:
        """Return a good set after all of its runs. The search makes only those that have failed before."""
        if self._prover is None or judged in self._confirmed:
            return judged
        whole = self._record(judged.start, judged.holds, self.analysis_of(judged), whole=True)
        if whole.failures:
            # There is now more to run, which the sets that seemed good may not pass.
            self._known = {key: other for key, other in self._known.items() if other is None or other.failures}
        self._known[judged.start, judged.holds] = whole
        self._confirmed.add(whole)
        return whole

    def _judge(self, start: Start, holds: frozenset[Hold], whole: bool) -> Judged | None:
        if self._sets_in_session >= _SETS_PER_SESSION:
            self._renew_session()
        install_set = moves.moved(start, holds, self._session.reader)
        if install_set is None:
            return None
        analysis = self._session.judge(install_set, start.analysis.scene.request)
        self._count()
        self._sets_in_session += 1
        # An order that can no longer be imported has not been mended.
        if not analysis.absent.keys() <= start.analysis.absent.keys():
            return None
        return self._record(start, holds, analysis, whole=whole)

    def _count(self) -> None:
        self.sets_judged += 1
        self._advance(1)

    def _record(self, start: Start, holds: frozenset[Hold], analysis: Analysis, *, whole: bool) -> Judged:
        findings = sorted((each.finding for each in analysis.judgements), key=lambda finding: -finding.severity.rank)
        failures = [
            Failure(finding, (tuple(names_behind(finding, analysis.scene)),))
            for finding in findings
            if self._counts(finding) and not policy.is_silenced(finding, self._session.settings)
        ]
        # What the prediction rules out is never installed.
        ran = self._prover.failures(analysis, whole=whole) if self._prover and not failures else None
        members = {
            key: Member(package.version, package.build, package.sha256, tuple(dict(requirements_of(package))))
            for key, package in by_key(analysis.scene.prefix.packages).items()
        }
        by_id = {failure.finding.id: failure for failure in (*failures, *(ran or ()))}
        return Judged(start, holds, analysis.assembly.install_set, members, by_id, was_run=ran is not None)
