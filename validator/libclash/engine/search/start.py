"""One group's packages as the search finds them: which can move, within which bounds, and what requires what."""

import functools
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from libclash.engine.analysis import Analysis
from libclash.installs.resolve.solving import spec_name
from libclash.knowledge import conda_forge
from libclash.model import conda_specs
from libclash.model.install_set import PackageKind
from libclash.model.terms import Terms
from libclash.packages.sources import holders
from libclash.packages.sources.package import Form, Package


class Key(NamedTuple):
    kind: PackageKind
    name: str


class Hold(NamedTuple):
    """A package, held at one version. A conda package may also be held at one build of it."""

    key: Key
    version: str
    build: str | None = None

    @property
    def spec(self) -> str:
        if self.key.kind is PackageKind.PIP:
            return f"{self.key.name}=={self.version}"
        return f"{self.key.name} =={self.version} {self.build or ''}".strip()


def key_of(package: Package) -> Key:
    if package.is_conda:
        return Key(PackageKind.CONDA, package.name)
    return Key(PackageKind.PIP, canonicalize_name(package.name))


def by_key(packages: Iterable[Package]) -> dict[Key, Package]:
    """Return the packages that an installer knows."""
    return {key_of(package): package for package in packages if package.installer}


def admits(kind: PackageKind, spec: str, version: str, build: str | None = None) -> bool:
    if kind is PackageKind.CONDA:
        return conda_specs.admits(spec, version, build)
    return Requirement(spec).specifier.contains(version, prereleases=True)


def requirements_of(package: Package) -> Iterator[tuple[Key, str]]:
    kind = key_of(package).kind
    return ((Key(kind, spec_name(kind, spec)), spec) for spec in package.requires)


def _without_specifier(spec: str) -> str:
    requirement = Requirement(spec)
    requirement.specifier = SpecifierSet()
    return str(requirement)


class Start:
    def __init__(self, analysis: Analysis, terms: Terms | None = None, *, keeps_python: bool = True) -> None:
        self._keeps_python = keeps_python
        self.analysis = analysis
        self.install_set = analysis.assembly.install_set
        self.target = self.install_set.target
        self.terms = terms or self.install_set.terms
        self.packages = by_key(analysis.scene.prefix.packages)
        self._given = set(holders.expand(analysis.scene.request.targets))

    def without_bounds(self) -> "Start":
        """Return the same start, as if the user had asked for the packages by name alone."""
        terms = replace(
            self.terms,
            pip=list(map(_without_specifier, self.terms.pip)),
            conda=list(map(conda_specs.name_in, self.terms.conda)),
            pip_constraints=[],
            conda_constraints=[],
        )
        return Start(self.analysis, terms)

    def for_bounds(self, requirements: Collection[Key]) -> "Start":
        """Return the same start, without the user's specs for these packages. Python may take another patch release."""
        terms = replace(
            self.terms,
            pip=[
                spec
                for spec in self.terms.pip
                if Key(PackageKind.PIP, spec_name(PackageKind.PIP, spec)) not in requirements
            ],
            conda=[
                spec
                for spec in self.terms.conda
                if Key(PackageKind.CONDA, conda_specs.name_in(spec)) not in requirements
            ],
        )
        return Start(self.analysis, terms, keeps_python=False)

    def why_fixed(self, key: Key) -> str | None:
        """Return why a package cannot move, or None if it can."""
        package = self.packages.get(key)
        if key.kind is PackageKind.CONDA and key.name in conda_forge.INTERPRETERS and self._keeps_python:
            return "it is the interpreter"
        if package and package.form is not Form.INSTALLED and package.origin in self._given:
            return "it was given as a file"
        if package and package.form is Form.BUILDING:
            return "it is being built"
        return "it comes from a path or a URL of its own" if key.name in self.terms.unmovable else None

    def asked_for(self, key: Key) -> list[str]:
        """Return the user's own requirements on a package."""
        specs = self.terms.conda if key.kind is PackageKind.CONDA else self.terms.pip
        return [spec for spec in specs if spec_name(key.kind, spec) == key.name]

    def bounds(self, key: Key) -> list[str]:
        """Return all that limits a package: the user's specs, and the requirements of what cannot move."""
        terms = self.terms
        limits = terms.conda_constraints if key.kind is PackageKind.CONDA else terms.pip_constraints
        limits = [spec for spec in limits if spec_name(key.kind, spec) == key.name]
        overrides = [
            spec for spec in terms.pip_overrides if Key(PackageKind.PIP, spec_name(PackageKind.PIP, spec)) == key
        ]
        if overrides:
            return [*overrides, *limits]
        of_files = [
            spec
            for user in self.users.get(key, ())
            if self.why_fixed(user) and user.name not in conda_forge.INTERPRETERS
            for required, spec in requirements_of(self.packages[user])
            if required == key
        ]
        return list(dict.fromkeys([*self.asked_for(key), *limits, *of_files]))

    def allows(self, hold: Hold) -> bool:
        return all(admits(hold.key.kind, spec, hold.version, hold.build) for spec in self.bounds(hold.key))

    @functools.cached_property
    def users(self) -> dict[Key, list[Key]]:
        """The packages that require each package."""
        users: dict[Key, list[Key]] = {}
        for user, package in self.packages.items():
            for required in dict(requirements_of(package)):
                users.setdefault(required, []).append(user)
        return users

    def with_users(self, keys: Iterable[Key]) -> list[Key]:
        """Return the packages, and then all that require them, the nearest first."""
        found = list(keys)
        for key in found:
            found += [user for user in self.users.get(key, ()) if user not in found]
        return found
