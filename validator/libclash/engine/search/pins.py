"""One requirement of one package, for conda and for pip: what it admits, and how to tighten it."""

import abc
import glob
import time
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from libclash.installs.resolve import releases
from libclash.installs.resolve.releases import Release
from libclash.model.install_set import PackageRef, Target
from libclash.model.request import Request
from libclash.model.terms import Indexes
from libclash.packages.sources import conda_specs
from libclash.packages.sources.package import Package


@dataclass(frozen=True)
class Range:
    """The versions that work. None stands for a side on which the pin is right."""

    lowest: str | None
    below: str | None


@dataclass(frozen=True)
class Pin(abc.ABC):
    package: Package
    name: str
    specs: tuple[str, ...]
    """All that the package says of this requirement. conda often has a spec for the version and one for the build."""

    def versions(self, target: Target, request: Request) -> list[str]:
        """Return the versions that it admits and that an installer might choose, oldest first."""
        usual = [release for release in self._releases(target, request) if not release.is_yanked]
        admitted = [release for release in usual if self._admits(release.ref)]
        final = [release for release in admitted if not release.is_prerelease]
        return list(dict.fromkeys(release.ref.version for release in final or admitted))

    @abc.abstractmethod
    def _releases(self, target: Target, request: Request) -> list[Release]: ...

    @abc.abstractmethod
    def _admits(self, ref: PackageRef) -> bool: ...

    @abc.abstractmethod
    def holding(self, request: Request, version: str) -> Request:
        """Return the request, with the requirement held to one version and the package itself to its own."""

    @abc.abstractmethod
    def remedy(self, works: Range) -> str:
        """Return the corrected pin, and where to write it."""


class CondaPin(Pin):
    def _releases(self, target: Target, request: Request) -> list[Release]:
        return releases.conda_releases(self.name, target, request.channels)

    def _admits(self, ref: PackageRef) -> bool:
        return all(conda_specs.admits(spec, ref.version, ref.build) for spec in self.specs)

    def holding(self, request: Request, version: str) -> Request:
        own = f"{self.package.name} =={self.package.version} {self.package.build}"
        specs = [spec for spec in request.conda if conda_specs.name_in(spec) != self.name]
        specs = [own if conda_specs.name_in(spec) == self.package.name else spec for spec in specs]
        return replace(request, conda=(*specs, f"{self.name} =={version}"))

    def remedy(self, works: Range) -> str:
        old = next((spec for spec in self.specs if "<" in spec or ">" in spec), self.specs[0])
        new = conda_specs.tightened(old, works.lowest, works.below)
        lines = [
            f"Require `{new}` in the recipe. For a build that is already uploaded, this is the repodata patch:",
            "if:",
            f"  name: {self.package.name}",
            f'  version: "{self.package.version}"',
            f"  timestamp_lt: {int(time.time()) * 1000}",
            "then:",
            "  - replace_depends:",
            f'      old: "{glob.escape(old)}"',
            f'      new: "{new}"',
        ]
        return "\n".join(lines)


class PipPin(Pin):
    def _releases(self, target: Target, request: Request) -> list[Release]:
        return releases.pip_releases(self.name, target, Indexes(request.index_url))

    @property
    def _specifier(self) -> SpecifierSet:
        return SpecifierSet(",".join(str(Requirement(spec).specifier) for spec in self.specs))

    def _admits(self, ref: PackageRef) -> bool:
        return self._specifier.contains(ref.version, prereleases=True)

    def holding(self, request: Request, version: str) -> Request:
        specs = [spec for spec in request.pip if _pip_name(spec) != self.name]
        if self.package.name in map(_pip_name, specs):
            specs.append(f"{self.package.name}=={self.package.version}")
        return replace(request, pip=(*specs, f"{self.name}=={version}"))

    def remedy(self, works: Range) -> str:
        clauses = sorted(map(str, self._specifier), key=lambda clause: not clause.startswith(">"))
        if works.lowest:
            clauses = [f">={works.lowest}", *(clause for clause in clauses if not clause.startswith(">"))]
        if works.below:
            clauses = [*(clause for clause in clauses if not clause.startswith("<")), f"<{works.below}"]
        return f"Require `{self.name}{','.join(clauses)}` in the project's dependencies."


def _pip_name(spec: str) -> str:
    return canonicalize_name(Requirement(spec).name)


def pins_of(package: Package, ref: PackageRef, target: Target, request: Request) -> list[Pin]:
    """Return a package's requirements. For one from a channel they are the channel's, which patches may have mended."""
    specs = package.requires
    if package.is_conda and ref.name in map(conda_specs.name_in, request.conda):
        listed = releases.conda_releases(ref.name, target, request.channels)
        specs = next((release.requires or () for release in listed if release.ref == ref), specs)
    kind = CondaPin if package.is_conda else PipPin
    name_of = conda_specs.name_in if package.is_conda else _pip_name
    by_name: dict[str, list[str]] = {}
    for spec in dict.fromkeys(specs):
        by_name.setdefault(name_of(spec), []).append(spec)
    return [kind(package, name, tuple(found)) for name, found in by_name.items()]
