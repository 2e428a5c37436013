"""`smoke`: run each order and probe in a fresh process, and look into those that fail."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from typing import TypeVar

from libclash.commands.check import check
from libclash.commands.smoke import cases, probes, subjects, workloads
from libclash.commands.smoke.cases import RunCase
from libclash.commands.smoke.diagnose import diagnose
from libclash.commands.smoke.processes import Supervisor
from libclash.commands.smoke.runner import RunAttempt, Runner
from libclash.commands.smoke.script import OWN_CODE
from libclash.engine.session import Session
from libclash.knowledge.runtimes import MASKING_VARIABLE
from libclash.model.request import Request
from libclash.model.results import Outcome, Report, Run, Skipped, Verdict
from libclash.model.settings.smoke import SmokeSettings
from libclash.support import progress
from libclash.support.errors import UsageError

_MOST_DEFAULT_JOBS = 8
_LONGEST_TIMEOUT = 1_000_000
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_large_fill = threading.Lock()
"""Each takes 2 GiB. Several at once could get one killed for memory, which would look like a crash."""


@dataclass(frozen=True)
class SmokeOptions:
    """What is not given comes from the `[smoke]` settings."""

    run: str | None = None
    timeout: float | None = None
    kernels: bool = False
    repeat: int | None = None
    jobs: int | None = None


def smoke(request: Request, session: Session, options: SmokeOptions | None = None) -> Report:
    """Run the orders. With nothing to run, the report has no runs, does not pass, and says why in `skipped`."""
    settings = session.settings
    chosen = _merge(settings.smoke, options or SmokeOptions())
    prepared = subjects.prepare(request, session)
    skipped = prepared.skipped
    supervisor = Supervisor()
    with _pool(chosen.jobs or min(os.cpu_count() or 1, _MOST_DEFAULT_JOBS), supervisor) as pool:
        planned = [case for subject in prepared.ready for case in _plan(subject, chosen, supervisor, skipped)]
        repeated = [case for case in planned for _ in range(chosen.repeat)]
        attempts = _each(pool, "Running the smoke tests", _attempt, repeated)
        results = []
        for index, case in enumerate(planned):
            own_attempts = attempts[index * chosen.repeat : (index + 1) * chosen.repeat]
            if all(attempt.lacks_call and not attempt.failed for attempt in own_attempts):
                skipped.append(_lacking_call(_conclude(case, own_attempts)))
            else:
                results.append((case, own_attempts))
        runs = _each(pool, "Diagnosing failures", lambda result: _conclude(*result), results)
    skipped += filter(None, (_lacking_work(run, chosen) for run in runs))
    passed = bool(runs) and all(run.outcome is Outcome.PASSED for run in runs) and not prepared.broken
    unique = tuple(dict.fromkeys(skipped))
    packages = check.judged_packages([subject.analysis for subject in prepared.ready])
    return Report(
        "smoke",
        passed and not (settings.strict and unique),
        unique,
        runs=tuple(runs),
        packages=packages,
        strict=settings.strict,
    )


def _merge(stored: SmokeSettings, options: SmokeOptions) -> SmokeSettings:
    given = {name: value for name, value in asdict(options).items() if value is not None and value is not False}
    chosen = replace(stored, **given)
    if not 0 < chosen.timeout <= _LONGEST_TIMEOUT:
        raise UsageError(f"the timeout must be above 0 and at most {_LONGEST_TIMEOUT} seconds, not {chosen.timeout:g}")
    for name, count in (("repeat", chosen.repeat), ("jobs", chosen.jobs)):
        if count is not None and count < 1:
            raise UsageError(f"{name} must be at least 1, not {count}")
    codes = {f"the workload of {name}": code for name, code in chosen.workloads.items()} | {OWN_CODE: chosen.run or ""}
    for label, code in codes.items():
        try:
            compile(code, label, "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            raise UsageError(f"{label} is not valid Python: {error}") from error
    return chosen


@contextlib.contextmanager
def _pool(jobs: int, supervisor: Supervisor) -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(jobs)
    try:
        yield pool
    finally:
        supervisor.stop()
        pool.shutdown(cancel_futures=True)


def _each(
    pool: ThreadPoolExecutor, description: str, function: Callable[[_Item], _Result], items: Sequence[_Item]
) -> list[_Result]:
    with progress.task(description, len(items)) as advance:

        def counted(item: _Item) -> _Result:
            result = function(item)
            advance(1)
            return result

        return list(pool.map(counted, items))


def _plan(
    subject: subjects.SmokeSubject, chosen: SmokeSettings, supervisor: Supervisor, skipped: list[Skipped]
) -> list[RunCase]:
    runner = Runner(subject.environment, chosen.timeout, supervisor)
    planned = cases.order_cases(subject, runner, chosen.run, chosen.workloads)
    if not planned and not subject.analysis.absent:
        skipped.append(Skipped(f"the orders in {subject.name}", "it has no native modules; name others with --order"))
    if chosen.kernels:
        planned += cases.probe_cases(subject, runner, skipped)
    return planned


def _attempt(case: RunCase) -> RunAttempt:
    with _large_fill if case.probe == probes.FILL else contextlib.nullcontext():
        return case.runner.attempt(case.script)


def _conclude(case: RunCase, attempts: Sequence[RunAttempt]) -> Run:
    failures = [attempt for attempt in attempts if attempt.failed]
    shown = (failures or attempts)[0]
    return Run(
        case.subject.name,
        case.script.imports,
        case.probe,
        shown.outcome,
        shown.signal,
        shown.loaded,
        shown.output,
        group=case.subject.analysis.assembly.layout.group,
        device=case.device,
        message=_message(shown),
        stack=shown.stack,
        seconds=round(shown.seconds, 3),
        attempts=len(attempts),
        failures=len(failures),
        predicted=case.predicted,
        disagrees=case.predicted is (Verdict.OK if failures else Verdict.FAILS),
        masked_by=shown.masked_by,
        diagnosis=diagnose(case, shown) if failures else None,
    )


def _message(attempt: RunAttempt) -> str:
    """Return one line on how an attempt ended. Empty for a plain pass."""
    clauses = []
    if attempt.failed:
        what = attempt.error or attempt.signal or f"No end after {attempt.seconds:.3g} s"
        clauses.append(f"{what}, in {attempt.step.label}")
    elif attempt.refusal:
        clauses.append(f"raised {attempt.refusal}")
    if attempt.masked_by:
        clauses.append(f"{', '.join(attempt.masked_by)} set {MASKING_VARIABLE}")
    return " ".join("; ".join(clauses).split())


def _lacking_call(run: Run) -> Skipped:
    """A version without the function has not refused the call cleanly: it was never made."""
    return Skipped(f"{run.title} in {run.environment}", f"this version lacks the call: it {run.message}")


def _lacking_work(run: Run, chosen: SmokeSettings) -> Skipped | None:
    """Return a note if a predicted clash was not put to the test, because bare imports start no threads."""
    passed_against_prediction = run.outcome is Outcome.PASSED and run.predicted in (Verdict.RISK, Verdict.FAILS)
    if chosen.run is not None or not passed_against_prediction:
        return None
    idle = [name for name in run.imports if not workloads.for_order((name,), chosen.workloads)]
    if not idle:
        return None
    why = "there is no workload for it, so it was only imported; give one with --run or [smoke.workloads]"
    return Skipped(f"parallel work in {', '.join(idle)}", why)
