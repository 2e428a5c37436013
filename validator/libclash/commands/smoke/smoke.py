"""`smoke`: run each order and probe in a fresh process, import what users import, and look into what fails."""

import shlex
from collections.abc import Iterable
from dataclasses import replace

from libclash.commands.smoke import excuses, lab, notices, subjects, workloads
from libclash.commands.smoke.diagnose import diagnose
from libclash.commands.smoke.lab import Result, Results
from libclash.commands.smoke.options import SmokeOptions, merge
from libclash.commands.smoke.prover import RunProver
from libclash.engine import policy
from libclash.engine.prediction import judged_packages
from libclash.engine.search import bounds
from libclash.engine.session import Session
from libclash.model.request import Request
from libclash.model.results import OptionalModules, Outcome, Report, Run, Skipped, Verdict
from libclash.model.settings.smoke import SmokeSettings


def smoke(request: Request, session: Session, options: SmokeOptions | None = None) -> Report:
    """Run the orders. With nothing to run, the report has no runs, does not pass, and says why in `skipped`."""
    settings = session.settings
    chosen = merge(settings.smoke, options or SmokeOptions())
    if chosen.bounds:
        bounds.refuse_projects(request)
    prepared = subjects.prepare(request, session, emulate=chosen.emulate)
    skipped = prepared.skipped
    analyses = [subject.analysis for subject in prepared.ready]
    with lab.opened(chosen) as laboratory:
        results = laboratory.run(prepared.ready)
        skipped += [*results.skipped, *notices.skipped(results)]
        runs = conclude(results, laboratory, skipped)
        found = notices.findings(results) + [notices.of_emulated_failure(run) for run in runs if run.is_warning]
        tried = None
        if chosen.bounds and analyses:
            with RunProver.opened(laboratory) as prover:
                bounded = bounds.search(analyses, request, session, prover.of_package)
            found += bounded.findings
            skipped += bounded.skipped
            tried = tuple(bounded.tried)
    skipped += filter(None, (_lacking_work(run, chosen) for run in runs))
    unique = tuple(dict.fromkeys(skipped))
    findings = policy.apply(found, settings, ())
    has_run = bool(runs) and not any(run.fails for run in runs) and not prepared.broken
    return Report(
        "smoke",
        has_run and policy.passes(findings, gaps(unique), settings),
        unique,
        findings or None,
        runs=tuple(runs),
        packages=judged_packages(analyses),
        fail_on=settings.fail_on,
        strict=settings.strict,
        bounds=tried,
    )


def gaps(skipped: Iterable[Skipped]) -> list[Skipped]:
    """Return what --strict objects to. No machine could import every optional module."""
    return [item for item in skipped if not isinstance(item, OptionalModules)]


def conclude(results: Results, laboratory: lab.Lab, skipped: list[Skipped]) -> list[Run]:
    """Return the runs, each failure with its diagnosis. What turns out not to have been tested goes into `skipped`."""
    tested = []
    for result in results.runs:
        unbuilt = excuses.unbuilt_requirement(result.shown.raised, result.shown.output, result.case.subject.analysis)
        if all(attempt.lacks_call and not attempt.failed for attempt in result.attempts):
            # A version without the function has not refused the call cleanly: it was never made.
            run = _run_of(result)
            skipped.append(
                Skipped(f"{run.title} in {run.environment}", f"this version lacks the call: it {run.message}")
            )
        elif unbuilt:
            title = f"import {', '.join(result.case.script.imports)} in {result.case.subject.name}"
            skipped.append(Skipped(title, f"it needs {unbuilt}, which would have to be built"))
        else:
            tested.append(result)
    runs = laboratory.each("Diagnosing failures", lambda result: _diagnosed(result, laboratory.chosen), tested)
    return _with_modules(runs, results)


def _with_modules(runs: list[Run], results: Results) -> list[Run]:
    """List the modules that were imported under the run of their top level. Loose ones get a run of their own."""
    positions = {(run.environment, run.imports): position for position, run in enumerate(runs) if not run.probe}
    for subject, swept in results.sweeps:
        modules = tuple(dict.fromkeys(swept.imported))
        position = positions.get((subject.name, (swept.surface.top or "",)))
        if position is None and modules:
            position = positions.get((subject.name, modules[:1]))
        if position is not None:
            runs[position] = replace(runs[position], modules=(*runs[position].modules, *modules))
        elif modules:
            seconds = round(sum(attempt.seconds for attempt in swept.attempts), 3)
            run = Run(subject.name, modules[:1], None, Outcome.PASSED, None, swept.attempts[0].loaded, seconds=seconds)
            runs.append(replace(run, group=subject.group, modules=modules[1:], emulator=subject.emulator))
    return runs


def _diagnosed(result: Result, chosen: SmokeSettings) -> Run:
    run = _run_of(result)
    if not result.shown.failed:
        return run
    diagnosis = diagnose(result.case, result.shown)
    return replace(run, diagnosis=replace(diagnosis, solve=_solve_command(result, chosen)))


def _solve_command(result: Result, chosen: SmokeSettings) -> str | None:
    """Return the command that looks for versions which run, if any package of the environment can move."""
    subject = result.case.subject
    analysis = subject.analysis
    request = analysis.scene.request if subject.orders_given else replace(analysis.scene.request, orders=())
    packages = (package for package in analysis.scene.prefix.packages if package.installer)
    can_move = any(not analysis.is_given_as_file(package.name) for package in packages)
    if result.case.probe or subject.emulator or request.building or not can_move:
        return None
    own_code = f" --run {shlex.quote(chosen.run)}" if chosen.run else ""
    here = request.only(analysis.assembly.layout.platform, analysis.assembly.layout.python)
    words = (request if analysis.assembly.layout.root else here).arguments()
    return f"libclash solve {words}".rstrip() + f" --smoke{own_code}"


def _run_of(result: Result) -> Run:
    case = result.case
    shown = result.shown
    failures = sum(attempt.failed for attempt in result.attempts)
    return Run(
        case.subject.name,
        case.script.imports,
        case.probe,
        shown.outcome,
        shown.signal,
        shown.loaded,
        shown.output,
        group=case.subject.group,
        device=case.device,
        message=shown.message,
        stack=shown.stack,
        seconds=round(shown.seconds, 3),
        attempts=len(result.attempts),
        failures=failures,
        predicted=case.predicted,
        disagrees=case.predicted is (Verdict.OK if failures else Verdict.FAILS),
        masked_by=shown.masked_by,
        emulator=case.subject.emulator,
        is_warning=bool(failures) and result.may_be_the_emulators,
    )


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
