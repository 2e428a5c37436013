"""A project: a manifest, a lock, or a lock with the manifest that it was made from."""

import contextlib
import os
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from libclash.installs.projects import conda_locks, uv_projects
from libclash.installs.projects.document import Document
from libclash.installs.projects.environment_file import EnvironmentFile
from libclash.installs.projects.kinds import EXPORT_COMMANDS, Kind, kind_of
from libclash.installs.projects.model import Lock, Manifest, ProjectFile
from libclash.installs.projects.pixi import PixiProject
from libclash.installs.projects.poetry import LockedAsByPoetry, PoetryProject
from libclash.installs.projects.poetry_lock import PoetryLock
from libclash.installs.projects.pylock_file import Pylock
from libclash.installs.projects.pyproject import Pyproject
from libclash.installs.projects.requirements_file import InstalledByPip, RequirementsFile
from libclash.installs.projects.uv_projects import UvLock, UvManifest, Workspace
from libclash.installs.resolve.locked import applies
from libclash.model.install_set import Target
from libclash.model.platforms import PLATFORMS, Platform, dotted
from libclash.model.pythons import Interpreter, host_python, parse_python
from libclash.model.request import Request
from libclash.model.terms import Tool
from libclash.packages.sources.python_metadata import NEWEST_PATCH
from libclash.support.errors import LibclashError, TargetError, UsageError

_USUAL_PLATFORMS = ("linux-64", "osx-arm64", "win-64")
_MINOR_VERSIONS = range(6, 30)


