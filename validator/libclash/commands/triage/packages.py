"""Judging the reporter's packages, for the reporter's platform."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from libclash.commands.check.check import report
from libclash.commands.triage.cleaning import clean
from libclash.commands.triage.environment import ListedPackage, ReportedSystem, Reporter
from libclash.engine.analysis import Analysis
from libclash.engine.session import Session
from libclash.installs.projects import kinds
from libclash.installs.resolve import releases, sets
from libclash.model.install_set import InstallSet, PackageKind, PackageRef, Target
from libclash.model.machine import parse_system
from libclash.model.platforms import host_platform, parse_platform
from libclash.model.pythons import host_python, parse_python
from libclash.model.request import Request
from libclash.model.results import Finding, Skipped
from libclash.model.settings import Settings
from libclash.model.terms import Indexes, Terms
from libclash.support import progress
from libclash.support.errors import TargetError, UnsolvableError
from libclash.support.files import decode_text

_LARGEST_LIST = 1 << 24
_MOST_LISTED = 2000
_STOOD_IN = "the index's usual build stood in for it"
_USUAL_PLATFORMS = {ReportedSystem.MACOS: "osx-arm64", ReportedSystem.LINUX: "linux-64"}
# A line that `pip freeze` never writes: a bare name, a range or an included file.
_LEFT_TO_A_SOLVER = re.compile(r"^(?:[\w.-]+(?:\[.*\])? *(?:$|[<>~!])|-[rc] )", re.MULTILINE)
# Only the name of such a wheel is read: the place is a stranger's, and is never opened.
_WHEEL_BY_PLACE = re.compile(r"^([A-Za-z][\w.-]{0,60}) @ \S*/\w+-(\d[\w.]*)-[^/\s]+\.whl\b.*", re.MULTILINE)
_WITHOUT_VERSION = re.compile(r"^(?:[A-Za-z][\w.-]{0,60}(?= @ )|-e \S{1,300})", re.MULTILINE)


@dataclass(frozen=True)
class JudgedPackages:
    findings: tuple[Finding, ...]
    native_files: frozenset[str]
    """The paths of all that were judged."""
    skipped: tuple[Skipped, ...]
    is_complete: bool
    """Whether every package that the reporter has was judged."""


def judge(request: Request, settings: Settings, reporter: Reporter) -> JudgedPackages:
    """The request's one target is an environment, a project or lock file, or a text with a list of packages."""
    (target,) = request.targets
    session = Session(settings, offers_solve=False)
    listing = _text_of(target)
    kind = kinds.kind_of(target)
    if listing is None and kind is None and not kinds.project_in(target):
        analyses = session.judge_all(request)  # An environment or a package has a platform of its own.
        return _judged(analyses, settings, ())

    request, guesses = _for_the_reporter(request, reporter, Reporter(listing or "", ""))
    if listing is None or (kind and _is_for_a_solver(target, listing)):
        try:
            return _judged(session.judge_all(request), settings, guesses)
        except UnsolvableError:
            # A broken environment often holds versions that no installer would put together.
            if listing is None or _LEFT_TO_A_SOLVER.search(listing):
                raise
    install_set = sets.fetched(_listed_set(listing, request), session.reader)
    judged = _judged([session.judge(install_set, request)], settings, guesses)
    return replace(judged, findings=tuple(_with_specs(finding, install_set, request) for finding in judged.findings))


def _with_specs(finding: Finding, install_set: InstallSet, request: Request) -> Finding:
    """No other command reads a pasted list, so the commands in a remedy name the finding's packages instead."""
    refs = [ref for ref in install_set.named if ref.name in finding.packages]
    pip = tuple(f"{ref.name}=={ref.version}" for ref in refs if ref.kind is PackageKind.PIP)
    conda = tuple(f"{ref.name}={ref.version}={ref.build}" for ref in refs if ref.kind is PackageKind.CONDA)
    by_specs = replace(request, targets=(), pip=pip, conda=conda)
    return replace(finding, remedy=finding.remedy.replace(request.arguments(), by_specs.arguments()))


def _judged(analyses: list[Analysis], settings: Settings, guesses: tuple[Skipped, ...]) -> JudgedPackages:
    left_out = dict.fromkeys(item for analysis in analyses for item in analysis.assembly.skipped)
    files = {path for analysis in analyses for path in (*analysis.scene.natives, *analysis.scene.binaries)}
    findings = report(analyses, settings).findings or ()
    return JudgedPackages(findings, frozenset(files), (*guesses, *left_out), is_complete=not left_out)


