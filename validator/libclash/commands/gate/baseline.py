"""`--baseline`: the last release or its report, and what is new since."""

import collections
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from libclash.commands.check import check
from libclash.commands.gate import known, release, shipped, stored
from libclash.commands.gate.release import Batch
from libclash.engine import policy
from libclash.engine.prediction import outcome_of
from libclash.engine.session import Session
from libclash.installs.projects import kinds
from libclash.model.install_set import platform_of
from libclash.model.request import Request
from libclash.model.results import Change, Comparison, Outcome, Report, ShippedBinary, Skipped, Verdict
from libclash.model.settings import Settings
from libclash.packages.sources import holders, targets
from libclash.packages.sources.package import Source
from libclash.support.errors import LibclashError, UnsolvableError, UsageError
from libclash.support.files import decode_text

_SPEC = re.compile(r"([A-Za-z0-9][\w.-]*) *[<=~!][^/\\]*")


@dataclass(frozen=True)
class Given:
    """The values of --baseline, read before any long work."""

    reports: tuple[Report, ...]
    sources: tuple[Source, ...]
    specs: dict[str, str]
    """Package name -> spec."""
    projects: tuple[Path, ...] = ()
    """Project files as they were before."""

    @property
    def names(self) -> set[str]:
        return {*self.specs, *(canonicalize_name(source.name) for source in self.sources)}


@dataclass(frozen=True)
class Baseline:
    report: Report
    batches: Sequence[Batch] = ()
    """Empty for a stored report."""
    packages: set[str] | None = None
    """The packages to compare, where only some were given."""


def read(values: Iterable[str]) -> Given:
    reports = []
    sources = []
    specs = {}
    projects = []
    for value in values:
        if not value:
            raise UsageError("--baseline is empty. Give the last release's packages or its report.")
        spec = _SPEC.fullmatch(value)
        if spec and not Path(value).exists():
            specs[str(canonicalize_name(spec[1]))] = value
            continue
        for path in holders.expand([Path(value)]):
            if _is_report(path):
                reports.append(_read_report(path))
            elif kinds.kind_of(path):
                projects.append(path)
            else:
                sources.append(targets.open_target(path))
    if reports and (sources or specs):
        raise UsageError("--baseline takes packages or reports, not both")
    if projects and (reports or sources or specs):
        raise UsageError("--baseline takes project files, or packages, or reports, and no mix of them")
    return Given(tuple(reports), tuple(sources), specs, tuple(projects))


def _read_report(path: Path) -> Report:
    report = stored.read(path)
    if report.findings is None:
        raise UsageError(f"{path} cannot be a baseline: it has no findings. Use a report of gate or check.")
    return report


def _is_report(path: Path) -> bool:
    if str(path) == "-" or path.suffix.lower() == ".json":
        return True
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return decode_text(stream.read(64)).lstrip().startswith("{")


def establish(given: Given, batches: Sequence[Batch], session: Session) -> Baseline:
    """Judge the last release in the place of this one, beside the same partners."""
    if given.reports:
        return Baseline(_merged(given.reports))
    if given.projects:
        return _of_projects(given, batches, session)
    current = {canonicalize_name(source.name) for batch in batches for source in batch.named}
    if not given.names & current:
        raise UsageError(
            f"the baseline is {', '.join(sorted(given.names))}, which is not at the gate: {', '.join(sorted(current))}"
        )
    try:
        earlier = _where_it_was_built([request for batch in batches for request in _requests(given, batch)], session)
    except LibclashError as error:
        raise type(error)(f"in the baseline: {error}") from error
    report = release.report(earlier, session.settings)
    # A file with no earlier version stands in the baseline only as a partner. What is wrong with it alone is new.
    new = {source.name for batch in batches for source in batch.given if source.path.is_file()}
    findings = (
        finding
        for finding in report.findings or ()
        if new.isdisjoint(finding.packages) or not given.names.isdisjoint(map(canonicalize_name, finding.packages))
    )
    binaries = shipped.binaries(earlier, everything=True)
    whole = any(source.path.is_dir() for source in given.sources)
    return Baseline(
        replace(report, findings=tuple(findings), binaries=binaries), earlier, None if whole else given.names
    )


def _where_it_was_built(requests: Sequence[Request], session: Session) -> list[Batch]:
    """Judge the last release. A platform or a Python that it had no package for is new, and has no baseline."""
    earlier = []
    unsolved = []
    for request in dict.fromkeys(requests):
        try:
            earlier.append(release.examine_one(request, session))
        except UnsolvableError as error:
            unsolved.append(error)
    if unsolved and not earlier:
        raise unsolved[0]
    return earlier


def _of_projects(given: Given, batches: Sequence[Batch], session: Session) -> Baseline:
    """Judge the earlier project files in the place of these. A group that they cannot serve has no baseline."""
    requests = []
    for batch in batches:
        current = kinds.project_files(batch.request)
        if not current:
            raise UsageError(f"the baseline {given.projects[0]} is a project file, and no target is one")
        others = [path for path in holders.expand(batch.request.targets) if path not in current]
        judged = [analysis.assembly.layout for analysis in batch.analyses]
        # The earlier file may lie elsewhere, without the files beside it that say which platforms are meant.
        platforms = tuple(dict.fromkeys(layout.platform for layout in judged))
        requests.append(replace(batch.request, targets=(*given.projects, *others), platforms=platforms))
    try:
        earlier = release.examine(requests, session)
    except LibclashError as error:
        raise type(error)(f"in the baseline: {error}") from error
    report = release.report(earlier, session.settings)
    return Baseline(replace(report, binaries=shipped.binaries(earlier, everything=True)), earlier)


