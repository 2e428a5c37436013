"""uv's projects, locks and scripts. uv locks and exports the user's own files, and so decides as `uv sync` would."""

import functools
import itertools
import os
import re
from collections.abc import Iterable
from pathlib import Path

import tomli
import tomli_w
from packaging.markers import InvalidMarker, Marker
from packaging.utils import canonicalize_name

from libclash.installs.projects.document import Document
from libclash.installs.projects.model import Lock, Needs
from libclash.installs.projects.pyproject import Pyproject, StandardTables, script_tables
from libclash.installs.resolve import inert_python, uv_settings
from libclash.installs.resolve.locked import Locked, Unbuilt, WheelLock, unknown_requirements
from libclash.installs.resolve.sandbox import Sandbox, sandbox
from libclash.installs.resolve.uv_command import explain_failure, failure_kind
from libclash.model.install_set import Target
from libclash.model.platforms import PLATFORMS, Platform, dotted
from libclash.model.pythons import Interpreter, host_python
from libclash.model.request import Request
from libclash.model.results import Location, Skipped
from libclash.model.terms import Indexes, Tool
from libclash.packages.sources.python_metadata import NEWEST_PATCH
from libclash.support import progress
from libclash.support.errors import LibclashError, TargetError

_NEWEST_UV_LOCK = 1
_ROOT_PROJECT = re.compile(r'\nname = "(.*)"\s+(?:version = .*\n)?source = \{ (?:virtual|editable) = "\." \}')
_FILE_WITHOUT_HASH = re.compile(r'^(?: *|sdist = )\{ (?:url|path|filename) = "[^"]*"(?!.*hash = )', re.MULTILINE)
_WORKSPACE = re.compile(rb"tool\.uv\.workspace|\bworkspace\s*(=\s*\{|\.)")


class Workspace:
    """The folders of the workspace that a project belongs to. Without one, the project is its own root."""

    def __init__(self, folder: Path, *, is_a_script: bool = False) -> None:
        self.root = Path(os.path.realpath(folder))
        self.members: list[Path] = []
        files = (each / "pyproject.toml" for each in (self.root, *self.root.parents))
        if not is_a_script and any(os.path.isfile(file) and _WORKSPACE.search(file.read_bytes()) for file in files):
            with sandbox(Indexes(folder=folder), {}) as box:
                self.members = box.ask_for_paths(["workspace", "list", "--paths"])
                self.root = next(iter(box.ask_for_paths(["workspace", "dir"])), self.root)
        if self.members == [self.root]:
            self.members = []


class UvManifest(Pyproject):
    """What a project of uv's asks for. It tells a report the lines, and `solve` the bounds."""

    def __init__(self, document: Document, request: Request, workspace: Workspace) -> None:
        super().__init__(document, request)
        self.workspace = workspace
        self.is_root = workspace.root == Path(os.path.realpath(document.folder))
        root = self.tables if self.is_root else StandardTables(Document(workspace.root / "pyproject.toml"))
        self._settings = root.uv
        markers = root.uv.environments
        try:
            self.environments = tuple(map(Marker, [markers] if isinstance(markers, str) else markers))
        except InvalidMarker as error:
            raise TargetError(f"{self.path}: `environments` must hold markers: {error}") from None

    @property
    def is_only_a_workspace(self) -> bool:
        return bool(self.workspace.members) and not self.tables.name

    def require_known(self, what: str, chosen: Iterable[str], known: Iterable[str]) -> None:
        # The extras and groups of a root that is no project are those of its members.
        if not chosen or what == "environment" or not self.is_only_a_workspace:
            super().require_known(what, chosen, known)

    def needs(self, platform: Platform) -> Needs:
        needs = super().needs(platform)
        settings = self._settings
        needs.constraints = [spec for spec in settings.constraint_dependencies if isinstance(spec, str)]
        needs.overrides = [spec for spec in settings.override_dependencies if isinstance(spec, str)]
        excluded = {canonicalize_name(name) for name in settings.exclude_dependencies if isinstance(name, str)}
        needs.pip = [need for need in needs.pip if need.name not in excluded]
        needs.indexes.names = {index.url: index.name for index in uv_settings.uv_indexes(self.workspace.root)}
        if self.is_only_a_workspace:
            needs.local_projects += self.workspace.members
        return needs


