"""Making the runs of some environments: the orders and probes first, and then the modules below each top level."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from libclash.commands.smoke import cases, excuses, probes
from libclash.commands.smoke.cases import RunCase
from libclash.commands.smoke.modules import Surface
from libclash.commands.smoke.processes import Supervisor
from libclash.commands.smoke.runner import RunAttempt, Runner
from libclash.commands.smoke.subjects import SmokeSubject
from libclash.commands.smoke.sweep import Swept, sweep
from libclash.installs.envs.make import Installed
from libclash.model.results import Severity, Skipped, Verdict
from libclash.model.settings.smoke import SmokeSettings
from libclash.support import progress

_MOST_DEFAULT_JOBS = 8
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_large_fill = threading.Lock()
"""Each takes 2 GiB. Several at once could get one killed for memory, which would look like a crash."""


class Result(NamedTuple):
    case: RunCase
    attempts: list[RunAttempt]

    @property
    def shown(self) -> RunAttempt:
        """The first attempt that failed, or else the first."""
        return next((attempt for attempt in self.attempts if attempt.failed), self.attempts[0])

    @property
    def may_be_the_emulators(self) -> bool:
        """Whether a failure may be the emulator's own, since the prediction does not share it.

        Wine is not Windows. qemu runs the real loader, but on a system that has only a C library and starts no program.
        """
        subject = self.case.subject
        if subject.emulator is None or self.case.predicted is Verdict.FAILS:
            return False
        findings = (judgement.finding for judgement in subject.analysis.judgements)
        if self.case.predicted is None and any(finding.severity is Severity.ERROR for finding in findings):
            return False
        error = self.shown.error
        lacks_a_system = bool(excuses.missing_library(error)) or "Exec format error" in error
        return subject.environment.launcher.is_windows or lacks_a_system


@dataclass
class Results:
    runs: list[Result] = field(default_factory=list)
    sweeps: list[tuple[SmokeSubject, Swept]] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


@contextlib.contextmanager
def opened(chosen: SmokeSettings) -> Iterator["Lab"]:
    """No process outlives the block."""
    supervisor = Supervisor()
    pool = ThreadPoolExecutor(chosen.jobs or min(os.cpu_count() or 1, _MOST_DEFAULT_JOBS))
    with tempfile.TemporaryDirectory(prefix="libclash-", ignore_cleanup_errors=True) as scratch:
        try:
            yield Lab(chosen, supervisor, pool, Path(scratch))
        finally:
            supervisor.stop()
            pool.shutdown(cancel_futures=True)


@dataclass(frozen=True)
class Lab:
    chosen: SmokeSettings
    _supervisor: Supervisor
    _pool: ThreadPoolExecutor
    _scratch: Path

    def runner(self, environment: Installed) -> Runner:
        return Runner(environment, self.chosen.timeout, self._supervisor, self._scratch / "bytecode")

    def each(self, description: str, function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
        with progress.task(description, len(items)) as advance:

            def counted(item: _Item) -> _Result:
                result = function(item)
                advance(1)
                return result

            return list(self._pool.map(counted, items))

    def attempted(self, planned: Sequence[RunCase]) -> list[Result]:
        repeat = self.chosen.repeat
        attempts = self.each("Running the smoke tests", _attempt, [case for case in planned for _ in range(repeat)])
        return [Result(case, attempts[index * repeat : (index + 1) * repeat]) for index, case in enumerate(planned)]

    def run(self, subjects: Sequence[SmokeSubject]) -> Results:
        results = Results()
        runners = {subject: self.runner(subject.environment) for subject in subjects}
        surfaces = {subject: cases.surfaces_to_sweep(subject, self.chosen.run) for subject in subjects}
        planned = [
            case
            for subject in subjects
            for case in self._plan(subject, runners[subject], surfaces[subject], results.skipped)
        ]
        results.runs = self.attempted(planned)
        stopped = {
            (case.subject, case.script.imports)
            for case, attempts in results.runs
            if any(attempt.failed and not case.probe and attempt.step.is_import for attempt in attempts)
        }
        waiting = [
            (subject, surface)
            for subject in subjects
            for surface in surfaces[subject]
            if (subject, (surface.top,)) not in stopped
        ]

        def swept(item: tuple[SmokeSubject, Surface]) -> tuple[SmokeSubject, Swept]:
            subject, surface = item
            return subject, sweep(surface, runners[subject], subject.analysis.scene)

        results.sweeps = self.each("Importing the modules of each package", swept, waiting)
        for subject, found in results.sweeps:
            for script, attempt in found.failures:
                if (subject, script.imports) not in stopped:
                    results.runs.append(Result(RunCase(subject, runners[subject], script, lambda _: ()), [attempt]))
        return results

    def _plan(
        self, subject: SmokeSubject, runner: Runner, surfaces: list[Surface], skipped: list[Skipped]
    ) -> list[RunCase]:
        planned = cases.order_cases(subject, runner, self.chosen, surfaces)
        if not planned and not surfaces and not subject.analysis.absent:
            skipped.append(Skipped(f"the orders in {subject.name}", "it has no modules; name some with --order"))
        if self.chosen.kernels:
            planned += cases.probe_cases(subject, runner, skipped)
        return planned


def _attempt(case: RunCase) -> RunAttempt:
    with _large_fill if case.probe == probes.FILL else contextlib.nullcontext():
        return case.runner.attempt(case.script)
