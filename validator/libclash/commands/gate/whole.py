"""Faults of a release as a whole, which no single package shows."""

from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from libclash.commands.gate.baseline import Given
from libclash.engine.rules.scene import listing
from libclash.model.install_set import PackageKind, platform_of, python_of
from libclash.model.platforms import Platform, parse_platform
from libclash.model.pythons import Interpreter, parse_python
from libclash.model.results import Finding, Report, Severity
from libclash.packages.sources.package import Source
from libclash.support.errors import UsageError

MIXED_VERSIONS = "mixed-versions"
DROPPED_PLATFORM = "dropped-platform"


def _files(sources: Sequence[Source]) -> list[Source]:
    return [source for source in dict.fromkeys(sources) if source.ref.kind in (PackageKind.PIP, PackageKind.CONDA)]


def mixed_versions(release: Sequence[Source]) -> Iterator[Finding]:
    """Report each package that is about to be published in several versions. Local variants, as `+cpu`, are one."""
    by_package: dict[tuple[PackageKind, str], dict[str, Source]] = {}
    for source in _files(release):
        versions = by_package.setdefault((source.ref.kind, source.name), {})
        versions.setdefault(source.ref.version.partition("+")[0], source)
    for (_, name), versions in by_package.items():
        if len(versions) > 1:
            files = tuple(str(source.path) for source in versions.values())
            yield Finding(
                f"{MIXED_VERSIONS}:{name}",
                MIXED_VERSIONS,
                Severity.WARNING,
                f"The files hold {len(versions)} versions of {name}: {listing(versions)}.\nSee {listing(files)}.",
                "",
                files,
                (name,),
                "Delete the files of earlier builds, so that they are not uploaded with this one.",
            )


def dropped_platforms(release: Sequence[Source], given: Given) -> Iterator[Finding]:
    """Report the platforms and Pythons that the baseline had a package for, and the release has none."""
    files = _files(release)
    for name in dict.fromkeys(source.name for source in files):
        now = [source for source in files if source.name == name]
        had = {*_targets_of_files(given.sources, name), *_targets_of_reports(given.reports, name)}
        lost = sorted(filter(None, (_lost(now, platform, python) for platform, python in had)))
        if lost:
            yield Finding(
                f"{DROPPED_PLATFORM}:{name}",
                DROPPED_PLATFORM,
                Severity.WARNING,
                f"The baseline has {name} for {listing(lost, 8)}, and this release does not.\n"
                "Installers there will take an older release, or try to build the sdist.",
                "",
                (),
                (name,),
                "Add the missing builds. If they were dropped on purpose, exempt this finding.",
            )


def _lost(now: list[Source], platform: Platform, python: Interpreter | None) -> str | None:
    """Return the platform, or the group, that no file suits."""
    on_platform = [source for source in now if source.suits_platform(platform)]
    if not on_platform:
        return str(platform)
    if python and not any(source.suits_python(python) for source in on_platform):
        return f"{platform}/{python.label}"
    return None


def _targets_of_files(sources: Sequence[Source], name: str) -> Iterator[tuple[Platform, Interpreter | None]]:
    for source in _files(sources):
        if source.name == name:
            pythons: list[Interpreter | None] = [admitted.oldest for admitted in source.pythons]
            yield from ((platform, python) for platform in source.promises for python in pythons or [None])


def _targets_of_reports(reports: Sequence[Report], name: str) -> Iterator[tuple[Platform, Interpreter]]:
    shipped = (binary for report in reports for binary in report.binaries or ())
    for group in {binary.group for binary in shipped if canonicalize_name(binary.package) == canonicalize_name(name)}:
        label = python_of(group)
        try:
            yield (
                parse_platform(platform_of(group)),
                parse_python(label if label.startswith("pypy") else label.removeprefix("py")),
            )
        except UsageError:
            continue  # A group of a later release.
