"""`pylock.toml`, and `uv.lock`, which uv exports in that format."""

import itertools
import json
import re
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from packaging import pylock
from packaging.markers import Marker
from packaging.utils import canonicalize_name

from libclash.installs.projects import direct_references
from libclash.installs.projects.document import Document
from libclash.installs.projects.model import FROM_VCS, LOCAL_FOLDER, ONLY_SDIST, Lock, Locked, Unbuilt, applies
from libclash.installs.resolve import credentials
from libclash.installs.resolve.uv_command import ask_uv, explain_failure
from libclash.installs.resolve.wheel_choice import best_wheel
from libclash.model.install_set import PackageKind, PackageRef, Target
from libclash.model.platforms import Platform, leading_version
from libclash.model.pythons import Interpreter
from libclash.model.request import Request
from libclash.model.results import Location
from libclash.model.terms import Tool
from libclash.packages.sources import wheel_tags
from libclash.support.errors import TargetError, UnsolvableError

_NEWEST_PYLOCK = 1
_NEWEST_UV_LOCK = 1
_ROOT_PROJECT = re.compile(r'\nname = "(.*)"\s+(?:version = .*\n)?source = \{ (?:virtual|editable) = "\." \}')
_FOLDER_AS_REGISTRY = re.compile(r'registry = "(?!\w+://)([^"]*)"')
_FILE_WITHOUT_HASH = re.compile(r'^(?: *|sdist = )\{ (?:url|path|filename) = "[^"]*"(?!.*hash = )', re.MULTILINE)


def choose(
    name: str, version: str, wheels: Sequence[PackageRef], target: Target, locked: Locked, *, has_sdist: bool
) -> PackageRef | None:
    """Return the wheel that an installer would take. Where it would build the sdist, note that in `locked`."""
    wheel = best_wheel(wheels, target)
    if wheel is None and not has_sdist:
        raise UnsolvableError(f"the lock has no wheel of {name} {version} for {target.group}, and no sdist")
    if wheel is None:
        locked.unbuilt.append(Unbuilt(name, f"{ONLY_SDIST} for {target.group}" if wheels else ONLY_SDIST))
    return wheel


class Pylock(Lock):
    tool = Tool.PIP
    manifest_names: tuple[str, ...] = ("pyproject.toml", "requirements.in", "requirements.txt")

    def __init__(self, document: Document, request: Request) -> None:
        super().__init__(document, request)
        self.refuse_choices(extras=False, groups=False)
        tables = self._tables()
        if leading_version(str(tables.get("lock-version")))[:1] > (_NEWEST_PYLOCK,):
            raise document.too_new(tables["lock-version"], _NEWEST_PYLOCK)
        try:
            self._lock = pylock.Pylock.from_dict({"packages": []} | tables)
        except pylock.PylockValidationError as error:
            raise TargetError(f"{self.path} is not a valid lock file: {error}") from None
        self._wheels = [self._wheels_of(package) for package in self._lock.packages]
        self._locations = self._locate()
        self._choices = self._choose_extras_and_groups()
        self.environments = self._environments()
        self.require_python(str(self._lock.requires_python or ""))
        self._python: Interpreter | None = None
        if self._lock.created_by == "pip":
            self._learn_from_the_wheels()

    def _tables(self) -> dict[str, Any]:
        return self.document.toml

    def _locate(self) -> list[Location]:
        tables = self.document.package_tables("packages")
        return [next(tables) for _ in self._lock.packages]

    def _environments(self) -> tuple[Marker, ...]:
        return tuple(self._lock.environments or ())

    def _choose_extras_and_groups(self) -> dict[str, frozenset[str]]:
        usual_groups = self._lock.default_groups or ()
        self.require_known("extra", self.request.extras, self._lock.extras or ())
        self.require_known("group", self.request.groups, [*(self._lock.dependency_groups or ()), *usual_groups])
        return {
            "extras": frozenset(map(canonicalize_name, self.request.extras)),
            "dependency_groups": frozenset(map(canonicalize_name, [*usual_groups, *self.request.groups])),
        }

    def _learn_from_the_wheels(self) -> None:
        """pip locks for the machine that it runs on, and does not write down which that was."""
        tags = [wheel_tags.of_file_name(wheel.file_name) for wheels in self._wheels for wheel in wheels]
        platforms = [set(promises) for promises in map(wheel_tags.promises_of, tags) if promises]
        if platforms:
            self.platforms = tuple(sorted(set.intersection(*platforms)))
        ranges = (admitted for wheel in tags for admitted in wheel_tags.pythons_of(wheel))
        self._python = next((admitted.oldest for admitted in ranges if not admitted.later_versions), None)

    def python_on(self, platform: Platform) -> Interpreter | None:
        return self._python

    def _wheels_of(self, package: pylock.Package) -> list[PackageRef]:
        wheels = []
        for file in package.wheels or filter(None, [package.archive]):
            url = credentials.remember(direct_references.as_url(file.url or file.path or "", self.document.folder))
            if direct_references.is_wheel(url):
                version = str(package.version or "")
                sha256 = file.hashes.get("sha256", "").lower() or None
                wheels.append(PackageRef(PackageKind.PIP, package.name, url, version, sha256=sha256, size=file.size))
        return wheels

    def locked(self, target: Target) -> Locked:
        locked = Locked()
        for package, wheels, location in zip(self._lock.packages, self._wheels, self._locations, strict=True):
            if not applies(package.marker, target, self._choices):
                continue
            if package.vcs or package.directory:
                locked.unbuilt.append(Unbuilt(package.name, FROM_VCS if package.vcs else LOCAL_FOLDER))
                continue
            has_sdist = bool(package.sdist or (package.archive and not wheels))
            wheel = choose(package.name, str(package.version or ""), wheels, target, locked, has_sdist=has_sdist)
            if wheel:
                locked.files[wheel] = location
            if package.archive:
                locked.unmovable.add(package.name)
            elif package.index:
                locked.indexes.by_package[package.name] = package.index
        return locked


