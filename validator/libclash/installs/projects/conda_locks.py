"""The locks that list conda packages by URL: `pixi.lock`, `conda-lock.yml` and `@EXPLICIT` lists."""

import copy
import os
import re
import tempfile
import urllib.parse
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import msgspec
from packaging.utils import canonicalize_name

from libclash.installs.projects import direct_references
from libclash.installs.projects.document import Document, error_at
from libclash.installs.projects.model import Lock, Needs, PipNeed, parse_requirement
from libclash.installs.resolve import credentials
from libclash.installs.resolve.locked import FROM_VCS, LOCAL_FOLDER, Locked, Unbuilt, applies, is_wheel
from libclash.model import conda_specs
from libclash.model.install_set import PackageKind, PackageRef, Target
from libclash.model.platforms import PLATFORMS, Platform
from libclash.model.pythons import Interpreter
from libclash.model.request import Request
from libclash.model.results import Location
from libclash.model.terms import Tool
from libclash.packages.sources.conda import interpreter_of
from libclash.support.errors import TargetError, UnsolvableError

_NEWEST_CONDA_LOCK = 1
_CONDA_FILE = re.compile(r"(.+)-([^-]+)-([^-]+)\.(?:conda|tar\.bz2)")


@dataclass(frozen=True)
class _Entry:
    ref: PackageRef
    location: Location
    depends: tuple[str, ...] = ()
    """What it requires. Only pixi's reader keeps that."""


class _LockOfUrls(Lock):
    tool = Tool.CONDA

    def __init__(self, document: Document, request: Request) -> None:
        super().__init__(document, request)
        self._entries: dict[str, list[_Entry | Unbuilt]] = {}
        """By the name of a platform."""
        self._channels: tuple[str, ...] = ()

    def _entry(
        self, kind: PackageKind, name: str, reference: str, location: Location, sha256: str | None, md5: str | None
    ) -> _Entry | Unbuilt:
        url = credentials.remember(direct_references.as_url(reference, self.document.folder))
        ref = PackageRef(kind, name, url, sha256=sha256.lower() if sha256 else None, md5=None if sha256 else md5)
        conda_file = _CONDA_FILE.fullmatch(ref.file_name)
        if kind is PackageKind.CONDA and conda_file:
            return _Entry(replace(ref, name=conda_file[1], version=conda_file[2], build=conda_file[3]), location)
        if kind is PackageKind.PIP and is_wheel(url):
            return _Entry(replace(ref, name=canonicalize_name(name), version=ref.file_name.split("-")[1]), location)
        return Unbuilt(name, direct_references.why_unbuilt(url))

    def _on(self, platform: Platform) -> list[_Entry | Unbuilt] | None:
        return self._entries.get(str(platform), self._entries.get("noarch"))

    def python_on(self, platform: Platform) -> Interpreter | None:
        for entry in self._on(platform) or ():
            if isinstance(entry, _Entry) and (entry.ref.kind, entry.ref.name) == (PackageKind.CONDA, "python"):
                return interpreter_of(entry.ref.version, entry.ref.build)
        return None

    def locked(self, target: Target) -> Locked:
        entries = self._on(target.platform)
        if entries is None:
            raise UnsolvableError(f"{self.path} is for {', '.join(self._entries)}, and not for {target.platform}")
        python = self.python_on(target.platform)
        if python not in (None, target.python):
            raise UnsolvableError(f"{self.path} locks Python {python} for {target.platform}, and not {target.python}")
        files = [entry for entry in entries if isinstance(entry, _Entry)]
        conda_urls = (entry.ref.address for entry in files if entry.ref.kind is PackageKind.CONDA)
        return Locked(
            {entry.ref: entry.location for entry in files},
            [entry for entry in entries if isinstance(entry, Unbuilt)],
            channels=self._channels or tuple(dict.fromkeys(url.rsplit("/", 2)[0] for url in conda_urls)),
        )


