"""A project: a manifest, a lock, or a lock with the manifest that it was made from."""

import contextlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from libclash.installs.projects import conda_locks, wheel_locks
from libclash.installs.projects.document import Document
from libclash.installs.projects.environment_file import EnvironmentFile
from libclash.installs.projects.kinds import Kind, kind_of
from libclash.installs.projects.model import Lock, Manifest, ProjectFile, applies
from libclash.installs.projects.pixi import PixiProject
from libclash.installs.projects.poetry import PoetryProject
from libclash.installs.projects.poetry_lock import PoetryLock
from libclash.installs.projects.pyproject import Pyproject
from libclash.installs.projects.requirements_file import RequirementsFile
from libclash.model.install_set import Target
from libclash.model.platforms import PLATFORMS, Platform, dotted
from libclash.model.pythons import Interpreter, host_python, parse_python
from libclash.model.request import Request
from libclash.model.terms import Tool
from libclash.packages.sources.python_metadata import NEWEST_PATCH
from libclash.support.errors import LibclashError, UsageError

_USUAL_PLATFORMS = ("linux-64", "osx-arm64", "win-64")
_MINOR_VERSIONS = range(6, 30)


def _pyproject(document: Document, request: Request) -> Manifest:
    tools = document.shaped(document.toml.get("tool", {}), dict[str, dict[str, object]])
    if tools.get("pixi", {}).keys() & {"workspace", "project"}:
        return PixiProject(document, request)
    if "poetry" in tools and not ("project" in document.toml and "uv" in tools):
        return PoetryProject(document, request)
    return Pyproject(document, request)


_READERS: dict[Kind | None, Callable[[Document, Request], ProjectFile]] = {
    Kind.REQUIREMENTS: RequirementsFile,
    Kind.PYPROJECT: _pyproject,
    Kind.ENVIRONMENT: EnvironmentFile,
    Kind.PIXI: PixiProject,
    Kind.UV_LOCK: wheel_locks.UvLock,
    Kind.PYLOCK: wheel_locks.Pylock,
    Kind.POETRY_LOCK: PoetryLock,
    Kind.PIXI_LOCK: conda_locks.PixiLock,
    Kind.CONDA_LOCK: conda_locks.CondaLock,
    Kind.EXPLICIT: conda_locks.ExplicitList,
}


@dataclass(frozen=True)
class Project:
    file: ProjectFile
    """The one that is judged."""
    manifest: Manifest | None
    """That file itself, or the one beside a lock. There it tells what was asked for, and within which bounds."""
    unread_manifest: str | None = None
    """Why the manifest beside a lock cannot be read."""

    def targets(self, request: Request) -> list[Target]:
        platforms = request.platforms or self.file.platforms
        if not platforms and self.file.unknown_platforms:
            named = ", ".join(self.file.unknown_platforms)
            raise UsageError(f"{self.file.path} is for {named}, which libclash cannot judge")
        targets = [
            Target(platform, python)
            for platform in platforms or [PLATFORMS[name] for name in _USUAL_PLATFORMS]
            for python in request.pythons or [self.stated_python(platform) or self._nearest_python()]
        ]
        if platforms:
            return targets
        return [target for target in targets if self.is_for(target)] or targets

    def is_for(self, target: Target) -> bool:
        return not self.file.environments or any(applies(marker, target) for marker in self.file.environments)

    def admits(self, python: Interpreter) -> bool:
        releases = (dotted((*python.version, patch)) for patch in range(NEWEST_PATCH + 1))
        return any(release in self.file.requires_python for release in releases)

    def stated_python(self, platform: Platform) -> Interpreter | None:
        return self.file.python_on(platform) or self._pinned_python()

    def _pinned_python(self) -> Interpreter | None:
        """Return the Python of a `.python-version` file, which uv and pyenv obey."""
        path = self.file.path.with_name(".python-version")
        if self.file.tool in (Tool.CONDA, Tool.PIXI) or not path.is_file():
            return None
        for line in Document(path).lines:
            with contextlib.suppress(UsageError):
                python = parse_python(line.removeprefix("cpython").lstrip("-@"))
                return python if self.admits(python) else None
        return None

    def _nearest_python(self) -> Interpreter:
        host = host_python()
        admitted = filter(self.admits, (Interpreter((3, minor)) for minor in _MINOR_VERSIONS))
        return min(admitted, key=lambda python: abs(python.version[1] - host.version[1]), default=host)


def _read(path: Path, request: Request) -> ProjectFile:
    return _READERS[kind_of(path)](Document(path), request)


def read_projects(paths: Sequence[Path], request: Request) -> list[Project]:
    """A manifest that is named beside its lock is not judged a second time."""
    files = [_read(path, request) for path in {os.path.realpath(path): path for path in paths}.values()]
    manifests = [file for file in files if isinstance(file, Manifest)]
    locks = [_with_manifest(file, manifests, request) for file in files if isinstance(file, Lock)]
    taken = [project.manifest for project in locks]
    return locks + [Project(manifest, manifest) for manifest in manifests if manifest not in taken]


def _with_manifest(lock: Lock, named: Sequence[Manifest], request: Request) -> Project:
    beside = [lock.path.parent / name for name in lock.manifest_names]
    for path in filter(kind_of, beside):
        given = next((manifest for manifest in named if manifest.path.samefile(path)), None)
        try:
            manifest = given or _read(path, request)
        except LibclashError as error:
            return Project(lock, None, str(error))
        if isinstance(manifest, Manifest):
            return Project(lock, manifest)
    return Project(lock, None)
