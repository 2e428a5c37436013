"""The files that an installer would take, and the one reader of `pylock.toml`, in which uv gives its answers."""

import os
import urllib.parse
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging import pylock
from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.utils import is_normalized_name

from libclash.installs.resolve import credentials
from libclash.installs.resolve.wheel_choice import best_wheel
from libclash.model.install_set import PackageKind, PackageRef, Target
from libclash.model.results import Location, Skipped, UnjudgedGroup
from libclash.packages.sources.python_metadata import marker_environment
from libclash.support.errors import TargetError, UnsolvableError

LOCAL_FOLDER = "it is a local or editable project"
FROM_VCS = "it comes from version control"
ONLY_SDIST = "it comes only as an sdist"
NO_BINARY = "the project has it built from source"


@dataclass(frozen=True)
class Unbuilt:
    """A package that is installed, but whose files cannot be had without a build."""

    name: str
    why: str
    marker: Marker | None = None
    folder: Path | None = None
    """Where a local project is."""
    is_gone: bool = False
    """It needs no build, but its file cannot be fetched."""

    @property
    def is_package(self) -> bool:
        """An entry such as `-e .` may have only its path to be called by."""
        return is_normalized_name(self.name)

    def skipped(self, target: Target) -> Skipped:
        if self.is_gone:
            return UnjudgedGroup(f"the requirement {self.name}", self.why, target.group)
        return Skipped(f"the requirement {self.name}", f"{self.why}, and libclash builds nothing to check it")


def unknown_requirements(name: str) -> Unbuilt:
    return Unbuilt(f"list of {name}", "only its build backend knows it")


@dataclass
class Locked:
    """What is installed for one platform and Python."""

    files: dict[PackageRef, Location | None] = field(default_factory=dict)
    unbuilt: list[Unbuilt] = field(default_factory=list)
    unmovable: set[str] = field(default_factory=set)
    """The packages that come from a path or a URL of their own, and so have no other releases."""
    indexes: dict[str, str] = field(default_factory=dict)
    """By name: the index that a package came from."""
    folders: list[str] = field(default_factory=list)
    """The URLs of folders that its wheels lie in, which may hold other releases."""
    channels: tuple[str, ...] = ()
    unchecked: list[Skipped] = field(default_factory=list)
    build_tag_first: bool = False
    """How `choose` ranks wheels."""

    def choose(
        self, name: str, wheels: Sequence[PackageRef], target: Target, system: Mapping[str, str], *, has_sdist: bool
    ) -> PackageRef | None:
        """Return the wheel that an installer would take. Where it would build the sdist, note that."""
        wheel = best_wheel(wheels, target, system, build_tag_first=self.build_tag_first)
        if wheel is None and not has_sdist:
            release = f"{name} {wheels[0].version}" if wheels else name
            raise UnsolvableError(f"the lock has no wheel of {release} for {target.group}, and no sdist")
        if wheel is None:
            self.unbuilt.append(Unbuilt(name, f"{ONLY_SDIST} for {target.group}"))
        return wheel


def applies(marker: Marker | None, target: Target, more: Mapping[str, frozenset[str] | str] | None = None) -> bool:
    """Whether a marker holds on a target. `more` has the extras and groups of a lock."""
    if marker is None:
        return True
    try:
        return marker.evaluate({**marker_environment(target), **(more or {})})
    except (UndefinedComparison, UndefinedEnvironmentName, KeyError) as error:
        raise TargetError(f"the marker `{marker}` cannot be evaluated: {error}") from None


def local_path(url: str) -> Path | None:
    return PackageRef(PackageKind.PIP, "", url).local_path if url.startswith("file:") else None


def is_wheel(url: str) -> bool:
    return urllib.parse.urlsplit(url).path.endswith(".whl")


def _has_no_file(package: object) -> bool:
    return isinstance(package, dict) and not any(map(package.get, ("wheels", "sdist", "archive", "vcs", "directory")))


class WheelLock:
    """A `pylock.toml`. Its paths start at `folder`, and `original` tells what a path in a project's copy stands for."""

    def __init__(self, tables: dict[str, Any], title: str, folder: Path, original: Callable[[Path], Path] = Path):
        # uv lists no file of a package where none could be used. The format does not allow that.
        entries = tables.get("packages") if tables.get("created-by") == "uv" else None
        self._without_files = [each for each in entries if _has_no_file(each)] if isinstance(entries, list) else []
        if self._without_files:
            tables = tables | {"packages": [each for each in tables["packages"] if not _has_no_file(each)]}
        try:
            self.tables = pylock.Pylock.from_dict({"packages": []} | tables)
        except pylock.PylockValidationError as error:
            raise TargetError(f"{title} is not a valid lock file: {error}") from None
        self._folder = folder
        self._original = original
        self.wheels = [self._wheels_of(package) for package in self.tables.packages]
        """For each package, in order."""

    def _path(self, path: str | Path) -> Path:
        return Path(os.path.realpath(self._original(self._folder / str(path).replace("\\", "/"))))

    def _url(self, url: str | None, path: str | None = None) -> str:
        on_disk = local_path(url) if url else path
        return self._path(on_disk).as_uri() if on_disk else credentials.remember(url or "")

    def _wheels_of(self, package: pylock.Package) -> list[PackageRef]:
        wheels = []
        for file in package.wheels or filter(None, [package.archive]):
            url = self._url(file.url, file.path)
            if is_wheel(url):
                sha256 = file.hashes.get("sha256", "").lower() or None
                md5 = file.hashes.get("md5", "").strip("0") and file.hashes["md5"]
                version = str(package.version or url.rpartition("/")[2].partition("-")[2].partition("-")[0])
                wheels.append(
                    PackageRef(PackageKind.PIP, package.name, url, version, "", sha256, file.size, md5 or None)
                )
        return wheels

    def select(
        self,
        target: Target,
        system: Mapping[str, str],
        choices: Mapping[str, frozenset[str]] | None = None,
        from_source: Collection[str] = (),
        locations: Sequence[Location] = (),
        *,
        build_tag_first: bool = False,
    ) -> Locked:
        """`choices` has the extras and groups. `from_source` names the packages to be built, or is `:all:`."""
        locked = Locked(build_tag_first=build_tag_first)
        for entry in self._without_files:
            if applies(Marker(entry["marker"]) if "marker" in entry else None, target, choices):
                locked.choose(str(entry.get("name")), [], target, system, has_sdist=False)
        for number, (package, wheels) in enumerate(zip(self.tables.packages, self.wheels, strict=True)):
            name = package.name
            if not applies(package.marker, target, choices):
                continue
            if package.vcs:
                locked.unbuilt.append(Unbuilt(name, FROM_VCS))
            elif package.directory:
                locked.unbuilt.append(Unbuilt(name, LOCAL_FOLDER, folder=self._path(package.directory.path)))
            elif package.sdist and wheels and (name in from_source or ":all:" in from_source):
                locked.unbuilt.append(Unbuilt(name, NO_BINARY))
            else:
                has_sdist = bool(package.sdist or (package.archive and not wheels))
                if wheel := locked.choose(name, wheels, target, system, has_sdist=has_sdist):
                    locked.files[wheel] = locations[number] if locations else None
                if package.archive:
                    locked.unmovable.add(name)
                elif package.index:
                    locked.indexes[name] = self._url(package.index)
        return locked