def check_against(
    values: Iterable[str], request: Request, settings: Settings, *, graph: bool = False, bounds: bool = False
) -> Report:
    """`check --baseline`: only what is new fails."""
    given = read(values)
    session = Session(settings)
    batches = [Batch(request, check.analyse(request, session, bounds=bounds))]
    report = release.report(batches, settings, graph=graph)
    before = establish(given, batches, session).report.findings or ()
    findings = report.findings or ()
    comparison = Comparison(known.known(findings, before), known.resolved(findings, before, _groups(report)))
    smoke_command = check.smoke_command(request, list(map(outcome_of, batches[0].analyses)))
    report = replace(report, baseline=comparison, smoke_command=smoke_command)
    new = [finding for finding in findings if not report.is_known(finding)]
    return replace(report, passed=policy.passes(new, report.skipped, settings))


def _requests(given: Given, batch: Batch) -> Iterator[Request]:
    """Yield the batch's request with the baseline's packages in the place of this release's."""
    named = {str(canonicalize_name(source.name)): source for source in batch.named}
    paths = [source.path for source in given.sources if canonicalize_name(source.name) in named]
    specs = {name: spec for name, spec in given.specs.items() if name in named}
    request = batch.without(given.names)
    request = replace(
        request,
        targets=(*paths, *request.targets),
        pip=(*request.pip, *(spec for name, spec in specs.items() if not named[name].conda)),
        conda=(*request.conda, *(spec for name, spec in specs.items() if named[name].conda)),
        deps=False,
        as_author=True,
    )
    if specs:  # A spec does not tell the platform and Python, as the file that it replaces did.
        for layout in (analysis.assembly.layout for analysis in batch.analyses):
            yield request.only(layout.platform, layout.python)
    elif paths:
        yield request


def _merged(reports: Sequence[Report]) -> Report:
    binaries = None
    if any(report.binaries is not None for report in reports):
        binaries = tuple(binary for report in reports for binary in report.binaries or ())
    return Report(
        "gate",
        all(report.passed for report in reports),
        findings=tuple(finding for report in reports for finding in report.findings or ()),
        orders=tuple(order for report in reports for order in report.orders or ()),
        runs=tuple(run for report in reports for run in report.runs or ()),
        binaries=binaries,
    )


def compared(report: Report, baseline: Baseline) -> Report:
    before = baseline.report
    skipped: list[Skipped] = []
    changes = None
    if before.binaries is None:
        skipped.append(Skipped("changes since the baseline", "only a report of gate lists the native files"))
    else:
        changes = tuple(_changes(report, baseline, skipped))
    findings = report.findings or ()
    comparison = Comparison(
        known=known.known(findings, before.findings or ()),
        resolved=known.resolved(findings, before.findings or (), _groups(report)),
        known_runs=tuple(_known_runs(report, before)),
        changes=None if skipped and not changes else changes,
    )
    return replace(report, baseline=comparison, skipped=(*report.skipped, *skipped))


def _groups(report: Report) -> set[str]:
    return {entry.group for section in (report.binaries, report.orders, report.findings) for entry in section or ()}


def _known_runs(report: Report, before: Report) -> Iterator[int]:
    """Return the failed runs that the baseline has too. Where it ran nothing, its predictions count."""
    failures = collections.Counter((run.group, run.title, run.outcome) for run in before.runs or ())
    failing = (order for order in before.orders or () if order.verdict is Verdict.FAILS)
    predicted = set() if before.runs else {(order.group, order.imports) for order in failing}
    for position, run in enumerate(report.runs or ()):
        key = run.group, run.title, run.outcome
        if run.outcome is not Outcome.PASSED and (failures[key] > 0 or (run.group, run.imports) in predicted):
            failures[key] -= 1
            yield position


def _by_build(binaries: Iterable[ShippedBinary], only: set[str] | None) -> dict[str, dict[str, list[ShippedBinary]]]:
    """Group -> package -> its files."""
    builds: dict[str, dict[str, list[ShippedBinary]]] = collections.defaultdict(dict)
    for binary in binaries:
        if only is None or canonicalize_name(binary.package) in only:
            builds[binary.group].setdefault(binary.package, []).append(binary)
    return builds


def _changes(report: Report, baseline: Baseline, skipped: list[Skipped]) -> Iterator[Change]:
    old = _by_build(baseline.report.binaries or (), baseline.packages)
    new = _by_build(report.binaries or (), baseline.packages)
    earlier_groups = _groups(baseline.report)
    earlier_groups |= {analysis.assembly.layout.group for batch in baseline.batches for analysis in batch.analyses}
    for group in sorted(_groups(report) - {""}):
        counterpart = _counterpart(group, earlier_groups)
        if counterpart is None:
            skipped.append(Skipped(f"changes on {group}", f"the baseline has nothing for {platform_of(group)}"))
            continue
        then = old[counterpart]
        for package in sorted({*then, *new[group]}):
            yield from shipped.changes(then.get(package, ()), new[group].get(package, ()), group)


def _counterpart(group: str, earlier_groups: set[str]) -> str | None:
    """Return the baseline's group to compare with: the same, or else its newest Python on that platform."""
    if group in earlier_groups:
        return group
    same_platform = [earlier for earlier in earlier_groups if platform_of(earlier) == platform_of(group)]
    # By length first, so that 3.10 comes after 3.9.
    return max(same_platform, key=lambda earlier: (len(earlier), earlier), default=None)
