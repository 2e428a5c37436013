"""`gate`: build, check, mend if the settings ask, run, and give one verdict."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from libclash.commands.build.build import BuildOptions, compile_packages, is_buildable
from libclash.commands.build.conda_packages import DEFAULT_CHANNEL
from libclash.commands.gate import abi, baseline, elsewhere, release, shipped, whole
from libclash.commands.gate.release import Batch
from libclash.commands.smoke.options import SmokeOptions, merge
from libclash.commands.smoke.smoke import gaps, smoke
from libclash.engine import policy
from libclash.engine.search import bounds
from libclash.engine.session import Session
from libclash.model.platforms import Platform, parse_platform
from libclash.model.request import Request
from libclash.model.results import Finding, RepairStatus, Report, Run, Skipped
from libclash.model.settings import Settings
from libclash.support.errors import FetchError, UsageError

_MENDED_FOLDER = "mended"


@dataclass(frozen=True)
class GateOptions:
    build: BuildOptions
    """Its output folder also takes the mended packages."""
    smoke: SmokeOptions
    baseline: tuple[str, ...] = ()
    graph: bool = False


def gate(request: Request, settings: Settings, options: GateOptions) -> Report:
    session = Session(settings)
    request = replace(request, as_author=True)
    expected_elsewhere = {parse_platform(name) for name in settings.gate.runs_elsewhere}
    given = baseline.read(options.baseline) if options.baseline else None
    requests, artifacts, unbuilt = _build(request, options.build, given)
    batches = release.examine(requests, session)
    last = baseline.establish(given, batches, session) if given else None

    repairs = None
    unmended: tuple[Skipped, ...] = ()
    if settings.gate.fix:
        mending = _mend(batches, session, options.build.output / _MENDED_FOLDER)
        repairs = mending.repairs
        unmended = mending.skipped
        if any(repair.status is RepairStatus.DONE for repair in repairs or ()):
            mended = release.originals(batches, [Path(path) for path in mending.artifacts or ()])
            batches = release.examine(release.with_mended(batches, mended), session)
            artifacts = [*(path for path in artifacts if path not in mended), *dict.fromkeys(mended.values())]

    predictions, unpredicted = elsewhere.predicted(batches, session)
    checked = release.report([*batches, *predictions], settings, graph=options.graph)
    checked = _with_faults_of_the_whole(checked, batches, given, settings)
    ran = _run(batches, session, options.smoke)
    checked = _with_findings(checked, ran.findings or ())
    report = replace(
        checked,
        command="gate",
        skipped=tuple(dict.fromkeys([*unbuilt, *checked.skipped, *unpredicted, *unmended, *ran.skipped])),
        runs=ran.runs,
        bounds=ran.bounds,
        repairs=repairs,
        artifacts=tuple(map(str, artifacts)),
        binaries=shipped.binaries(batches),
    )
    if last:
        if last.batches and (_failures(ran.runs) or ran.findings):
            earlier = _run(last.batches, session, options.smoke)
            last = replace(last, report=_with_findings(replace(last.report, runs=earlier.runs), earlier.findings or ()))
        report = baseline.compared(_with_abi_breaks(report, batches, last.batches, settings), last)
    return replace(report, passed=_passes(report, settings, expected_elsewhere))


def _build(
    request: Request, options: BuildOptions, given: baseline.Given | None
) -> tuple[list[Request], list[Path], list[Skipped]]:
    """Return the requests that judge the release, what was built, and what could not be."""
    recipes = [] if request.building else [target for target in request.targets if is_buildable(target)]
    if not recipes:
        if options != BuildOptions(options.output):
            raise UsageError("the options for building need a recipe or a project among the targets")
        return [request], [], []
    for source in given.sources if given else ():
        if source.path.resolve().is_relative_to(options.output.resolve()):
            raise UsageError(f"the build could overwrite the baseline {source.path}. Choose another folder with -o.")
    partners = replace(request, targets=tuple(target for target in request.targets if target not in recipes))
    artifacts: list[Path] = []
    skipped: list[Skipped] = []
    for recipe in recipes:
        built = compile_packages(recipe, partners, options)
        artifacts += built.artifacts
        skipped += built.skipped
    if not artifacts:
        raise UsageError("; ".join(["nothing was built", *(f"{item.what}: {item.why}" for item in skipped)]))
    wheels = [path for path in artifacts if path.suffix == ".whl"]
    requests = [replace(partners, targets=(*wheels, *partners.targets))] if wheels else []
    # A recipe's variants and outputs may exclude each other, so each is judged with what it requires and no more.
    channels = (str(options.output), *(request.channels or [DEFAULT_CHANNEL]))
    requests += [
        replace(partners, targets=(path, *partners.targets), channels=channels)
        for path in artifacts
        if path not in wheels
    ]
    return requests, artifacts, skipped


def _with_faults_of_the_whole(
    report: Report, batches: Sequence[Batch], given: baseline.Given | None, settings: Settings
) -> Report:
    files = [source for batch in batches for source in batch.given]
    findings = list(whole.mixed_versions(files))
    rules = [whole.MIXED_VERSIONS]
    if given:
        findings += whole.dropped_platforms(files, given)
        rules.append(whole.DROPPED_PLATFORM)
    return _with_findings(report, policy.apply(findings, settings, rules))


def _with_findings(report: Report, more: Iterable[Finding]) -> Report:
    findings = sorted([*more, *(report.findings or ())], key=lambda finding: -finding.severity.rank)
    return replace(report, findings=tuple(findings))


def _with_abi_breaks(report: Report, now: Sequence[Batch], before: Sequence[Batch], settings: Settings) -> Report:
    analyses = [analysis for batch in now for analysis in batch.analyses]
    earlier = [analysis for batch in before for analysis in batch.analyses]
    if not earlier and abi.has_promises(analyses):
        skipped = Skipped("the ABI of the libraries", "a stored report holds no symbols; give the last packages")
        return replace(report, skipped=(*report.skipped, skipped))
    breaks = policy.apply(abi.findings(analyses, earlier), settings, [abi.RULE] if earlier else [])
    return _with_findings(report, breaks)


def _mend(batches: Sequence[Batch], session: Session, output: Path) -> Report:
    from libclash.commands.fix.fix import FixOptions, mend  # Slow to import, and most gates do not mend.

    reports = [mend(batch.request, session, FixOptions(output=output)) for batch in batches]
    return Report(
        "fix",
        all(report.passed for report in reports),
        tuple(item for report in reports for item in report.skipped),
        repairs=tuple(dict.fromkeys(repair for report in reports for repair in report.repairs or ())),
        artifacts=tuple(path for report in reports for path in report.artifacts or ()),
    )


def _run(batches: Sequence[Batch], session: Session, options: SmokeOptions) -> Report:
    """Return all that the runs showed, and --bounds. A platform that is not run has its bounds predicted."""
    settings = session.settings
    reports: list[Report] = []
    for batch in batches if settings.gate.smoke else ():
        try:
            reports.append(smoke(batch.request, session, options))
        except FetchError as error:
            if not batch.skipped:
                raise
            # The requirements that the check did without.
            reports.append(Report("smoke", False, (Skipped("the smoke runs", str(error)),)))
    runs = tuple(run for report in reports for run in report.runs or ())
    wants_bounds = merge(settings.smoke, options).bounds
    if wants_bounds:
        reports += _predicted_bounds(batches, session, but_for={run.group for run in runs})
    return Report(
        "smoke",
        all(report.passed for report in reports),
        tuple(item for report in reports for item in report.skipped),
        tuple(dict.fromkeys(finding for report in reports for finding in report.findings or ())),
        runs=runs if settings.gate.smoke else None,
        bounds=tuple(entry for report in reports for entry in report.bounds or ()) if wants_bounds else None,
    )


def _predicted_bounds(batches: Sequence[Batch], session: Session, but_for: set[str]) -> Iterator[Report]:
    for batch in batches:
        unrun = [analysis for analysis in batch.analyses if analysis.assembly.layout.group not in but_for]
        if unrun:
            found = bounds.search(unrun, batch.request, session)
            findings = policy.apply(found.findings, session.settings, ())
            yield Report("check", not findings, tuple(found.skipped), findings, bounds=tuple(found.tried))


def _failures(runs: Iterable[Run] | None) -> set[int]:
    return {position for position, run in enumerate(runs or ()) if run.fails}


def _passes(report: Report, settings: Settings, expected_elsewhere: set[Platform]) -> bool:
    new = [finding for finding in report.findings or () if not report.is_known(finding)]
    known = {key.id for key in report.baseline.known} if report.baseline else set()
    refused = {repair.finding for repair in report.repairs or () if repair.status is RepairStatus.REFUSED}
    failures = _failures(report.runs).difference(report.baseline.known_runs if report.baseline else ())
    return (
        policy.passes(new, elsewhere.unexpected(gaps(report.skipped), expected_elsewhere), settings)
        and not failures
        and refused <= known
    )
