"""What the readers of project files give: a manifest's needs, or a lock's files."""

import abc
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from libclash.installs.projects.document import Document, error_at
from libclash.model.install_set import PackageRef, Target
from libclash.model.platforms import PLATFORMS, Platform
from libclash.model.pythons import Interpreter
from libclash.model.request import Request
from libclash.model.results import Location, Skipped
from libclash.model.terms import Indexes, Tool
from libclash.packages.sources.python_metadata import marker_environment
from libclash.support.errors import TargetError, UsageError, suggestion

_MOST_CONDITIONS = 16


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


@dataclass(frozen=True)
class Unbuilt:
    """An entry that only a build could turn into files."""

    name: str
    why: str
    marker: Marker | None = None

    @property
    def skipped(self) -> Skipped:
        return Skipped(f"the requirement {self.name}", f"{self.why}, and libclash builds nothing to check it")


LOCAL_FOLDER = "it is a local or editable project"
FROM_VCS = "it comes from version control"
ONLY_SDIST = "it comes only as an sdist"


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
    _visits: dict[tuple[Path, str | None], set[str]] = field(default_factory=dict)

    def begin_visit(self, project: Path, extra: str | None, marker: Marker | None) -> bool:
        """Note that a local project is read. Return False if that adds nothing: projects may require each other."""
        conditions = self._visits.setdefault((project.resolve(), extra), set())
        condition = str(marker or "")
        if conditions & {"", condition}:
            return False
        conditions.add(condition)
        # Each turn of a circle makes the marker longer, and no wider.
        return len(conditions) <= _MOST_CONDITIONS


@dataclass
class Locked:
    """What a lock holds for one platform and Python."""

    files: dict[PackageRef, Location] = field(default_factory=dict)
    unbuilt: list[Unbuilt] = field(default_factory=list)
    unmovable: set[str] = field(default_factory=set)
    """The packages that come from a path or a URL of their own, and so have no other releases."""
    indexes: Indexes = field(default_factory=Indexes)
    channels: tuple[str, ...] = ()


class ProjectFile(abc.ABC):
    tool: Tool
    platforms: tuple[Platform, ...] = ()
    """Those that it names."""
    unknown_platforms: tuple[str, ...] = ()
    """Those that it names and libclash has no model of."""
    requires_python = SpecifierSet()
    environments: tuple[Marker, ...] = ()
    """It is only for the groups where one of these holds. Empty for any."""

    def __init__(self, document: Document, request: Request) -> None:
        self.document = document
        self.request = request

    @property
    def path(self) -> Path:
        return self.document.path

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
    @abc.abstractmethod
    def needs(self, platform: Platform) -> Needs: ...


class Lock(ProjectFile):
    manifest_names: tuple[str, ...] = ()
    """The files beside it that it may have been made from."""

    @abc.abstractmethod
    def locked(self, target: Target) -> Locked:
        """Raise UnsolvableError if the lock cannot be installed there."""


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


def applies(marker: Marker | None, target: Target, more: Mapping[str, frozenset[str] | str] | None = None) -> bool:
    """Whether a marker holds on a target. `more` has the extras and groups of a lock."""
    if marker is None:
        return True
    try:
        return marker.evaluate({**marker_environment(target), **(more or {})})
    except (UndefinedComparison, UndefinedEnvironmentName, KeyError) as error:
        raise TargetError(f"the marker `{marker}` cannot be evaluated: {error}") from None


def both(first: Marker | None, second: Marker | None) -> Marker | None:
    if first is None or second is None:
        return first or second
    return Marker(f"({first}) and ({second})")
