"""`poetry.lock`. It has each file's name and hash, and the index has its URL."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from libclash.installs.projects import direct_references, poetry, wheel_locks
from libclash.installs.projects.document import Document, error_at
from libclash.installs.projects.model import FROM_VCS, LOCAL_FOLDER, Lock, Locked, PipNeed, Unbuilt, applies
from libclash.installs.resolve import releases
from libclash.model.install_set import PackageKind, PackageRef, Target
from libclash.model.platforms import dotted, leading_version
from libclash.model.request import Request
from libclash.model.results import Location
from libclash.model.terms import Indexes, Tool
from libclash.packages.sources.python_metadata import NEWEST_PATCH, marker_environment
from libclash.support.errors import FetchError, TargetError
from libclash.support.threads import map_by_size

_NEWEST_FORMAT = 2


class _File(msgspec.Struct):
    file: str
    hash: str = ""


class _Source(msgspec.Struct):
    type: str = ""
    url: str = ""


class _Package(msgspec.Struct, rename="kebab", eq=False):
    name: str
    version: str
    python_versions: str = "*"
    optional: bool = False
    groups: list[str] | None = None
    markers: str | dict[str, str] = ""
    files: list[_File] = []
    source: _Source = msgspec.field(default_factory=_Source)
    dependencies: poetry.Dependencies = {}
    extras: dict[str, list[str]] = {}


class _Metadata(msgspec.Struct, rename="kebab"):
    lock_version: str = "1.0"
    python_versions: str = "*"
    files: dict[str, list[_File]] = {}


class _Tables(msgspec.Struct):
    metadata: _Metadata
    package: list[_Package] = []
    extras: dict[str, list[str]] = {}


class PoetryLock(Lock):
    tool = Tool.POETRY
    manifest_names = ("pyproject.toml",)

    def __init__(self, document: Document, request: Request) -> None:
        super().__init__(document, request)
        metadata = document.shaped(document.toml.get("metadata", {}), dict[str, Any])
        if leading_version(str(metadata.get("lock-version")))[:1] > (_NEWEST_FORMAT,):
            raise document.too_new(metadata["lock-version"], _NEWEST_FORMAT)
        self._tables = document.shaped(document.toml, _Tables)
        self._locations = dict(zip(self._tables.package, document.package_tables("package"), strict=False))
        self.refuse_choices(extras=False, groups=False)
        self.require_known("extra", request.extras, self._tables.extras)
        self._tells_groups = all(package.groups is not None for package in self._tables.package)
        if self._tells_groups:
            groups = (group for package in self._tables.package for group in package.groups or ())
            self.require_known("group", request.groups, ["main", *groups])
        python = poetry.need_of("python", self._tables.metadata.python_versions, document.find("^python-versions"))
        self.requires_python = python.requirement.specifier

    def locked(self, target: Target) -> Locked:
        locked = Locked()
        if self._tells_groups:
            packages = [package for package in self._tables.package if self._is_selected(package, target)]
        else:
            packages = self._reached(target)
        wheels = {}
        for package in packages:
            wheel = self._choose(package, target, locked)
            if wheel:
                wheels[wheel] = package
        located = map_by_size(lambda wheel: self._with_url(wheel, wheels[wheel]), list(wheels), lambda _: 1)
        locked.files = {ref: self._locations[package] for ref, package in zip(located, wheels.values(), strict=True)}
        return locked

    def _is_selected(self, package: _Package, target: Target) -> bool:
        chosen = {"main", *map(canonicalize_name, self.request.groups)}
        for group in package.groups or ():
            text = package.markers if isinstance(package.markers, str) else package.markers.get(group, "")
            if canonicalize_name(group) in chosen and self._holds(text, target, self._locations[package]):
                return True
        return False

    def _holds(self, marker: str, target: Target, location: Location) -> bool:
        """In Poetry's markers `extra` stands for all the chosen extras at once."""
        from poetry.core.version.markers import parse_marker  # Slow to import.

        try:
            return bool(
                parse_marker(marker).validate({**marker_environment(target), "extra": set(self.request.extras)})
            )
        except Exception:  # poetry-core lets the errors of its own parser through.
            raise error_at(location, f"'{marker}' is not a marker") from None

    def _reached(self, target: Target) -> list[_Package]:
        """Before format 2.1 a lock does not say what is installed where. That follows from the requirements."""
        manifest = self.path.with_name("pyproject.toml")
        if not manifest.is_file() or "poetry" not in Document(manifest).toml.get("tool", {}):
            raise TargetError(f"{self.path} is in a format before 2.1, which needs Poetry's pyproject.toml beside it")
        needs = poetry.PoetryProject(Document(manifest), self.request).needs(target.platform)
        pending = [need for need in needs.pip if applies(need.requirement.marker, target)]
        pending += [PipNeed(Requirement(entry.name)) for entry in needs.unbuilt if entry.name in self._names]
        reached: dict[_Package, set[str]] = {}
        while pending:
            need = pending.pop()
            package = self._meeting(need, target)
            if package and (package not in reached or not need.requirement.extras <= reached[package]):
                reached.setdefault(package, set()).update(need.requirement.extras)
                pending += self._requirements(package, reached[package], target)
        return list(reached)

    @property
    def _names(self) -> set[str]:
        return {canonicalize_name(package.name) for package in self._tables.package}

    def _meeting(self, need: PipNeed, target: Target) -> _Package | None:
        """Of several locked versions, Poetry takes the newest that fits."""
        python = dotted((*target.python.version, NEWEST_PATCH))
        fitting = [
            package
            for package in self._tables.package
            if canonicalize_name(package.name) == need.name
            and need.requirement.specifier.contains(package.version, prereleases=True)
            and python in self._pythons_of(package)
        ]
        return max(fitting, key=self._version_of, default=None)

    def _pythons_of(self, package: _Package) -> SpecifierSet:
        return poetry.need_of("python", package.python_versions, self._locations[package]).requirement.specifier

    def _version_of(self, package: _Package) -> Version:
        try:
            return Version(package.version)
        except ValueError:
            raise error_at(self._locations[package], f"'{package.version}' is not a version") from None

    def _requirements(self, package: _Package, extras: set[str], target: Target) -> Iterator[PipNeed]:
        for name, constraints in package.dependencies.items():
            for constraint in poetry.alternatives(constraints):
                need = poetry.need_of(name, constraint, self._locations[package])
                if any(applies(need.requirement.marker, target, {"extra": extra}) for extra in ("", *extras)):
                    yield need

    def _choose(self, package: _Package, target: Target, locked: Locked) -> PackageRef | None:
        name = canonicalize_name(package.name)
        source = package.source
        if source.type in ("git", "directory"):
            locked.unbuilt.append(Unbuilt(name, FROM_VCS if source.type == "git" else LOCAL_FOLDER))
            return None
        if source.type == "legacy":
            locked.indexes.by_package[name] = source.url
        elif source.type:
            locked.unmovable.add(name)
        files = package.files or self._tables.metadata.files.get(name, [])
        wheels = []
        for file in files:
            sha256 = file.hash.removeprefix("sha256:") if file.hash.startswith("sha256:") else None
            if file.file.endswith(".whl"):
                wheels.append(PackageRef(PackageKind.PIP, name, file.file, package.version, sha256=sha256))
        has_sdist = len(wheels) < len(files) or not files
        return wheel_locks.choose(name, package.version, wheels, target, locked, has_sdist=has_sdist)

    def _with_url(self, wheel: PackageRef, package: _Package) -> PackageRef:
        source = package.source
        if source.type in ("file", "url"):
            return replace(wheel, location=direct_references.as_url(source.url, self.document.folder))
        is_own_index = source.type == "legacy"
        indexes = Indexes(by_package={wheel.name: source.url}) if is_own_index else Indexes(self.request.index_url)
        url = releases.url_of_file(wheel, indexes)
        if url is None:
            raise FetchError(f"the index does not have {wheel.file_name}, which {self.path} locks")
        return replace(wheel, location=url)
