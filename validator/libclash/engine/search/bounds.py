"""`--bounds`: judge each named package beside the lowest and the highest version of each requirement."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from libclash.engine.analysis import Analysis
from libclash.engine.rules.scene import Judgement
from libclash.engine.search.bisection import Boundary, find_boundary
from libclash.engine.search.pins import Pin, Range, pins_of
from libclash.engine.search.rows import Catalogue, ordered
from libclash.engine.search.start import Hold, Start, key_of
from libclash.engine.search.trials import Failure, Judged, Prover, Trials
from libclash.engine.session import Session
from libclash.installs.projects import kinds
from libclash.knowledge import conda_forge
from libclash.model.install_set import PackageKind, PackageRef
from libclash.model.request import Request
from libclash.model.results import Finding, Severity, Skipped, TriedBounds
from libclash.packages.sources import conda_libraries
from libclash.packages.sources.package import Package
from libclash.support import progress
from libclash.support.errors import FetchError, UsageError

RULE = "loose-pin"
_TRIED_IN_TURN = 3
"""How many versions at one end are tried one by one, when they cannot be installed. Then the edge is bisected for."""

ProverFor = Callable[[Package], Prover]


@dataclass
class Found:
    findings: list[Finding] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    tried: list[TriedBounds] = field(default_factory=list)


def search(
    analyses: Sequence[Analysis], request: Request, session: Session, prover_for: ProverFor | None = None
) -> Found:
    """A prediction tries the requirements that hold native code. With a prover, all are tried, and run too."""
    refuse_projects(request)
    if not any(_named_packages(analysis) for analysis in analyses):
        raise UsageError("--bounds needs a wheel or a conda package: a file, --pip or --conda")
    found = Found()
    for analysis in analyses:
        for ref, package in _named_packages(analysis):
            _search_pins(package, ref, analysis, session, prover_for(package) if prover_for else None, found)
    return found


def with_bounds(analyses: Sequence[Analysis], request: Request, session: Session) -> list[Analysis]:
    """Return the analyses, each with the predicted findings about its named packages' pins."""
    extended = []
    has_packages = any(map(_named_packages, analyses))
    for analysis in analyses:
        found = Found() if has_packages and not _named_packages(analysis) else search([analysis], request, session)
        judgements = (*analysis.judgements, *map(Judgement, found.findings))
        skipped = (*analysis.skipped, *found.skipped)
        extended.append(replace(analysis, judgements=judgements, skipped=skipped, bounds=tuple(found.tried)))
    return extended


def refuse_projects(request: Request) -> None:
    if kinds.project_files(request):
        raise UsageError("--bounds tests the pins of a package, and not of a project file. Give its wheel.")


def _named_packages(analysis: Analysis) -> list[tuple[PackageRef, Package]]:
    sources = [source for source in analysis.assembly.named if source.ref.kind in (PackageKind.CONDA, PackageKind.PIP)]
    return [(source.ref, source.placed(analysis.assembly.layout)[0]) for source in sources]


def _search_pins(
    package: Package, ref: PackageRef, analysis: Analysis, session: Session, prover: Prover | None, found: Found
) -> None:
    def counts(finding: Finding) -> bool:
        return finding.severity is Severity.ERROR and package.name in finding.packages

    pins = [pin for pin in pins_of(package, ref, analysis) if _is_worth_trying(pin, analysis, by_running=bool(prover))]
    if not pins:
        return
    start = Start(analysis).for_bounds({pin.key for pin in pins})
    trials = Trials(session, counts, prover)
    catalogue = Catalogue(start, prereleases=False, yanked=False)
    base = trials.of_start(start)
    blamed = [key for failure in base.failures.values() for key in base.suspects(failure)]
    # A requirement that breaks the package hides what the others do. So it goes first, and is then held.
    waiting = sorted(pins, key=lambda pin: blamed.index(pin.key) if pin.key in blamed else len(blamed))
    searches: dict[Pin, _Search] = {}
    while waiting:
        pin = waiting.pop(0)
        along = searches[pin] = _Search(pin, base, catalogue, trials)
        along.run()
        mended = along.mended()
        if mended:
            base = mended
            hidden = [other for other in searches if searches[other].never_worked and other is not pin]
            waiting = list(dict.fromkeys([*waiting, *hidden]))
    for along in searches.values():
        found.findings += along.findings
        found.skipped += along.skipped
        found.tried.append(along.tried())
    found.skipped += trials.skipped


