"""`poetry.lock`. It has each file's name and hash, and the index has its URL."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from libclash.installs.projects import direct_references, poetry
from libclash.installs.projects.document import Document, error_at
from libclash.installs.projects.model import Lock, PipNeed
from libclash.installs.resolve import releases
from libclash.installs.resolve.locked import FROM_VCS, LOCAL_FOLDER, NO_BINARY, Locked, Unbuilt, applies
from libclash.model.install_set import PackageKind, PackageRef, Target
from libclash.model.platforms import dotted, leading_version
from libclash.model.request import Request
from libclash.model.results import Location, OtherChoice, Skipped
from libclash.model.terms import Indexes, Tool
from libclash.packages.sources.python_metadata import NEWEST_PATCH, marker_environment
from libclash.support.errors import TargetError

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
    content_hash: str = ""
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
        self._tells_groups = all(package.groups is not None for package in self._tables.package)
        self._manifest = self._read_manifest()
        self._extras = self.chosen_extras(self._tables.extras)
        if self._manifest:
            self._groups = self._manifest.groups
        else:
            # Only the manifest says which groups are optional.
            known = [poetry.MAIN, *(group for package in self._tables.package for group in package.groups or ())]
            self._groups = [poetry.MAIN, *self.chosen_groups(known, known)]
        location = document.find("^python-versions")
        python = poetry.need_of("python", self._tables.metadata.python_versions, location, document)
        self.requires_python = python.requirement.specifier
        self._from_source = poetry.built_from_source(document)

    def _read_manifest(self) -> poetry.PoetryProject | None:
        path = self.path.with_name("pyproject.toml")
        with contextlib.suppress(TargetError):
            return poetry.PoetryProject(Document(path), self.request)
        return None

    def locked(self, target: Target) -> Locked:
        locked = Locked(build_tag_first=True, unchecked=self._changed_manifest())
        if self._tells_groups:
            packages = [package for package in self._tables.package if self._is_selected(package, target)]
        else:
            packages = self._reached(target)
        chosen = {wheel: package for package in packages if (wheel := self._choose(package, target, locked))}
        indexes = self._manifest.needs(target.platform).indexes if self._manifest else Indexes()
        # A package with no source of its own is from the usual index.
        indexes = Indexes(
            self.request.index_url, by_package=locked.indexes, names=indexes.names, folder=self.document.folder
        )
        listed = [wheel for wheel in chosen if wheel.name not in locked.unmovable]
        urls = dict(zip(listed, releases.urls_of_files(listed, indexes), strict=True))
        for wheel, package in chosen.items():
            url = urls[wheel] if wheel in urls else direct_references.as_url(package.source.url, self.document.folder)
            if url:
                locked.files[replace(wheel, location=url)] = self._locations[package]
            else:
                locked.unbuilt.append(Unbuilt(wheel.name, f"the index does not have {wheel.file_name}", is_gone=True))
        return locked

    def _changed_manifest(self) -> list[Skipped]:
        """The lock may meet each requirement, and still lack an extra or hold a package that was taken out."""
        # A lock under another name, such as a baseline, is not that of the manifest beside it.
        is_poetrys = self.path.name == "poetry.lock" and "@generated by Poetry" in self.document.text
        if not self._manifest or not is_poetrys:
            return []
        if self._tables.metadata.content_hash in poetry.content_hashes(self._manifest.document):
            return []
        why = f"{self.path} is older, and Poetry refuses to install it. Run `poetry lock`"
        return [OtherChoice(f"the last changes to {self._manifest.path}", why)]

    def _is_selected(self, package: _Package, target: Target) -> bool:
        for group in package.groups or ():
            text = package.markers if isinstance(package.markers, str) else package.markers.get(group, "")
            if canonicalize_name(group) in self._groups and self._holds(text, target, self._locations[package]):
                return True
        return False

    def _holds(self, marker: str, target: Target, location: Location) -> bool:
        """In Poetry's markers `extra` stands for all the chosen extras at once."""
        from poetry.core.version.markers import parse_marker  # Slow to import.

        try:
            return bool(parse_marker(marker).validate({**marker_environment(target), "extra": set(self._extras)}))
        except Exception:  # poetry-core lets the errors of its own parser through.
            raise error_at(location, f"'{marker}' is not a marker") from None

    def _reached(self, target: Target) -> list[_Package]:
        """Before format 2.1 a lock does not say what is installed where. That follows from the requirements."""
        if not self._manifest:
            raise TargetError(f"{self.path} is in a format before 2.1, which needs Poetry's pyproject.toml beside it")
        needs = self._manifest.needs(target.platform)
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
        from_its_source = [package for package in fitting if need.index and _same_index(package.source.url, need.index)]
        return max(from_its_source or fitting, key=self._version_of, default=None)

    def _pythons_of(self, package: _Package) -> SpecifierSet:
        return poetry.need_of(
            "python", package.python_versions, self._locations[package], self.document
        ).requirement.specifier

    def _version_of(self, package: _Package) -> Version:
        try:
            return Version(package.version)
        except ValueError:
            raise error_at(self._locations[package], f"'{package.version}' is not a version") from None

    def _requirements(self, package: _Package, extras: set[str], target: Target) -> Iterator[PipNeed]:
        for name, constraints in package.dependencies.items():
            for constraint in poetry.alternatives(constraints):
                need = poetry.need_of(name, constraint, self._locations[package], self.document)
                if any(applies(need.requirement.marker, target, {"extra": extra}) for extra in ("", *extras)):
                    yield need

    def _choose(self, package: _Package, target: Target, locked: Locked) -> PackageRef | None:
        name = canonicalize_name(package.name)
        source = package.source
        if source.type in ("git", "directory"):
            locked.unbuilt.append(Unbuilt(name, FROM_VCS if source.type == "git" else LOCAL_FOLDER))
            return None
        if source.type == "legacy":
            locked.indexes[name] = source.url
        elif source.type:
            locked.unmovable.add(name)
        files = package.files or self._tables.metadata.files.get(name, [])
        wheels = []
        for file in files:
            sha256 = file.hash.removeprefix("sha256:") if file.hash.startswith("sha256:") else None
            if file.file.endswith(".whl"):
                wheels.append(PackageRef(PackageKind.PIP, name, file.file, package.version, sha256=sha256))
        has_sdist = len(wheels) < len(files) or not files
        if has_sdist and (name in self._from_source or ":all:" in self._from_source):
            locked.unbuilt.append(Unbuilt(name, NO_BINARY))
            return None
        return locked.choose(name, wheels, target, self.system(target), has_sdist=has_sdist)


def _same_index(first: str, second: str) -> bool:
    return first.rstrip("/") == second.rstrip("/")
