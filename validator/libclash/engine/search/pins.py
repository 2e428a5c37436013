"""One requirement of one package, for conda and for pip: what it admits, and how to tighten it."""

import abc
import glob
import time
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from libclash.engine.analysis import Analysis
from libclash.engine.search.start import Key, key_of
from libclash.installs.resolve import releases
from libclash.installs.resolve.solving import spec_name
from libclash.model import conda_specs
from libclash.model.install_set import PackageRef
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

    @property
    def key(self) -> Key:
        return Key(key_of(self.package).kind, self.name)

    @abc.abstractmethod
    def remedy(self, works: Range) -> str:
        """Return the corrected pin, and where to write it."""


class CondaPin(Pin):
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
    @property
    def _specifier(self) -> SpecifierSet:
        return SpecifierSet(",".join(str(Requirement(spec).specifier) for spec in self.specs))

    def remedy(self, works: Range) -> str:
        clauses = sorted(map(str, self._specifier), key=lambda clause: not clause.startswith(">"))
        if works.lowest:
            clauses = [f">={works.lowest}", *(clause for clause in clauses if not clause.startswith(">"))]
        if works.below:
            clauses = [*(clause for clause in clauses if not clause.startswith("<")), f"<{works.below}"]
        extras = ",".join(sorted({extra for spec in self.specs for extra in Requirement(spec).extras}))
        name = f"{self.name}[{extras}]" if extras else self.name
        return f"Require `{name}{','.join(clauses)}` in the project's dependencies."


def pins_of(package: Package, ref: PackageRef, analysis: Analysis) -> list[Pin]:
    """Return a package's requirements. For one from a channel they are the channel's, which patches may have mended."""
    specs = package.requires
    if package.is_conda and not analysis.is_given_as_file(package.name):
        install_set = analysis.assembly.install_set
        listed = releases.conda_releases(ref.name, install_set.target, install_set.terms.channels)
        specs = next((release.requires or () for release in listed if release.ref == ref), specs)
    kind = CondaPin if package.is_conda else PipPin
    by_name: dict[str, list[str]] = {}
    for spec in dict.fromkeys(specs):
        by_name.setdefault(spec_name(key_of(package).kind, spec), []).append(spec)
    return [kind(package, name, tuple(found)) for name, found in by_name.items()]