def _providers(pin: Pin, analysis: Analysis) -> list[Package]:
    """Return the package that meets a requirement in this set, with its parts."""
    prefix = analysis.scene.prefix
    if not pin.package.is_conda:
        return [package for package in prefix.packages if not package.is_conda and package.name == pin.name]
    by_name = conda_libraries.conda_packages(prefix)
    return conda_libraries.with_parts(by_name[pin.name], by_name) if pin.name in by_name else []


def _is_worth_trying(pin: Pin, analysis: Analysis, *, by_running: bool) -> bool:
    if pin.name in conda_forge.INTERPRETERS:
        return False
    return any(by_running or next(provider.natives(), None) for provider in _providers(pin, analysis))


class _Search:
    """The search along one pin. Other packages move only where the version that is tried needs them to."""

    def __init__(self, pin: Pin, base: Judged, catalogue: Catalogue, trials: Trials) -> None:
        self._pin = pin
        self._base = base
        self._catalogue = catalogue
        self._trials = trials
        self._group = base.start.target.group
        self._provider_names = {provider.name for provider in _providers(pin, base.start.analysis)}
        self._current = base.packages[pin.key].version
        self._sets: dict[str, Judged | None] = {self._current: base}
        self._anchor = self._current
        self.findings: list[Finding] = []
        self.skipped: list[Skipped] = []

    def run(self) -> None:
        try:
            with progress.task(f"Trying {self._pin.package.name} beside other versions of {self._pin.name}"):
                self.findings = list(self._search())
        except FetchError as error:
            self._skip("the bounds", str(error))

    @property
    def never_worked(self) -> bool:
        return all(judged.failures for judged in self._sets.values() if judged)

    def mended(self) -> Judged | None:
        """Return a set that is better than the one that the search began with."""
        return self._set_with(self._anchor) if len(self._failures(self._anchor)) < len(self._base.failures) else None

    def tried(self) -> TriedBounds:
        sets = {version: judged for version, judged in self._sets.items() if judged}
        versions = sorted(sets, key=lambda version: ordered(self._pin.key, version))
        return TriedBounds(
            self._group,
            self._pin.package.name,
            self._pin.name,
            good=tuple(version for version in versions if not sets[version].failures),
            bad=tuple(version for version in versions if sets[version].failures),
            ran=tuple(version for version in versions if sets[version].was_run),
        )

    def _skip(self, what: str, why: str) -> None:
        self.skipped.append(Skipped(f"{what} of {self._pin.name} for {self._pin.package} on {self._group}", why))

    def _search(self) -> Iterator[Finding]:
        versions = self._catalogue.versions(self._pin.key, self._pin.specs)
        if not versions:
            if not self._base.start.analysis.is_given_as_file(self._pin.name):
                self._skip("the bounds", "the sources list no release that the pin admits")
            return
        lowest = self._first_usable(versions, "the lowest version")
        highest = self._first_usable(versions[::-1], "the highest version")
        if lowest is None or highest is None:
            return
        row = versions[versions.index(lowest) : versions.index(highest) + 1]
        self._anchor = self._best_of(row)
        position = row.index(self._anchor)
        lower = self._boundary(row[position::-1])
        upper = self._boundary(row[position:])
        works = Range(lower.last_good if lower else None, upper.first_bad if upper else None)
        if lower:
            yield self._judge("lower", lower, works)
        if upper:
            yield self._judge("upper", upper, works)

    def _first_usable(self, versions: list[str], what: str) -> str | None:
        for version in versions[:_TRIED_IN_TURN]:
            if self._set_with(version):
                return version
        # Old releases stop being installable at some point, as a rule, so the edge can be searched for.
        if self._current in versions:
            row = versions[_TRIED_IN_TURN - 1 : versions.index(self._current) + 1]
            return find_boundary(row[::-1], lambda version: self._set_with(version) is not None).last_good
        self._skip(what, "no release near that end can be installed beside the other requirements")
        return None

    def _best_of(self, row: list[str]) -> str:
        """Return a version that works, or else the one that fails least. If both ends fail, look between them."""
        tried = [version for version in (self._current, row[-1], row[0]) if version in row]
        # The stack of a run need not name the requirement that is at fault.
        fewest = 3 if any(failure.was_run for failure in self._base.failures.values()) else 0
        for count, eighths in enumerate((4, 6, 2, 7, 5, 3, 1)):
            ways_to_fail = {frozenset(self._failures(version)) for version in tried}
            has_an_effect = len(ways_to_fail) > 1 or all(map(self._blames_the_requirement, tried))
            if frozenset() in ways_to_fail or (count >= fewest and not has_an_effect):
                break
            version = row[len(row) * eighths // 8]
            if self._set_with(version):
                tried.append(version)

        def badness(version: str) -> tuple[bool, bool, int]:
            failures = self._failures(version)
            return bool(failures), self._blames_the_requirement(version), len(failures)

        best = min(tried, key=badness)
        # A run stops at its first fault, so one that fails in another way has not shown that it is any better.
        added = [failure for identity, failure in self._failures(best).items() if identity not in self._base.failures]
        return tried[0] if any(failure.was_run for failure in added) else best

    def _failures(self, version: str) -> dict[str, Failure]:
        judged = self._set_with(version)
        return judged.failures if judged else {}

    def _blames_the_requirement(self, version: str) -> bool:
        failures = self._failures(version).values()
        return any(self._provider_names.intersection(failure.finding.packages) for failure in failures)

    def _boundary(self, row: list[str]) -> Boundary[str] | None:
        """The row leads from the best version to one end of the pin."""

        def works(version: str) -> bool | None:
            return not self._caused_by(version) if self._set_with(version) else None

        return None if works(row[-1]) else find_boundary(row, works)

    def _caused_by(self, version: str) -> list[Finding]:
        """Return the errors that a version adds, without those that name another package which moved with it."""
        judged = self._set_with(version)
        best = self._set_with(self._anchor)
        assert judged and best
        moved = {key.name for key, member in judged.packages.items() if member != best.packages.get(key)}
        # Another requirement has a search of its own.
        others = moved.intersection(self._pin.package.requirement_names) - self._provider_names
        added = [failure for identity, failure in judged.failures.items() if identity not in best.failures]
        if not best.failures.keys() <= judged.failures.keys():
            # A run that fails in the place of another may have the same cause.
            added = [failure for failure in added if not failure.was_run]
        return [
            failure.finding
            for failure in added
            if self._provider_names.intersection(failure.finding.packages)
            or others.isdisjoint(failure.finding.packages)
        ]

    def _set_with(self, version: str) -> Judged | None:
        """Return None if the package cannot be tried beside this version."""
        if version not in self._sets:
            start = self._base.start
            package = self._pin.package
            holds = self._base.holding(Hold(self._pin.key, version))
            if not start.why_fixed(key_of(package)):
                holds |= {Hold(key_of(package), package.version, package.build or None)}
            judged = self._trials.judge(start, holds, whole=True)
            self._sets[version] = None if judged is None or self._has_aged(judged) else judged
        return self._sets[version]

    def _has_aged(self, judged: Judged) -> bool:
        """Whether an old release no longer imports beside what it requires itself. That is a fault of its own pins."""
        key = self._pin.key
        member = judged.packages[key]
        has_requirements = any(other.name not in conda_forge.INTERPRETERS for other in member.requires)
        is_older = ordered(key, member.version) < ordered(key, self._current)
        fails_alone = any(key.name in failure.fail_alone for failure in judged.failures.values())
        return is_older and has_requirements and fails_alone

    def _judge(self, side: str, boundary: Boundary[str], works: Range) -> Finding:
        pin = self._pin
        errors = self._caused_by(boundary.first_bad)
        direction = "older" if side == "lower" else "newer"
        lines = [
            f"{pin.package} fails beside {pin.name} {boundary.first_bad}, which `{'`, `'.join(pin.specs)}` admits.",
            *(error.message.partition("\n")[0] for error in errors[:3]),
            f"It works beside {pin.name} {boundary.last_good}, and the next {direction} release is the first to fail.",
        ]
        return Finding(
            f"{RULE}:{pin.package.name}:{pin.name}:{side}",
            RULE,
            Severity.ERROR,
            "\n".join(lines),
            self._group,
            tuple(dict.fromkeys(file for error in errors for file in error.files)),
            (pin.package.name, pin.name),
            pin.remedy(works),
        )