class LockedByUv(Lock):
    """The lock that uv makes of a manifest, keeping the versions of the `uv.lock` that is there."""

    tool = Tool.UV
    is_made_here = True

    def __init__(self, document: Document, request: Request, manifest: UvManifest | None) -> None:
        super().__init__(document, request)
        self._manifest = manifest
        self._folder = Path(os.path.realpath(manifest.document.folder if manifest else document.folder))
        self._root = manifest.workspace.root if manifest else self._folder
        if manifest:
            self.requires_python, self.environments = manifest.requires_python, manifest.environments
        self._export = functools.cache(self._exported)

    def locked(self, target: Target) -> Locked:
        lock, unread = self._export(target.python)
        from_source, lines, is_poetry = self._built_from_source(), self._locations(lock), self.tool is Tool.POETRY
        locked = lock.select(target, self.system(target), None, from_source, lines, build_tag_first=is_poetry)
        locked.unbuilt += unread
        locked.unchecked += self._other_members(locked)
        return locked

    def _locations(self, lock: WheelLock) -> list[Location]:
        return []

    def _built_from_source(self) -> list[str]:
        """The export lists a package's wheels whatever these settings say."""
        if uv_settings.uv_switch(self._root, "no-binary", "UV_NO_BINARY"):
            return [":all:"]
        names = uv_settings.uv_values(self._root, "no-binary-package", "UV_NO_BINARY_PACKAGE")
        return [canonicalize_name(str(name)) for name in names]

    def _other_members(self, locked: Locked) -> list[Skipped]:
        manifest = self._manifest
        if not manifest or not manifest.is_root or manifest.is_only_a_workspace:
            return []
        installed = {self._root, *(entry.folder for entry in locked.unbuilt)}
        others = (os.path.relpath(member) for member in manifest.workspace.members if member not in installed)
        why = "`uv sync` does not install it. Name its folder to have it judged"
        return [Skipped(f"the workspace member {member}", why) for member in others]

    def _indexes(self) -> Indexes:
        return Indexes(self.request.index_url, folder=self._folder)

    def _exported(self, python: Interpreter) -> tuple[WheelLock, list[Unbuilt]]:
        """A lock holds for all platforms, so one export serves them all."""
        patches = range(NEWEST_PATCH, -1, -1)
        patch = next((each for each in patches if dotted((*python.version, each)) in self.requires_python), 0)
        description = inert_python.describe(Target(PLATFORMS["linux-64"], python), patch=patch)
        with sandbox(self._indexes(), description) as box, progress.task(f"Locking {self.path}"):
            output = box.copy.write(self._root / "pylock.libclash.toml", "")
            arguments = ["export", "--format=pylock.toml", "--output-file", str(output), *self._prepare(box, python)]
            excluded: list[str] = []
            done = box.ask_without_builds(arguments, functools.partial(self._leave_out, box, excluded))
            if done.returncode:
                raise self._failure(failure_kind(done), explain_failure(done))
            lock = WheelLock(tomli.loads(output.read_text("utf-8")), str(self.path), output.parent, box.copy.original)
        installed = {package.name for package in lock.tables.packages}
        unread = [box.left_out[name] for name in excluded if not self._is_for_other_choices(name)]
        return lock, [*unread, *map(unknown_requirements, sorted(box.incomplete & installed))]

    def _failure(self, kind: type[LibclashError], reason: str) -> LibclashError:
        return kind(f"cannot resolve {self.path}: {reason}")

    def _is_for_other_choices(self, name: str) -> bool:
        """Whether a package is required only by an extra or a group that is not installed."""
        if not self._manifest:
            return False
        tables = self._manifest.tables
        optional = [*map(tables.requirements, tables.extras), *map(tables.group, tables.groups)]
        needs = self._manifest.needs(PLATFORMS["linux-64"])
        chosen = {*(need.name for need in needs.pip), *(entry.name for entry in needs.unbuilt)}
        return name not in chosen and any(need.name == name for each in optional for need in each)

    def _prepare(self, box: Sandbox, python: Interpreter) -> list[str]:
        """Put into the copy what uv is to read, and return the arguments that say what to export."""
        request = self.request
        if self._manifest:
            self._manifest.needs(PLATFORMS["linux-64"])  # It refuses an unknown extra or group, in our words.
        arguments = ["--all-extras"] if request.all_extras else [f"--extra={extra}" for extra in request.extras]
        arguments += ["--all-groups"] if request.all_groups else [f"--group={group}" for group in request.groups]
        return [*arguments, *["--no-default-groups"] * (not request.default_groups), "--no-emit-project"]

    def _leave_out(self, box: Sandbox, excluded: list[str], name: str, version: str | None) -> None:
        """A release from an index keeps its place in the lock, as if it required nothing."""
        if version:
            self._add_setting(box, "dependency-metadata", {"name": name, "version": version})
        else:
            excluded.append(name)
            self._add_setting(box, "exclude-dependencies", name)

    def _add_setting(self, box: Sandbox, key: str, value: object) -> None:
        is_in_own_file = key == "dependency-metadata" and (box.copy.open(self._root) / "uv.toml").exists()
        path = self._root / ("uv.toml" if is_in_own_file else "pyproject.toml")
        tables = box.copy.read_toml(path)
        settings = tables if is_in_own_file else tables.setdefault("tool", {}).setdefault("uv", {})
        settings.setdefault(key, []).append(value)
        box.copy.write_toml(path, tables)


class Script(LockedByUv):
    """uv gets only the metadata, and so never the code."""

    def _prepare(self, box: Sandbox, python: Interpreter) -> list[str]:
        assert self._manifest
        self._manifest.needs(PLATFORMS["linux-64"])
        self._tables = script_tables(self.document)
        return ["--script", str(self._write(box))]

    def _write(self, box: Sandbox) -> Path:
        lines = ["/// script", *tomli_w.dumps(self._tables).splitlines(), "///"]
        return box.copy.write(self._folder / self.path.name, "".join(f"# {line}".rstrip() + "\n" for line in lines))

    def _add_setting(self, box: Sandbox, key: str, value: object) -> None:
        self._tables.setdefault("tool", {}).setdefault("uv", {}).setdefault(key, []).append(value)
        self._write(box)