class ExplicitList(_LockOfUrls):
    manifest_names = ("environment.yml", "environment.yaml")

    def __init__(self, document: Document, request: Request) -> None:
        super().__init__(document, request)
        self.refuse_choices()
        entries = []
        for number, line in enumerate(map(str.strip, document.lines), 1):
            # conda-lock writes its wheels into comments.
            wheel = re.fullmatch(r"# pip (\S+) @ ([^\s#]+)(?:#sha256=(\w+))?.*", line)
            if wheel:
                entries.append(self._entry(PackageKind.PIP, wheel[1], wheel[2], document.at(number), wheel[3], None))
            elif line and not line.startswith(("#", "@")):
                entries.append(self._conda_entry(line, document.at(number)))
        stated = re.findall(r"^#\s*platform:\s*(\S+)", document.text, re.MULTILINE)
        folders = (entry.ref.address.split("/")[-2] for entry in entries if isinstance(entry, _Entry))
        names = list(dict.fromkeys([*(folder for folder in folders if folder in PLATFORMS), *stated]))
        self.name_platforms(names[:1])
        self._entries[names[0] if names else "noarch"] = entries

    def _conda_entry(self, line: str, location: Location) -> _Entry | Unbuilt:
        url, _, digest = os.path.expandvars(line.split()[0]).partition("#")
        digest = digest.removeprefix("sha256:").removeprefix("md5:")
        if not _CONDA_FILE.fullmatch(url.rpartition("/")[2]):
            raise error_at(location, "a line of an @EXPLICIT list must be the URL of a conda package")
        is_sha256 = len(digest) == 64
        return self._entry(PackageKind.CONDA, "", url, location, digest if is_sha256 else None, digest or None)


class _CondaLockPackage(msgspec.Struct):
    name: str
    manager: str
    platform: str
    url: str
    hash: dict[str, str] = {}
    category: str = "main"
    categories: list[str] = []
    source: dict[str, str] = {}


class _CondaLockMetadata(msgspec.Struct):
    platforms: list[str]
    channels: list[dict[str, Any]] = []
    sources: list[str] = []


class _CondaLockFile(msgspec.Struct):
    metadata: _CondaLockMetadata
    package: list[_CondaLockPackage]


class CondaLock(_LockOfUrls):
    def __init__(self, document: Document, request: Request) -> None:
        super().__init__(document, request)
        version = _format_version(document)
        if version > _NEWEST_CONDA_LOCK:
            raise document.too_new(version, _NEWEST_CONDA_LOCK)
        file = document.shaped(document.yaml, _CondaLockFile)
        self.refuse_choices(extras=False, groups=False)
        known = ["main", *(name for package in file.package for name in package.categories or [package.category])]
        self.require_known("category", [*request.extras, *request.groups], known)
        # `conda-lock install` takes `dev` too.
        chosen = {"main", *self.chosen_extras(known), *self.chosen_groups(known, ["dev"])}
        self.name_platforms(file.metadata.platforms)
        # Of several sources, or of a pyproject.toml, conda-lock makes its own list of conda packages.
        sources = file.metadata.sources
        self.manifest_names = tuple(sources) if len(sources) == 1 and sources[0].endswith((".yml", ".yaml")) else ()
        self._channels = tuple(os.path.expandvars(str(channel.get("url"))) for channel in file.metadata.channels)
        self._entries = {platform: [] for platform in file.metadata.platforms}
        starts = (number for number, line in enumerate(document.lines, 1) if re.match(r"\s*- name:", line))
        for package in file.package:
            location = document.at(next(starts, 1))
            if chosen.intersection(map(canonicalize_name, package.categories or [package.category])):
                kind = PackageKind.PIP if package.manager == "pip" else PackageKind.CONDA
                url = os.path.expandvars(package.url).partition("#")[0]
                entry = self._entry(
                    kind, package.name, url, location, package.hash.get("sha256"), package.hash.get("md5")
                )
                self._entries.setdefault(package.platform, []).append(entry)


def _format_version(document: Document) -> int:
    version = re.search(r"^version:\s*(\d{1,9})", document.text, re.MULTILINE)
    return int(version[1]) if version else 1


