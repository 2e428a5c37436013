"""`--bounds`: judge each named package beside the lowest and the highest version of each native requirement."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from libclash.engine import policy
from libclash.engine.analysis import Analysis
from libclash.engine.rules.scene import Judgement
from libclash.engine.search.bisection import Boundary, find_boundary
from libclash.engine.search.pins import Pin, Range, pins_of
from libclash.engine.session import Session
from libclash.installs.projects import kinds
from libclash.knowledge import conda_forge
from libclash.model.install_set import InstallSet, PackageKind, PackageRef
from libclash.model.request import Request
from libclash.model.results import Finding, Severity, Skipped
from libclash.packages.sources import conda_libraries, holders
from libclash.packages.sources.package import Package
from libclash.support import progress
from libclash.support.errors import FetchError, UnsolvableError, UsageError

RULE = "loose-pin"
_MOST_UNSOLVABLE = 12
"""How many versions at one end are tried, when the other requirements rule them out."""


@dataclass(frozen=True)
class _Probe:
    """The package beside one version of the requirement."""

    errors: dict[str, Finding]
    """By id: the errors that involve the package."""
    versions: dict[str, str]
    """Of every package in the set."""


def with_bounds(analyses: Sequence[Analysis], request: Request, session: Session) -> list[Analysis]:
    """Return the analyses, each with the findings about its named packages' pins."""
    if kinds.project_files(request.targets):
        raise UsageError("--bounds tests the pins of a package, and not of a project file. Give its wheel.")
    if not any(_named_packages(analysis) for analysis in analyses):
        raise UsageError("--bounds needs a wheel or a conda package: a file, --pip or --conda")
    extended = []
    for analysis in analyses:
        searches = [
            _Search(pin, analysis, request, session)
            for ref, package in _named_packages(analysis)
            for pin in pins_of(package, ref, analysis.assembly.install_set.target, request)
            if _is_native(pin, analysis)
        ]
        judgements = [judgement for search in searches for judgement in search.run()]
        skipped = [item for search in searches for item in search.skipped]
        extended.append(
            replace(analysis, judgements=(*analysis.judgements, *judgements), skipped=(*analysis.skipped, *skipped))
        )
    return extended


def _named_packages(analysis: Analysis) -> list[tuple[PackageRef, Package]]:
    sources = [source for source in analysis.assembly.named if source.ref.kind in (PackageKind.CONDA, PackageKind.PIP)]
    return [(source.ref, source.placed(analysis.assembly.layout)[0]) for source in sources]


def _providers(pin: Pin, analysis: Analysis) -> list[Package]:
    """Return the package that meets a requirement in this set, with its parts."""
    prefix = analysis.scene.prefix
    if not pin.package.is_conda:
        return [package for package in prefix.packages if not package.is_conda and package.name == pin.name]
    by_name = conda_libraries.conda_packages(prefix)
    return conda_libraries.with_parts(by_name[pin.name], by_name) if pin.name in by_name else []


def _is_native(pin: Pin, analysis: Analysis) -> bool:
    if pin.name in conda_forge.INTERPRETERS:
        return False
    return any(next(provider.natives(), None) for provider in _providers(pin, analysis))