def _text_of(target: Path) -> str | None:
    """Return the text of a file that may hold a pasted list."""
    if not target.is_file() or kinds.kind_of(target) not in (None, kinds.Kind.REQUIREMENTS):
        return None
    try:
        if target.stat().st_size > _LARGEST_LIST:
            return None
        data = target.read_bytes()
    except OSError as error:
        raise TargetError(f"cannot read {target}: {error.strerror}") from error
    is_binary = b"\0\0\0" in data or data.startswith((b"PK\x03\x04", b"BZh", b"\x1f\x8b"))
    return None if is_binary else clean(decode_text(data))


def _is_for_a_solver(target: Path, listing: str) -> bool:
    return "requirements" in target.name.lower() or bool(_LEFT_TO_A_SOLVER.search(listing))


def _for_the_reporter(request: Request, reporter: Reporter, listing: Reporter) -> tuple[Request, tuple[Skipped, ...]]:
    """Return the request with what the options leave open taken from the report, and what had to be guessed."""
    guesses = []
    if not request.platforms:
        name = reporter.platform() or listing.platform()
        if not name:
            system = reporter.system or listing.system
            name = _USUAL_PLATFORMS[system] if system else str(host_platform())
            guesses.append(Skipped("the reporter's platform", f"it is not shown, so {name} was judged; see --platform"))
        request = replace(request, platforms=(parse_platform(name),))
    if not request.pythons:
        version = listing.python() or reporter.python()
        if version:
            request = replace(request, pythons=(parse_python(version),))
        else:
            guesses.append(Skipped("the reporter's Python", "it is not shown, so the default was judged; see --python"))
    if request.machine.system is None:  # This machine's libraries say nothing of the reporter's.
        request = replace(request, machine=replace(request.machine, system=parse_system("tag")))
    return request, tuple(guesses)


def _listed_set(listing: str, request: Request) -> InstallSet:
    """Return the very files that are listed. Nothing is solved: the list says what is installed, fit or not."""
    source = request.targets[0]
    stand_ins = [f"{name} {version}" for name, version in _WHEEL_BY_PLACE.findall(listing)]
    listing = _WHEEL_BY_PLACE.sub(r"\1==\2", listing)
    listed = [each for each in Reporter(listing, "").listed.values() if each.from_conda or each.name != "python"]
    if not listed:
        raise TargetError(f"{source} lists no packages. Give the output of `pip freeze`, `pip list` or `conda list`.")
    if len(listed) > _MOST_LISTED:
        raise TargetError(f"{source} lists more than {_MOST_LISTED} packages")
    target = Target(request.platforms[0], request.pythons[0] if request.pythons else host_python())
    terms = Terms(indexes=Indexes(request.index_url), channels=request.channels)
    skipped = [Skipped(name, "the list gives no version") for name in _WITHOUT_VERSION.findall(listing)]
    skipped += [Skipped(wheel, _STOOD_IN) for wheel in stand_ins]
    refs = []
    with progress.task("Finding the listed packages", len(listed)) as advance:
        for package in listed:
            ref = _conda_file(package, target, terms) if package.from_conda else _wheel(package, target, terms)
            if ref is None:
                skipped.append(Skipped(f"{package.name} {package.version}", f"no such file for {target.group}"))
            else:
                refs.append(ref)
                if package.build and not package.from_conda and "+" not in ref.version:
                    skipped.append(Skipped(f"{package.name} +{package.build}", _STOOD_IN))
            advance(1)
    if not refs:
        raise TargetError(f"none of the packages that {source} lists was found for {target.group}")
    return InstallSet(target, tuple(refs), skipped=tuple(skipped), terms=terms)


def _conda_file(package: ListedPackage, target: Target, terms: Terms) -> PackageRef | None:
    refs = (release.ref for release in releases.conda_releases(package.name, target, terms.channels))
    return next((ref for ref in refs if (ref.version, ref.build) == (package.version, package.build)), None)


def _wheel(package: ListedPackage, target: Target, terms: Terms) -> PackageRef | None:
    try:
        plain = Version(package.version)
        exact = Version(f"{plain}+{package.build}") if package.build else plain
    except InvalidVersion:
        return None
    found = releases.pip_releases(package.name, target, terms.indexes)
    by_version = {Version(release.ref.version): release.ref for release in found}
    return by_version.get(exact) or by_version.get(plain)