_PYTHON_VERSION = re.compile(
    r"(?:cpython|python|(pypy|graalpy))?[-@]?(3\.\d+)(?:\.\d+)?(?:(?:a|b|rc)\d+)?(t|\+freethreaded)?"
)
_READERS: dict[Kind | None, Callable[[Document, Request], ProjectFile]] = {
    Kind.REQUIREMENTS: RequirementsFile,
    Kind.ENVIRONMENT: EnvironmentFile,
    Kind.PIXI: PixiProject,
    Kind.PYLOCK: Pylock,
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
    without_lock: "Project | None" = None
    """For a manifest that was named: what to judge where its lock is out of date, or cannot be made."""
    is_variant: bool = False
    """It is a second system for some of the file's platforms, and says nothing of the others."""

    def targets(self, request: Request) -> list[Target]:
        platforms = request.platforms or self.file.platforms
        if self.is_variant and not (platforms := tuple(each for each in platforms if each in self.file.platforms)):
            return []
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

    def _nearest(self, name: str) -> Path | None:
        """Return a file of the project's folder or of one above it, within its repository."""
        folder = self.file.document.folder
        for each in (folder, *folder.parents):
            if os.path.isfile(each / name):
                return each / name
            if os.path.exists(each / ".git"):
                break
        return None

    def _pinned_python(self) -> Interpreter | None:
        """Return the Python of a `.python-version` file, which uv and pyenv obey."""
        path = self._nearest(".python-version")
        if self.file.tool in (Tool.CONDA, Tool.PIXI) or not path:
            return None
        for found in filter(None, (_PYTHON_VERSION.match(line.strip()) for line in Document(path).lines)):
            python = parse_python(f"{found[1] or ''}{found[2]}{'t' if found[3] else ''}")
            return python if self.admits(python) else None
        return None

    def _nearest_python(self) -> Interpreter:
        """A requirements file says nothing of Python, so the project around it is asked."""
        project = self
        path = self._nearest("pyproject.toml")
        if path and isinstance(self.file, RequirementsFile):
            with contextlib.suppress(LibclashError):
                document = Document(path)
                reader = PoetryProject if "tool.poetry" in document.text else Pyproject
                project = Project(reader(document, Request()), None)
        host = host_python()
        admitted = filter(project.admits, (Interpreter((3, minor)) for minor in _MINOR_VERSIONS))
        return min(admitted, key=lambda python: abs(python.version[1] - host.version[1]), default=host)


def read_projects(paths: Sequence[Path], request: Request) -> list[Project]:
    """A manifest that is named beside its lock is not judged a second time."""
    unique = {os.path.realpath(path): path for path in paths}
    read = {real: _projects(path, request, unique) for real, path in unique.items()}
    taken = {
        os.path.realpath(project.manifest.path)
        for real, projects in read.items()
        for project in projects
        if project.manifest and os.path.realpath(project.manifest.path) != real and isinstance(project.file, Lock)
    }
    return [project for real, projects in read.items() if real not in taken for project in projects]


def _projects(path: Path, request: Request, named: Collection[str]) -> list[Project]:
    kind = kind_of(path)
    if kind is Kind.OTHER_TOOL:
        command = next(command for name, command in EXPORT_COMMANDS.items() if name.lower() == path.name.lower())
        raise TargetError(f"libclash does not read {path}. Export it, in its folder, and check the result: `{command}`")
    document = Document(path)
    if kind is Kind.UV_LOCK:
        return _uv_locks(document, request)
    if kind is Kind.SCRIPT:
        script = UvManifest(document, request, Workspace(document.folder, is_a_script=True))
        return [Project(uv_projects.Script(document, request, script), script)]
    file = _read(document, request)
    if isinstance(file, UvManifest):
        parts = uv_projects.installed_parts(file)
        if lock := uv_projects.frozen_lock(file):
            return [Project(UvLock(lock, request, part), part) for part in parts]
        return [Project(uv_projects.LockedByUv(part.document, request, part), part) for part in parts]
    if isinstance(file, Pyproject) and uv_projects.may_be_uvs(document):
        manifest = UvManifest(document, request, Workspace(document.folder))
        return [
            Project(uv_projects.LockedByUv(document, request, manifest), manifest, without_lock=Project(file, file))
        ]
    if isinstance(file, Manifest):
        return _with_its_lock(file, request)
    assert isinstance(file, Lock)
    return _with_its_manifest(file, request, named)


def _read(document: Document, request: Request) -> ProjectFile:
    kind = kind_of(document.path)
    if kind is not Kind.PYPROJECT:
        return _READERS[kind](document, request)
    tools = document.shaped(document.toml.get("tool", {}), dict[str, Any])
    if document.shaped(tools.get("pixi", {}), dict[str, Any]).keys() & {"workspace", "project"}:
        return PixiProject(document, request)
    document.shaped(tools.get("uv", {}), dict[str, Any])
    workspace = Workspace(document.folder)
    is_uvs = uv_projects.is_uvs(document, workspace)
    if not is_uvs and ("poetry" in tools or (document.folder / PoetryProject.lock_name).is_file()):
        return PoetryProject(document, request)
    if is_uvs or workspace.members:
        return UvManifest(document, request, workspace)
    return InstalledByPip(document, request)


def _uv_locks(document: Document, request: Request) -> list[Project]:
    path = document.path.with_name("pyproject.toml")
    try:
        manifest = UvManifest(Document(path), request, Workspace(document.folder)) if path.is_file() else None
    except TargetError as error:
        return [Project(UvLock(document, request, None), None, str(error))]
    if manifest is None or not uv_projects.is_lock_of(document, manifest):
        return [Project(UvLock(document, request, None), None)]
    return [Project(UvLock(document, request, part), part) for part in uv_projects.installed_parts(manifest)]


def _with_its_lock(manifest: Manifest, request: Request) -> list[Project]:
    solved = [
        Project(LockedAsByPoetry(each) if isinstance(each, PoetryProject) else each, each, is_variant=number > 0)
        for number, each in enumerate(manifest.variants())
    ]
    path = manifest.path.parent / manifest.lock_name
    if manifest.lock_name and path.is_file():
        with contextlib.suppress(LibclashError):
            locks = _read(Document(path), request).variants()
            if len(locks) == len(solved) and set(locks[0].platforms) == set(manifest.platforms):
                return [replace(each, file=lock, without_lock=each) for each, lock in zip(solved, locks, strict=True)]
    return solved


def _with_its_manifest(lock: Lock, request: Request, named: Collection[str]) -> list[Project]:
    manifests: Sequence[Manifest | None] = [None]
    unread = None
    beside = [lock.path.parent / name for name in lock.manifest_names]
    # One that is named goes first.
    for path in sorted(filter(kind_of, beside), key=lambda path: os.path.realpath(path) not in named):
        try:
            file = _read(Document(path), request)
            if isinstance(file, Manifest):
                file.needs(PLATFORMS[_USUAL_PLATFORMS[0]])
                manifests = file.variants()
        except LibclashError as error:
            unread = str(error)
        break
    return [
        Project(variant, manifests[min(number, len(manifests) - 1)], unread, is_variant=number > 0)
        for number, variant in enumerate(lock.variants())
    ]
