"""What the readers of project files give: a manifest's needs, or a lock's files."""

import abc
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from libclash.installs.projects.document import Document, error_at
from libclash.installs.resolve.locked import Locked, Unbuilt
from libclash.model.install_set import Target
from libclash.model.platforms import PLATFORMS, Platform
from libclash.model.pythons import Interpreter
from libclash.model.request import Request
from libclash.model.results import Location, Skipped
from libclash.model.terms import CondaRules, Indexes, Tool
from libclash.packages.systems import described
from libclash.support.errors import TargetError, UsageError, suggestion


@dataclass(frozen=True)
class PipNeed:
    requirement: Requirement
    location: Location | None = None
    hashes: frozenset[str] = frozenset()
    """The SHA-256 of each file that may be installed. Empty for any."""
    index: str | None = None
    """The one index that it must come from."""

    @property
    def name(self) -> str:
        return canonicalize_name(self.requirement.name)


@dataclass(frozen=True)
class CondaNeed:
    name: str
    spec: str
    location: Location | None = None


@dataclass
class Needs:
    """What a manifest asks for on one platform."""

    pip: list[PipNeed] = field(default_factory=list)
    conda: list[CondaNeed] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    conda_constraints: list[str] = field(default_factory=list)
    unbuilt: list[Unbuilt] = field(default_factory=list)
    indexes: Indexes = field(default_factory=Indexes)
    channels: tuple[str, ...] = ()
    virtual_packages: dict[str, str] = field(default_factory=dict)
    conda_rules: CondaRules = field(default_factory=CondaRules)
    conda_files: list[str] = field(default_factory=list)
    """The URLs of conda packages that no channel need have."""
    unchecked: list[Skipped] = field(default_factory=list)
    """The settings that could change what is installed, and that libclash does not model."""
    own_name: str = ""
    """The project itself, which no index is to supply."""
    local_projects: list[Path] = field(default_factory=list)
    """The folders of projects that it requires. Their files name packages too."""
    solved_with: "Needs | None" = None
    """The needs of all the environments that must get the same versions as this one."""


class ProjectFile(abc.ABC):
    tool: Tool
    platforms: tuple[Platform, ...] = ()
    """Those that it names."""
    unknown_platforms: tuple[str, ...] = ()
    """Those that it names and libclash has no model of."""
    requires_python = SpecifierSet()
    environments: tuple[Marker, ...] = ()
    """It is only for the groups where one of these holds. Empty for any."""
    is_frozen = False
    """It pins what was installed on some machine, and does not say on which."""

    def __init__(self, document: Document, request: Request) -> None:
        self.document = document
        self.request = request

    @property
    def path(self) -> Path:
        return self.document.path

    def variants(self) -> list[Self]:
        """Return the file once for each system that it names for one platform, such as with CUDA and without."""
        return [self]

    def system(self, target: Target) -> dict[str, str]:
        """Return the virtual packages of the machine that the user has described."""
        return described.virtual_packages(self.request.machine, target.platform)

    def not_modelled(self, key: str) -> Skipped:
        why = "it could change what is installed, and libclash does not model it. A lock would settle that"
        return Skipped(f"the setting `{key}` of {self.path}", why)

    def chosen_extras(self, known: Iterable[str]) -> list[str]:
        names = list(known)
        self.require_known("extra", self.request.extras, names)
        return list(dict.fromkeys(map(canonicalize_name, names if self.request.all_extras else self.request.extras)))

    def chosen_groups(self, known: Iterable[str], usual: Iterable[str]) -> list[str]:
        """`usual` are those that the plain install command takes."""
        request, names = self.request, list(known)
        self.require_known("group", request.groups, names)
        chosen = names if request.all_groups else [*(usual if request.default_groups else ()), *request.groups]
        return list(dict.fromkeys(map(canonicalize_name, chosen)))

    def name_platforms(self, names: Iterable[str]) -> None:
        unique = list(dict.fromkeys(names))
        self.platforms = tuple(PLATFORMS[name] for name in unique if name in PLATFORMS)
        self.unknown_platforms = tuple(name for name in unique if name not in PLATFORMS)

    def require_python(self, specifier: str) -> None:
        try:
            self.requires_python = SpecifierSet(specifier)
        except InvalidSpecifier:
            raise TargetError(f"{self.path}: '{specifier}' is not a range of Python versions") from None

    def python_on(self, platform: Platform) -> Interpreter | None:
        """Return the one Python that it is for, if there is only one."""
        return None

    def require_known(self, what: str, chosen: Iterable[str], known: Iterable[str]) -> None:
        """Refuse an extra, a group or an environment that the file does not have."""
        names = sorted(set(map(canonicalize_name, known)))
        for name in chosen:
            if canonicalize_name(name) not in names:
                hint = suggestion(name, names) or f" It has {', '.join(names) or 'none'}."
                raise UsageError(f"{self.path} has no {what} '{name}'.{hint}")

    def refuse_choices(self, *, extras: bool = True, groups: bool = True, environment: bool = True) -> None:
        """Refuse the options that mean nothing for this kind of file."""
        self.require_known("extra", self.request.extras if extras else (), ())
        self.require_known("group", self.request.groups if groups else (), ())
        if environment and self.request.environment:
            self.require_known("environment", [self.request.environment], ())


class Manifest(ProjectFile):
    lock_name = ""
    """The file beside it that its tool installs from, while that satisfies it."""

    @abc.abstractmethod
    def needs(self, platform: Platform) -> Needs: ...


class Lock(ProjectFile):
    manifest_names: tuple[str, ...] = ()
    """The files beside it that it may have been made from."""
    is_made_here = False
    """It is no file, but what the tool would lock now."""

    @abc.abstractmethod
    def locked(self, target: Target) -> Locked:
        """Raise UnsolvableError if the lock cannot be installed there."""

    def brought_by_extras(self, need: PipNeed, target: Target) -> list[PipNeed]:
        """Return what the extras of a requirement ask for, where the lock tells."""
        return []

    def outdated(self, needs: Needs, target: Target) -> list[str]:
        """Return why its tool would lock again, though each of the manifest's requirements may be met."""
        return []


def parse_requirement(text: str, location: Location) -> Requirement:
    try:
        return Requirement(text)
    except (InvalidRequirement, RecursionError) as error:
        raise error_at(location, f"'{text}' is not a pip requirement: {str(error).splitlines()[0]}") from None


def conda_need(spec: str, location: Location) -> CondaNeed:
    from libclash.installs.resolve import conda  # Slow to import.

    try:
        return CondaNeed(conda.spec_name(spec), spec, location)
    except UsageError as error:
        raise error_at(location, str(error)) from None


def both(first: Marker | None, second: Marker | None) -> Marker | None:
    if first is None or second is None:
        return first or second
    return Marker(f"({first}) and ({second})")
