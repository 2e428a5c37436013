"""`fix`: plan, rewrite in a scratch folder, check again, and only then let the result take its place."""

import functools
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from libclash.commands.check import check
from libclash.commands.fix import in_place, keeping, trial
from libclash.commands.fix.plan import Plan, Problem, RefusedError
from libclash.commands.fix.planners import PLANNERS
from libclash.commands.fix.search import RepairJob, search
from libclash.commands.fix.trial import Mend, Trial
from libclash.commands.solve import mended
from libclash.engine import policy
from libclash.engine.analysis import Analysis
from libclash.engine.rules.scene import Judgement
from libclash.engine.session import Session
from libclash.model.request import Request
from libclash.model.results import Finding, Repair, RepairStatus, Report, Severity, Skipped
from libclash.model.settings import Settings
from libclash.packages.sources.package import Form, Package
from libclash.support import files
from libclash.support.errors import LibclashError, UsageError


@dataclass(frozen=True)
class FixOptions:
    output: Path | None = None
    dry_run: bool = False
    in_place: bool = False
    undo: bool = False
    drop_certificates: bool = False
    keep: tuple[str, ...] = ()
    """The packages whose copy of a library stays."""


def fix(request: Request, settings: Settings, options: FixOptions) -> Report:
    """The report's findings and orders are those of the result; in a dry run, those of the input."""
    changes_folders = options.in_place or options.undo or request.building
    if options.undo and (options.output or request.building):
        raise UsageError("--undo restores an environment, so it takes neither -o nor --building")
    if options.undo and options.keep:
        raise UsageError("--undo restores every copy, so it does not take --keep")
    if not (options.output or options.dry_run or changes_folders):
        raise UsageError("fix needs -o DIR for mended packages, --in-place for an environment, or --dry-run")
    to_lock = []
    if changes_folders and not options.dry_run:
        to_lock = in_place.folders_of(request)
    try:
        with in_place.locked(to_lock):
            if options.undo:
                return _undo(request, settings, options)
            return mend(request, Session(settings), options)
    except OSError as error:
        message = f"cannot write {error.filename or 'the result'}: {error.strerror or error}."
        if options.in_place and not options.undo:
            message += " Run the command again to finish, or with --undo."
        raise LibclashError(message) from error


def _undo(request: Request, settings: Settings, options: FixOptions) -> Report:
    repairs, skipped = in_place.undo(in_place.folders_needed_by("--undo", request), dry_run=options.dry_run)
    analyses = Session(settings).judge_all(request)
    return replace(_report(analyses, settings, repairs, skipped), artifacts=())


def mend(request: Request, session: Session, options: FixOptions) -> Report:
    """`fix` without its checks of the options and its lock. Enough for a caller that only writes new packages."""
    repairs = _finish_interrupted(request, options)
    analyses = session.judge_all(request)
    keeping.require_copies(options.keep, analyses)
    jobs, skipped = _jobs(analyses, session.settings, options)
    attempt = functools.partial(
        trial.attempt, analyses, session, dry_run=options.dry_run, drop_certificates=options.drop_certificates
    )
    with tempfile.TemporaryDirectory(prefix="libclash-") as scratch:
        with files.naming(Path(scratch)):
            result = search([job for _, job in jobs], attempt, Path(scratch)) or Trial(analyses)
        name_groups = len({finding.group for finding, _ in jobs}) > 1
        repairs += [_outcome(finding, job, options, name_group=name_groups) for finding, job in jobs]
        report = _report(result.analyses, session.settings, repairs, skipped)
        artifacts = result.publish(options.output, keep_undo=not request.building)
    snippets = mended.snippets(analyses, result.analyses, artifacts)
    return replace(report, artifacts=tuple(map(str, artifacts)), snippets=snippets)


def _finish_interrupted(request: Request, options: FixOptions) -> list[Repair]:
    folders = []
    if options.in_place:
        folders = in_place.folders_needed_by("--in-place", request)
    elif request.building:
        folders = in_place.folders_of(request)
    if options.dry_run:
        return []
    return in_place.finish_interrupted(folders)


