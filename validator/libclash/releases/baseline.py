"""`--baseline`: the last release or its report, and what is new since."""

import collections
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from libclash.analysis.session import Session
from libclash.errors import LibclashError, UsageError
from libclash.files import decode_text
from libclash.releases import known, release, shipped, stored
from libclash.releases.release import Trial
from libclash.request import Request
from libclash.results import Change, Comparison, Outcome, Report, ShippedBinary, Skipped, Verdict
from libclash.sources import holders, targets
from libclash.sources.package import Source

_SPEC = re.compile(r"([A-Za-z0-9][\w.-]*) *[<=~!][^/\\]*")


@dataclass(frozen=True)
class Given:
    """The values of --baseline, read before any long work."""

    reports: tuple[Report, ...]
    sources: tuple[Source, ...]
    specs: dict[str, str]
    """Package name -> spec."""

    @property
    def names(self) -> set[str]:
        return {*self.specs, *(canonicalize_name(source.name) for source in self.sources)}


@dataclass(frozen=True)
class Baseline:
    report: Report
    trials: Sequence[Trial] = ()
    """Empty for a stored report."""
    packages: set[str] | None = None
    """The packages to compare, where only some were given."""


def read(values: Iterable[str]) -> Given:
    reports, sources, specs = [], [], {}
    for value in values:
        if not value:
            raise UsageError("--baseline is empty. Give the last release's packages or its report.")
        if not Path(value).exists() and (spec := _SPEC.fullmatch(value)):
            specs[str(canonicalize_name(spec[1]))] = value
            continue
        for path in holders.expand([Path(value)]):
            if not _is_report(path):
                sources.append(targets.open_target(path))
            elif (report := stored.read(path)).findings is None:
                raise UsageError(f"{path} cannot be a baseline: it has no findings. Use a report of gate or check.")
            else:
                reports.append(report)
    if reports and (sources or specs):
        raise UsageError("--baseline takes packages or reports, not both")
    return Given(tuple(reports), tuple(sources), specs)


def _is_report(path: Path) -> bool:
    if str(path) == "-" or path.suffix.lower() == ".json":
        return True
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return decode_text(stream.read(64)).lstrip().startswith("{")


def establish(given: Given, trials: Sequence[Trial], session: Session) -> Baseline:
    """Judge the last release in the place of this one, beside the same partners."""
    if given.reports:
        return Baseline(_merged(given.reports))
    current = {canonicalize_name(source.name) for trial in trials for source in trial.named}
    if not given.names & current:
        raise UsageError(
            f"the baseline is {', '.join(sorted(given.names))}, which is not at the gate: {', '.join(sorted(current))}"
        )
    try:
        earlier = release.examine((one for trial in trials for one in _requests(given, trial)), session)
    except LibclashError as error:
        raise type(error)(f"in the baseline: {error}") from error
    report = release.report(earlier, session.settings)
    # A file with no earlier version stands in the baseline only as a partner. What is wrong with it alone is new.
    new = {source.name for trial in trials for source in trial.given if source.path.is_file()}
    findings = (
        one
        for one in report.findings or ()
        if new.isdisjoint(one.packages) or not given.names.isdisjoint(map(canonicalize_name, one.packages))
    )
    binaries = shipped.binaries(earlier, everything=True)
    whole = any(source.path.is_dir() for source in given.sources)
    return Baseline(
        replace(report, findings=tuple(findings), binaries=binaries), earlier, None if whole else given.names
    )


def _requests(given: Given, trial: Trial) -> Iterator[Request]:
    named = {str(canonicalize_name(source.name)): source for source in trial.named}
    paths = [source.path for source in given.sources if canonicalize_name(source.name) in named]
    specs = {name: spec for name, spec in given.specs.items() if name in named}
    request = trial.without(given.names)
    request = replace(
        request,
        targets=(*paths, *request.targets),
        pip=(*request.pip, *(spec for name, spec in specs.items() if not named[name].conda)),
        conda=(*request.conda, *(spec for name, spec in specs.items() if named[name].conda)),
        deps=False,
    )
    if specs:  # A spec does not tell the platform and Python, as the file that it replaces did.
        for layout in (analysis.assembly.layout for analysis in trial.analyses):
            yield replace(request, platform=layout.platform, python=layout.python)
    elif paths:
        yield request


def _merged(reports: Sequence[Report]) -> Report:
    return Report(
        "gate",
        all(report.passed for report in reports),
        findings=tuple(one for report in reports for one in report.findings or ()),
        orders=tuple(one for report in reports for one in report.orders or ()),
        runs=tuple(one for report in reports for one in report.runs or ()),
        binaries=(
            None
            if all(report.binaries is None for report in reports)
            else tuple(one for report in reports for one in report.binaries or ())
        ),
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
    return {one.group for section in (report.binaries, report.orders, report.findings) for one in section or ()}


def _known_runs(report: Report, before: Report) -> Iterator[int]:
    """Each failure of the baseline excuses one like it. Where it ran nothing, its predictions stand in."""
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
    for one in binaries:
        if only is None or canonicalize_name(one.package) in only:
            builds[one.group].setdefault(one.package, []).append(one)
    return builds


def _changes(report: Report, baseline: Baseline, skipped: list[Skipped]) -> Iterator[Change]:
    old, new = (_by_build(one.binaries or (), baseline.packages) for one in (baseline.report, report))
    earlier = _groups(baseline.report) | {a.assembly.layout.group for t in baseline.trials for a in t.analyses}
    for group in sorted(_groups(report) - {""}):
        alike = [one for one in earlier if known.platform_of(one) == known.platform_of(group)]
        if not alike:
            skipped.append(Skipped(f"changes on {group}", f"the baseline has nothing for {known.platform_of(group)}"))
            continue
        then = old[group if group in alike else max(alike, key=lambda one: (len(one), one))]
        for package in sorted({*then, *new[group]}):
            yield from shipped.changes(then.get(package, ()), new[group].get(package, ()), group)
