"""`fix`: plan, rewrite in a scratch folder, check again, and only then let the result take its place."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from libclash.analysis import check, policy
from libclash.analysis.analysis import Analysis
from libclash.analysis.session import Session
from libclash.errors import LibclashError, TargetError, UsageError
from libclash.repair import journal, staging, trial
from libclash.repair.plan import Case, Plan, RefusedError
from libclash.repair.planners import PLANNERS
from libclash.repair.trial import Mend, Trial
from libclash.request import Request
from libclash.resolve.sets import active_environment
from libclash.results import Finding, Repair, RepairStatus, Report, Severity, Skipped
from libclash.settings import Settings
from libclash.sources.package import Form, Package


@dataclass(frozen=True)
class FixOptions:
    output: Path | None = None
    dry_run: bool = False
    in_place: bool = False
    undo: bool = False
    drop_certificates: bool = False


@dataclass
class _Job:
    """A finding with its plans, best first, and what has become of it."""

    before: Analysis
    finding: Finding
    plans: list[Plan]
    chosen: Plan | None = None
    refusals: list[str] = field(default_factory=list)

    def mend(self, plan: Plan) -> Mend:
        return Mend(self.before, self.finding, plan)

    def result(self, status: RepairStatus, *, name_group: bool) -> Repair:
        where = f"[{self.finding.group}] " * name_group
        if self.chosen:
            return Repair(self.finding.id, status, where + self.chosen.proof, tuple(map(str, self.chosen.steps)))
        steps = tuple(map(str, self.plans[0].steps)) if self.plans else ()
        return Repair(self.finding.id, RepairStatus.REFUSED, where + "; ".join(dict.fromkeys(self.refusals)), steps)


def fix(request: Request, settings: Settings, options: FixOptions) -> Report:
    """The report's findings and orders are those of the result; in a dry run, those of the input."""
    if options.undo and (options.output or request.building):
        raise UsageError("--undo restores an environment, so it takes neither -o nor --building")
    if not (options.output or options.dry_run or options.in_place or options.undo or request.building):
        raise UsageError("fix needs -o DIR for mended packages, --in-place for an environment, or --dry-run")
    try:
        with contextlib.ExitStack() as locks:
            if (options.in_place or options.undo or request.building) and not options.dry_run:
                for root in {folder.resolve() for folder in _folders(request)}:
                    locks.enter_context(journal.exclusive(root))
            return _undo(request, settings, options) if options.undo else mend(request, Session(settings), options)
    except OSError as error:
        raise LibclashError(
            f"cannot write {error.filename or 'the result'}: {error.strerror or error}."
            + " Run the command again to finish, or with --undo." * (options.in_place and not options.undo)
        ) from error


def _folders(request: Request) -> list[Path]:
    if request.targets or ((request.pip or request.conda) and not request.building):
        return [target for target in request.targets if target.is_dir()]
    return [active_environment(building=request.building)]


def _report(
    analyses: Sequence[Analysis], settings: Settings, repairs: Sequence[Repair], skipped: Sequence[Skipped] = ()
) -> Report:
    report = check.report(analyses, settings)
    skipped = tuple(dict.fromkeys((*report.skipped, *skipped)))
    passed = all(repair.status is not RepairStatus.REFUSED for repair in repairs) and not (settings.strict and skipped)
    return replace(report, command="fix", passed=passed, skipped=skipped, repairs=tuple(dict.fromkeys(repairs)))


def _undo(request: Request, settings: Settings, options: FixOptions) -> Report:
    repairs, skipped = [], []
    for root in _needed_folders(request, "--undo"):
        steps = tuple(f"restore {path}" for path in journal.recorded(root))
        status, why = RepairStatus.PLANNED if options.dry_run else RepairStatus.DONE, f"{root} as it was before fix."
        try:
            if not options.dry_run:
                journal.undo(root)
        except RefusedError as refusal:
            status, why = RepairStatus.REFUSED, str(refusal)
        repairs += [Repair("undo", status, why, steps)] if steps else []
        skipped += [] if steps else [Skipped(f"the undo in {root}", "it has no record of a repair")]
    return replace(_report(Session(settings).judge_all(request), settings, repairs, skipped), artifacts=())


def _needed_folders(request: Request, flag: str) -> list[Path]:
    if missing := [target for target in request.targets if not target.exists() and "*" not in target.name]:
        raise TargetError(f"{missing[0]} does not exist")
    if not (folders := _folders(request)):
        raise UsageError(f"{flag} needs an installed environment among the targets; for package files, use -o DIR")
    return folders