def _jobs(
    analyses: Sequence[Analysis], settings: Settings, options: FixOptions
) -> tuple[list[tuple[Finding, RepairJob]], list[Skipped]]:
    """Return a job for each finding that has a plan or a refusal, and the repairs that need another option."""
    jobs = []
    skipped = []
    for analysis in analyses:
        for judgement in _to_mend(analysis, settings):
            finding = judgement.finding
            try:
                plans = _plans(analysis, judgement, options)
            except RefusedError as refusal:
                jobs.append((finding, RepairJob([], refusals=[str(refusal)])))
                continue
            if plans:
                jobs.append((finding, RepairJob([Mend(analysis, finding, plan) for plan in plans])))
                continue
            flag = _flag_that_would_help(analysis, judgement, options)
            if flag:
                skipped.append(Skipped(f"the repair of {finding.id}", f"it needs {flag}"))
    return jobs, skipped


def _to_mend(analysis: Analysis, settings: Settings) -> Iterator[Judgement]:
    """Yield the findings that have a planner: warnings and errors, and notes if those would fail the run."""
    least_rank = min(settings.fail_on.rank, Severity.WARNING.rank)
    for judgement in analysis.judgements:
        finding = judgement.finding
        matters = finding.severity.rank >= least_rank and not policy.is_silenced(finding, settings)
        if matters and finding.rule in PLANNERS:
            yield judgement


def _plans(analysis: Analysis, judgement: Judgement, options: FixOptions) -> list[Plan]:
    @functools.cache
    def is_named_folder(path: Path) -> bool:
        return path.is_dir() and any(source.path == path for source in analysis.assembly.named)

    def may_change(package: Package) -> bool:
        if not package.judged:
            return False
        if package.form in (Form.WHEEL, Form.CONDA):
            return options.output is not None or (options.dry_run and not options.in_place)
        return is_named_folder(package.origin) and (options.in_place or package.form is Form.BUILDING)

    problem = Problem(judgement.finding, analysis.scene, may_change, judgement.failures, options.keep)
    return PLANNERS[judgement.finding.rule](problem)


def _flag_that_would_help(analysis: Analysis, judgement: Judgement, options: FixOptions) -> str | None:
    """Return the option that would let a finding be mended, for one that has no plan as things are."""
    wider_options = {"--in-place": replace(options, in_place=True), "-o DIR": replace(options, output=Path())}
    for flag, wider in wider_options.items():
        try:
            if wider != options and _plans(analysis, judgement, wider):
                return flag
        except RefusedError:
            continue
    return None


def _outcome(finding: Finding, job: RepairJob, options: FixOptions, *, name_group: bool) -> Repair:
    """Return what the report says of a job. A refusal lists the steps of the best plan."""
    where = f"[{finding.group}] " if name_group else ""
    if job.mend:
        status = RepairStatus.PLANNED if options.dry_run else RepairStatus.DONE
        return Repair(finding.id, status, where + job.mend.plan.proof, tuple(map(str, job.mend.plan.steps)))
    steps = job.mends[0].plan.steps if job.mends else ()
    why = "; ".join(dict.fromkeys(job.refusals))
    return Repair(finding.id, RepairStatus.REFUSED, where + why, tuple(map(str, steps)))


def _report(
    analyses: Sequence[Analysis], settings: Settings, repairs: Sequence[Repair], skipped: Sequence[Skipped]
) -> Report:
    report = check.report(analyses, settings)
    skipped = tuple(dict.fromkeys((*report.skipped, *skipped)))
    has_refusal = any(repair.status is RepairStatus.REFUSED for repair in repairs)
    passed = not has_refusal and not (settings.strict and skipped)
    return replace(report, command="fix", passed=passed, skipped=skipped, repairs=tuple(dict.fromkeys(repairs)))