class UvLock(LockedByUv):
    """`uv.lock` as it is, whatever has happened to the manifest since."""

    is_made_here = False

    def __init__(self, document: Document, request: Request, manifest: UvManifest | None) -> None:
        super().__init__(document, request, manifest)
        self.refuse_choices(extras=False, groups=False)
        version = re.search(r"^version\s*=\s*(\d+)", document.text, re.MULTILINE)
        if version and int(version[1]) > _NEWEST_UV_LOCK:
            raise document.too_new(version[1], _NEWEST_UV_LOCK)
        # They stand above the packages, which are slow to parse.
        head = Document(self.path, document.text.partition("[[package]]")[0]).toml
        self.require_python(str(head.get("requires-python", "")))
        only_export = self._exported(host_python())
        self._export = functools.cache(lambda python: only_export)
        self.environments = tuple(map(Marker, head.get("supported-markers", ())))

    def _failure(self, kind: type[LibclashError], reason: str) -> LibclashError:
        return TargetError(f"cannot read {self.path}: {reason}")

    def _prepare(self, box: Sandbox, python: Interpreter) -> list[str]:
        # uv would fetch each file that has no hash. A hash of zeros is ignored in its answer.
        box.copy.write(
            self._root / "uv.lock", _FILE_WITHOUT_HASH.sub(rf'\g<0>, hash = "md5:{"0" * 32}"', self.document.text)
        )
        if not self._manifest:
            # uv wants a pyproject.toml beside the lock, and with --frozen takes little but the project's name from it.
            root = _ROOT_PROJECT.search(self.document.text)
            project = f'[project]\nname = "{root[1]}"\nversion = "0"\n' if root else ""
            box.copy.write(self._root / "pyproject.toml", f"{project}[tool.uv.workspace]\n")
        return [*super()._prepare(box, python), "--frozen", "--offline"]

    def _locations(self, lock: WheelLock) -> list[Location]:
        by_version = {}
        for location in itertools.takewhile(lambda place: place.line > 1, self.document.package_tables("package")):
            entry = "\n".join(self.document.lines[location.line - 1 : location.line + 1])
            by_version[tuple(re.findall(r'^(?:name|version) = "(.*)"', entry, re.MULTILINE))] = location
        keys = ((package.name, str(package.version)) for package in lock.tables.packages)
        return [by_version.get(key, self.document.at(1)) for key in keys]


def is_lock_of(lock: Document, manifest: UvManifest) -> bool:
    root = _ROOT_PROJECT.search(lock.text)
    return manifest.is_root and (root[1] if root else "") == manifest.tables.name


def is_uvs(document: Document, workspace: Workspace) -> bool:
    """Whether a project shows a sign of uv. Another tool's may not lock, as uv does, for all its extras at once."""
    tables = document.toml
    tools = tables.get("tool", {})
    has_only_groups = "dependency-groups" in tables and "build-system" not in tables and "poetry" not in tools
    if not ("project" in tables or has_only_groups) or tools.get("uv", {}).get("managed") is False:
        return False
    if workspace.members or (document.folder / "uv.lock").is_file():
        return True
    if (document.folder / "poetry.lock").is_file():
        return False  # A lock says more than a setting, which may be there for `uv pip`.
    return "uv" in tools or (document.folder / "uv.toml").is_file() or "uv_build" in str(tables.get("build-system"))


def frozen_lock(manifest: UvManifest) -> Document | None:
    """With UV_FROZEN, `uv sync` installs the lock as it is, whatever the manifest says."""
    path = manifest.workspace.root / "uv.lock"
    is_frozen = os.environ.get("UV_FROZEN", "").lower() in ("1", "true", "yes", "on")
    return Document(Path(os.path.relpath(path))) if is_frozen and path.is_file() else None


def may_be_uvs(document: Document) -> bool:
    """Whether it is what `uv init` makes: a complete `[project]`, and nothing to build it with."""
    tables = document.toml
    is_complete = {"name", "version"} <= tables.get("project", {}).keys()
    has_builder = "build-system" in tables or (document.folder / "setup.py").exists()
    return is_complete and not has_builder and "uv" not in tables.get("tool", {})


def installed_parts(manifest: UvManifest) -> list[UvManifest]:
    """Return the project, or if it requires nothing, the members of its workspace. They may exclude each other."""
    members = [member for member in manifest.workspace.members if member != manifest.workspace.root]
    if not members or not manifest.is_root or manifest.is_only_a_workspace:
        return [manifest]
    needs = manifest.needs(PLATFORMS["linux-64"])
    if needs.pip or needs.unbuilt:
        return [manifest]
    documents = (Document(Path(os.path.relpath(member / "pyproject.toml"))) for member in members)
    return [UvManifest(document, manifest.request, manifest.workspace) for document in documents]