class UvLock(Pylock):
    tool = Tool.UV
    manifest_names = ("pyproject.toml",)

    def _tables(self) -> dict[str, Any]:
        """Export a copy, so that no setting of the project and no later edit of it has a say."""
        version = re.search(r"^version\s*=\s*(\d+)", self.document.text, re.MULTILINE)
        if version and int(version[1]) > _NEWEST_UV_LOCK:
            raise self.document.too_new(version[1], _NEWEST_UV_LOCK)
        arguments = ["export", "--frozen", "--offline", "--no-config", "--format=pylock.toml"]
        arguments += ["--all-packages", "--no-default-groups"]
        arguments += [f"--extra={extra}" for extra in self.request.extras]
        arguments += [f"--group={group}" for group in self.request.groups]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "uv.lock").write_text(self._exportable_text(), encoding="utf-8")
            Path(folder, "pyproject.toml").write_text(self._stand_in_project(), encoding="utf-8")
            # Run from there, uv leaves the lock's relative paths as they are.
            done = ask_uv([*arguments, "--directory", folder])
        if done.returncode:
            raise TargetError(f"cannot read {self.path}: {explain_failure(done)}")
        return tomllib.loads(done.stdout)

    def _exportable_text(self) -> str:
        """Return the lock in a form that uv exports from another folder, and without reading any package."""

        def from_anywhere(registry: re.Match[str]) -> str:
            return f"registry = {json.dumps((self.document.folder / registry[1]).as_posix(), ensure_ascii=False)}"

        text = _FOLDER_AS_REGISTRY.sub(from_anywhere, self.document.text)
        # uv would fetch each file that has no hash. Only a SHA-256 is read from the export, so this one is ignored.
        return _FILE_WITHOUT_HASH.sub(rf'\g<0>, hash = "md5:{"0" * 32}"', text)

    def _stand_in_project(self) -> str:
        """uv wants a pyproject.toml beside the lock, and with --frozen takes only the project's name from it."""
        root = _ROOT_PROJECT.search(self.document.text)
        return f'[project]\nname = "{root[1]}"\nversion = "0"\n' if root else "[tool.uv.workspace]\n"

    def _locate(self) -> list[Location]:
        by_version = {}
        for location in itertools.takewhile(lambda place: place.line > 1, self.document.package_tables("package")):
            entry = "\n".join(self.document.lines[location.line - 1 : location.line + 1])
            by_version[tuple(re.findall(r'^(?:name|version) = "(.*)"', entry, re.MULTILINE))] = location
        keys = ((package.name, str(package.version)) for package in self._lock.packages)
        return [by_version.get(key, self.document.at(1)) for key in keys]

    def _environments(self) -> tuple[Marker, ...]:
        """The export leaves them out. They stand above the packages, which are slow to parse."""
        head = Document(self.path, self.document.text.partition("[[package]]")[0])
        return tuple(map(Marker, head.toml.get("supported-markers", ())))

    def _choose_extras_and_groups(self) -> dict[str, frozenset[str]]:
        return {}  # The export holds only what was chosen.