class _Search:
    """The search along one pin. Each version is solved for anew, since it brings requirements of its own."""

    def __init__(self, pin: Pin, analysis: Analysis, request: Request, session: Session) -> None:
        self._pin = pin
        self._analysis = analysis
        self._session = session
        self._target = analysis.assembly.install_set.target
        self._request = request
        providers = _providers(pin, analysis)
        self._provider_names = {provider.name for provider in providers}
        self._current = providers[0].version
        self._probes: dict[str, _Probe | None] = {self._current: self._probe_of(analysis)}
        self.skipped: list[Skipped] = []

    def run(self) -> Iterator[Judgement]:
        try:
            with progress.task(f"Trying {self._pin.package.name} beside other versions of {self._pin.name}"):
                yield from self._search()
        except FetchError as error:
            self._skip("the bounds", str(error))

    def _skip(self, what: str, why: str) -> None:
        self.skipped.append(Skipped(f"{what} of {self._pin.name} for {self._pin.package} on {self._target.group}", why))

    def _search(self) -> Iterator[Judgement]:
        versions = self._pin.versions(self._target, self._request)
        if not versions:
            if not self._is_given_as_file():
                self._skip("the bounds", "the sources list no release that the pin admits")
            return
        lowest = self._first_solvable(versions, "the lowest version")
        highest = self._first_solvable(versions[::-1], "the highest version")
        if lowest is None or highest is None:
            return
        row = versions[versions.index(lowest) : versions.index(highest) + 1]
        anchor = self._best_of(row)
        position = row.index(anchor)
        lower = self._boundary(row[position::-1])
        upper = self._boundary(row[position:])
        works = Range(lower.last_good if lower else None, upper.first_bad if upper else None)
        if lower:
            yield self._judge("lower", lower, anchor, works)
        if upper:
            yield self._judge("upper", upper, anchor, works)

    def _is_given_as_file(self) -> bool:
        return any(
            ref.name == self._pin.name and not ref.is_remote for ref in self._analysis.assembly.install_set.named
        )

    def _first_solvable(self, versions: list[str], what: str) -> str | None:
        for version in versions[:_MOST_UNSOLVABLE]:
            if self._probe(version):
                return version
        if len(versions) <= _MOST_UNSOLVABLE:
            self._skip(what, "no release that the pin admits can be installed beside the other requirements")
            return None
        # Old releases stop being installable at some point, as a rule, so the edge can be searched for.
        if self._current in versions:
            row = versions[_MOST_UNSOLVABLE - 1 : versions.index(self._current) + 1]
            return find_boundary(row[::-1], lambda version: self._probe(version) is not None).last_good
        self._skip(what, f"none of the {_MOST_UNSOLVABLE} nearest can be installed beside the other requirements")
        return None

    def _best_of(self, row: list[str]) -> str:
        """Return a version that works, or else the one that fails least. If both ends fail, look between them."""
        tried = [version for version in (self._current, row[-1], row[0]) if version in row]
        between = [row[len(row) * eighths // 8] for eighths in (4, 2, 6, 1, 3, 5, 7)]
        for version in between:
            if not all(self._blames_the_requirement(version) for version in tried):
                break
            if self._probe(version):
                tried.append(version)
        return min(tried, key=lambda version: (self._blames_the_requirement(version), len(self._errors(version))))

    def _errors(self, version: str) -> dict[str, Finding]:
        probe = self._probe(version)
        return probe.errors if probe else {}

    def _blames_the_requirement(self, version: str) -> bool:
        return any(self._provider_names.intersection(error.packages) for error in self._errors(version).values())

    def _boundary(self, row: list[str]) -> Boundary[str] | None:
        """The row leads from the best version to one end of the pin."""

        def works(version: str) -> bool | None:
            return not self._caused_by(version, row[0]) if self._probe(version) else None

        return None if works(row[-1]) else find_boundary(row, works)

    def _caused_by(self, version: str, anchor: str) -> list[Finding]:
        """Return the errors that a version adds, without those that name another package which moved with it."""
        probe = self._probe(version)
        base = self._probe(anchor)
        assert probe and base
        moved = {name for name in probe.versions if probe.versions[name] != base.versions.get(name)}
        # Another requirement has a search of its own.
        others = moved.intersection(self._pin.package.requirement_names) - self._provider_names
        added = [error for error in probe.errors.values() if error.id not in base.errors]
        return [
            error
            for error in added
            if self._provider_names.intersection(error.packages) or others.isdisjoint(error.packages)
        ]

    def _probe(self, version: str) -> _Probe | None:
        """Return None if the package cannot be installed beside this version."""
        if version not in self._probes:
            install_set = self._solve(version)
            self._probes[version] = None
            if install_set:
                self._probes[version] = self._probe_of(self._session.judge(install_set, self._request))
        return self._probes[version]

    def _probe_of(self, analysis: Analysis) -> _Probe:
        findings = (judgement.finding for judgement in analysis.judgements)
        errors = {
            finding.id: finding
            for finding in findings
            if finding.severity is Severity.ERROR
            and self._pin.package.name in finding.packages
            and not policy.is_silenced(finding, self._session.settings)
        }
        return _Probe(errors, {package.name: package.version for package in analysis.scene.prefix.packages})

    def _solve(self, version: str) -> InstallSet | None:
        given = set(holders.expand(self._request.targets))
        sources = self._analysis.assembly.named
        files = tuple(source.path for source in sources if source.path in given and source.name != self._pin.name)
        request = replace(self._request, targets=files).only(self._target.platform, self._target.python)
        try:
            solved = self._session.install_sets(self._pin.holding(request, version))[0]
        except UnsolvableError:
            return None
        # The requirement is context, as it is in any other solve: its own faults count where they stop the package.
        held = tuple(ref for ref in solved.named if ref.name == self._pin.name)
        named = tuple(ref for ref in solved.named if ref not in held)
        return replace(solved, named=named, dependencies=(*solved.dependencies, *held))

    def _judge(self, side: str, boundary: Boundary[str], anchor: str, works: Range) -> Judgement:
        pin = self._pin
        errors = self._caused_by(boundary.first_bad, anchor)
        direction = "older" if side == "lower" else "newer"
        lines = [
            f"{pin.package} fails beside {pin.name} {boundary.first_bad}, which `{'`, `'.join(pin.specs)}` admits.",
            *(error.message.partition("\n")[0] for error in errors[:3]),
            f"It works beside {pin.name} {boundary.last_good}, and the next {direction} release is the first to fail.",
        ]
        finding = Finding(
            f"{RULE}:{pin.package.name}:{pin.name}:{side}",
            RULE,
            Severity.ERROR,
            "\n".join(lines),
            self._target.group,
            tuple(dict.fromkeys(file for error in errors for file in error.files)),
            (pin.package.name, pin.name),
            pin.remedy(works),
        )
        return Judgement(finding)
