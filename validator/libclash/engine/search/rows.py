"""What there is to try against a finding: rows of releases that lead away from the present one, and other builds."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from libclash.engine.search.start import Hold, Key, Start, admits
from libclash.engine.search.trials import Judged, Member
from libclash.installs.resolve import releases
from libclash.installs.resolve.releases import Release
from libclash.model import conda_specs
from libclash.model.install_set import PackageKind

_HASH_OR_NUMBER = re.compile(r"h[0-9a-f]{7}|(?<![^_])\d+(?![^_])")


@dataclass(frozen=True)
class Row:
    """The releases of one package on one side of the present one, the nearest first. A build is a row of one."""

    key: Key
    holds: tuple[Hold, ...]
    is_newer: bool = False


class Catalogue:
    """The releases that one group may move to."""

    def __init__(self, start: Start, *, prereleases: bool, yanked: bool) -> None:
        self._start = start
        self._prereleases = prereleases or start.terms.indexes.prereleases
        self._yanked = yanked
        self._listed: dict[Key, list[Release]] = {}

    def rows(self, key: Key, judged: Judged) -> list[Row]:
        """Return the rows for a suspect of a set. Among equals, the first row is preferred."""
        packages = judged.packages
        if self._start.why_fixed(key):
            return []
        rows = list(self._version_rows(key, packages[key]))
        if key.kind is PackageKind.CONDA:
            # A BLAS or OpenMP variant is chosen by the build of a package above the runtime, or of a switch below it.
            for other in dict.fromkeys([*self._start.with_users([key]), *packages[key].requires]):
                if other in packages and not self._start.why_fixed(other):
                    rows += self._build_rows(other, packages[other], is_suspect=other == key)
        return rows

    def versions(self, key: Key, specs: Sequence[str]) -> list[str]:
        """Return the versions that some specs admit and that an installer might choose, oldest first."""
        admitted = [release for release in self._releases(key) if not release.is_yanked and _meets(key, release, specs)]
        final = [release for release in admitted if not release.is_prerelease]
        return list(dict.fromkeys(release.ref.version for release in final or admitted))

    def _releases(self, key: Key) -> list[Release]:
        start = self._start
        if key not in self._listed:
            if key.kind is PackageKind.CONDA:
                self._listed[key] = releases.conda_releases(
                    key.name, start.target, start.terms.channels, start.terms.conda_rules
                )
            else:
                self._listed[key] = releases.pip_releases(key.name, start.target, start.terms.indexes)
        return self._listed[key]

    def _admitted(self, key: Key) -> list[Release]:
        start = self._start
        bounds = start.bounds(key)
        takes_prereleases = self._prereleases or any(_names_a_prerelease(key, spec) for spec in start.asked_for(key))
        return [
            release
            for release in self._releases(key)
            if (self._yanked or not release.is_yanked)
            and (takes_prereleases or not release.is_prerelease)
            and _meets(key, release, bounds)
        ]

    def _version_rows(self, key: Key, package: Member) -> Iterator[Row]:
        versions = list(dict.fromkeys(release.ref.version for release in self._admitted(key)))
        try:
            present = ordered(key, package.version)
        except InvalidVersion:
            return
        newer = [version for version in versions if ordered(key, version) > present]
        older = [version for version in reversed(versions) if ordered(key, version) < present]
        for side in filter(None, (newer, older)):
            yield Row(key, tuple(Hold(key, version) for version in side), is_newer=side is newer)

    def _build_rows(self, key: Key, package: Member, *, is_suspect: bool) -> Iterator[Row]:
        """Yield the newest build of each other variant. A suspect may also have been mended by a plain rebuild."""
        newest: dict[object, str] = {}
        for release in self._admitted(key):
            if release.ref.version == package.version:
                required = frozenset(map(conda_specs.name_in, release.requires or ())) if is_suspect else None
                newest[_variant(release.ref.build), required] = release.ref.build
        for build in reversed(newest.values()):
            if build != package.build and (is_suspect or _variant(build) != _variant(package.build)):
                yield Row(key, (Hold(key, package.version, build),))

    def is_bounded(self, key: Key) -> bool:
        """Whether the bounds rule out a release of a package that has been searched."""
        refs = (release.ref for release in self._listed.get(key, ()))
        return not all(self._start.allows(Hold(key, ref.version, ref.build)) for ref in refs)

    def why_no_row(self, key: Key) -> str:
        bounds = self._start.bounds(key)
        if len({release.ref.version for release in self._listed.get(key, ())}) <= 1:
            return f"there is no other release for {self._start.target.group}"
        if self.is_bounded(key):
            return f"no other release is within `{'`, `'.join(bounds)}`. Loosen that to let it move"
        return "its other releases are yanked, or pre-releases. --yanked and --pre allow those"


def _meets(key: Key, release: Release, specs: Sequence[str]) -> bool:
    return all(admits(key.kind, spec, release.ref.version, release.ref.build) for spec in specs)


def _variant(build: str) -> str:
    """Return what a build string says beyond its hash and its number: `openmp` for `openmp_h60d53f8_1`."""
    return _HASH_OR_NUMBER.sub("", build).strip("_")


def ordered(key: Key, version: str) -> Any:
    if key.kind is PackageKind.PIP:
        return Version(version)
    import rattler  # Slow to import.

    return rattler.Version(version)


def _names_a_prerelease(key: Key, spec: str) -> bool:
    """conda's `<2.0a0` is the usual way to say "before 2", and asks for none."""
    if key.kind is PackageKind.PIP:
        return bool(Requirement(spec).specifier.prereleases)
    from libclash.installs.resolve import conda  # Slow to import.

    return any(map(conda.is_prerelease, re.findall(r"(?<!<)[>=]=?\s*(\d[\w.]*)", spec)))