def _recover(request: Request, options: FixOptions) -> Iterator[Repair]:
    for root in _needed_folders(request, "--in-place") if options.in_place else _folders(request):
        try:
            if not options.dry_run and (files := journal.recover(root)):
                steps = tuple(f"finish {path}" for path in files)
                yield Repair("interrupted", RepairStatus.DONE, f"An earlier repair of {root} was cut short.", steps)
        except RefusedError as refusal:
            raise TargetError(str(refusal)) from refusal


def mend(request: Request, session: Session, options: FixOptions) -> Report:
    """`fix` without its checks of the options and its lock. Enough for a caller that only writes new packages."""
    settings = session.settings
    repairs = list(_recover(request, options)) if options.in_place or request.building else []
    analyses = session.judge_all(request)
    jobs, skipped = list[_Job](), list[Skipped]()
    for analysis in analyses:
        for finding in _to_mend(analysis, settings):
            if job := _plan(analysis, finding, options):
                jobs.append(job)
            elif flag := _flag_that_would_help(analysis, finding, options):
                skipped.append(Skipped(f"the repair of {finding.id}", f"it needs {flag}"))
    with tempfile.TemporaryDirectory(prefix="libclash-") as scratch:
        result = _Search(analyses, session, options, Path(scratch)).run([job for job in jobs if job.plans])
        status = RepairStatus.PLANNED if options.dry_run else RepairStatus.DONE
        several = len({job.finding.group for job in jobs}) > 1
        repairs += [job.result(status, name_group=several) for job in jobs]
        report = _report(result.analyses, settings, repairs, skipped)
        artifacts = result.publish(options.output, keep_undo=not request.building)
    return replace(report, artifacts=tuple(map(str, artifacts)))


def _to_mend(analysis: Analysis, settings: Settings) -> Iterator[Finding]:
    least = min(settings.fail_on.rank, Severity.WARNING.rank)
    for finding in (judgement.finding for judgement in analysis.judgements):
        if finding.rule in PLANNERS and finding.severity.rank >= least and not policy.is_silenced(finding, settings):
            yield finding


def _plan(analysis: Analysis, finding: Finding, options: FixOptions) -> _Job | None:
    folders = {source.path for source in analysis.assembly.named if source.path.is_dir()}

    def may_change(package: Package) -> bool:
        if package.form in (Form.WHEEL, Form.CONDA):
            return package.judged and (options.output is not None or (options.dry_run and not options.in_place))
        return package.judged and package.origin in folders and (options.in_place or package.form is Form.BUILDING)

    failures = next(judgement.failures for judgement in analysis.judgements if judgement.finding is finding)
    try:
        plans = PLANNERS[finding.rule](Case(finding, analysis.scene, may_change, failures))
    except RefusedError as refusal:
        return _Job(analysis, finding, [], refusals=[str(refusal)])
    return _Job(analysis, finding, plans) if plans else None


def _flag_that_would_help(analysis: Analysis, finding: Finding, options: FixOptions) -> str | None:
    for flag, wider in (("--in-place", replace(options, in_place=True)), ("-o DIR", replace(options, output=Path()))):
        if wider != options and (job := _plan(analysis, finding, wider)) and job.plans:
            return flag
    return None


@dataclass
class _Search:
    """Finds the plans that work together. Usually that is each job's first, and there is one trial."""

    analyses: Sequence[Analysis]
    session: Session
    options: FixOptions
    scratch: Path

    def run(self, jobs: list[_Job]) -> Trial:
        result, accepted = Trial(list(self.analyses)), list[Mend]()
        if len(jobs) > 1:
            with contextlib.suppress(RefusedError):
                result = self._try([job.mend(job.plans[0]) for job in jobs])
                for job in jobs:
                    job.chosen = job.plans[0]
                return result
        for job in jobs:
            for plan in job.plans:
                try:
                    result = self._try([*accepted, job.mend(plan)])
                except RefusedError as refusal:
                    job.refusals.append(str(refusal))
                else:
                    job.chosen = plan
                    accepted.append(job.mend(plan))
                    break
        return result

    def _try(self, mends: list[Mend]) -> Trial:
        """A dry run still edits scratch copies, so that it refuses what a file cannot take."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        steps = (step for mend in mends for step in mend.plan.steps)
        try:
            staged = staging.stage(steps, folder, drop_certificates=self.options.drop_certificates)
            if self.options.dry_run:
                return Trial(list(self.analyses))
            return trial.carry_out(self.analyses, mends, staged, self.session)
        except RefusedError:
            shutil.rmtree(folder)
            raise