class PixiLock(_LockOfUrls):
    tool = Tool.PIXI
    manifest_names = ("pixi.toml", "pyproject.toml")

    def __init__(self, document: Document, request: Request) -> None:
        super().__init__(document, request)
        self.refuse_choices(environment=False)
        lock = self._parse()
        name = request.environment or "default"
        environments = dict(lock.environments())
        self.require_known("environment", [name], environments)
        environment = environments[canonicalize_name(name)]
        self._channels = tuple(str(channel).rstrip("/") for channel in environment.channels())
        # Each package stands once under every environment that has it, and last with its details.
        lines = {line.partition(": ")[2].strip(): number for number, line in enumerate(document.lines, 1)}
        self._by_subdir: dict[str, list[list[_Entry | Unbuilt]]] = {}
        for platform in sorted(environment.platforms(), key=lambda platform: str(platform.name)):
            entries = [self._locked_entry(package, lines) for package in environment.packages(platform) or ()]
            self._by_subdir.setdefault(str(platform.subdir), []).append(entries)
        self._take_variant(0)

    def _take_variant(self, number: int) -> None:
        self._entries = {subdir: lists[number] for subdir, lists in self._by_subdir.items() if number < len(lists)}
        self.name_platforms(self._entries)

    def variants(self) -> list[Self]:
        variants = [copy.copy(self) for _ in range(max(map(len, self._by_subdir.values()), default=1))]
        for number, variant in enumerate(variants):
            variant._take_variant(number)
        return variants

    def _parse(self) -> Any:
        import rattler  # Slow to import.

        with tempfile.TemporaryDirectory() as folder:
            # rattler reads only UTF-8.
            copy = Path(folder, "pixi.lock")
            copy.write_text(self.document.text, encoding="utf-8")
            try:
                return rattler.LockFile.from_path(copy)
            except Exception as error:  # rattler's errors share no base class.
                newest = re.search(r"only up to including version (\d+)", str(error))
                if newest:
                    raise self.document.too_new(_format_version(self.document), newest[1]) from None
                raise TargetError(f"{self.path} is not a valid lock file: {error}") from None

    def _locked_entry(self, package: Any, lines: dict[str, int]) -> _Entry | Unbuilt:
        import rattler

        if isinstance(package, rattler.CondaLockedSourcePackage):
            return Unbuilt(package.name, FROM_VCS if package.location.startswith("git+") else LOCAL_FOLDER)
        kind = PackageKind.PIP if isinstance(package, rattler.PypiLockedPackage) else PackageKind.CONDA
        sha256 = _digest(package, "sha256")
        md5 = _digest(package, "md5")
        location = self.document.at(lines.get(package.location, 1))
        url = package.location.removeprefix("direct+").partition("#")[0]
        entry = self._entry(kind, package.name, url, location, sha256, md5)
        if isinstance(entry, Unbuilt):
            return entry
        depends = package.requires_dist if kind is PackageKind.PIP else package.package_record.depends
        return replace(entry, depends=tuple(depends))

    def _by_name(self, kind: PackageKind, target: Target) -> dict[str, _Entry]:
        entries = (entry for entry in self._on(target.platform) or () if isinstance(entry, _Entry))
        return {entry.ref.name: entry for entry in entries if entry.ref.kind is kind}

    def brought_by_extras(self, need: PipNeed, target: Target) -> list[PipNeed]:
        entry = self._by_name(PackageKind.PIP, target).get(need.name)
        if not entry or not need.requirement.extras:
            return []
        brought = []
        for requirement in (parse_requirement(text, entry.location) for text in entry.depends):
            if any(applies(requirement.marker, target, {"extra": extra}) for extra in need.requirement.extras):
                brought.append(PipNeed(requirement))
        return brought

    def outdated(self, needs: Needs, target: Target) -> list[str]:
        if needs.unchecked:
            return []  # A setting that is not modelled may explain any difference.
        reasons = []
        # The manifest has a channel's name or path, and the lock its URL.
        if list(map(_last_part, needs.channels)) != list(map(_last_part, self._channels)):
            reasons.append("the channels have changed")
        builds = self._by_name(PackageKind.CONDA, target)
        for spec in needs.conda_constraints:
            entry = builds.get(conda_specs.name_in(spec))
            if entry and not conda_specs.admits(spec, entry.ref.version, entry.ref.build):
                reasons.append(f"{entry.ref.name} {entry.ref.version} breaks a constraint")
        asked = [need.name for need in needs.conda]
        if needs.pip:
            # Any of conda's Python packages may be there to meet a wheel's requirement, under another name.
            asked += [name for name, entry in builds.items() if "python" in map(conda_specs.name_in, entry.depends)]
        # What a package from source requires is not known here.
        unused = [] if needs.unbuilt else _unused(builds, asked, conda_specs.name_in)
        if all(isinstance(entry, _Entry) for entry in self._on(target.platform) or ()):
            unused += _unused(self._by_name(PackageKind.PIP, target), [need.name for need in needs.pip], _wheel_name)
        if unused:
            reasons.append(f"nothing requires {', '.join(unused[:4])}")
        return reasons


def _last_part(channel: str) -> str:
    return urllib.parse.unquote(re.split(r"[/\\]", channel.rstrip("/"))[-1])


def _wheel_name(requirement: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", requirement, maxsplit=1)[0])


def _unused(entries: dict[str, _Entry], asked: list[str], name_in: Callable[[str], str]) -> list[str]:
    """Return the locked packages that those asked for do not lead to, under any marker."""
    reached = list(asked)
    for name in reached:
        required = map(name_in, entries[name].depends if name in entries else ())
        reached += [other for other in required if other not in reached]
    return sorted(entries.keys() - set(reached))


def _digest(package: Any, algorithm: str) -> str | None:
    # For a local project or wheel that has no hashes at all, rattler raises AttributeError.
    digest: bytes | None = getattr(package.hashes, algorithm, None)
    return digest.hex() if digest else None
