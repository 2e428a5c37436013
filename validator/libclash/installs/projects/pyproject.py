"""`pyproject.toml`: the standard tables, and uv's sources, indexes and workspace. No build backend is ever called."""

import copy
import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
from packaging.dependency_groups import resolve_dependency_groups
from packaging.markers import InvalidMarker, Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from libclash.installs.projects import direct_references
from libclash.installs.projects.document import Document
from libclash.installs.projects.model import (
    FROM_VCS,
    LOCAL_FOLDER,
    Manifest,
    Needs,
    PipNeed,
    Unbuilt,
    both,
    parse_requirement,
)
from libclash.model.platforms import Platform
from libclash.model.request import Request
from libclash.model.terms import Tool
from libclash.support.errors import TargetError


class _Project(msgspec.Struct, rename="kebab"):
    name: str = ""
    requires_python: str = ""
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = {}
    dynamic: list[str] = []


class _Source(msgspec.Struct):
    index: str | None = None
    git: str | None = None
    url: str | None = None
    path: str | None = None
    workspace: bool | str = False
    marker: str | None = None
    extra: str | None = None
    group: str | None = None


class _Index(msgspec.Struct):
    url: str
    name: str = ""
    default: bool = False
    explicit: bool = False
    format: str = "simple"


class _Workspace(msgspec.Struct):
    members: list[str] = []
    exclude: list[str] = []


class _Uv(msgspec.Struct, rename="kebab"):
    sources: dict[str, _Source | list[_Source]] = {}
    index: list[_Index] = []
    index_url: str | None = None
    extra_index_url: list[str] = []
    find_links: list[str] = []
    no_index: bool = False
    index_strategy: str = ""
    prerelease: str = ""
    workspace: _Workspace | None = None
    environments: str | list[str] = []
    dev_dependencies: list[str] = []
    constraint_dependencies: list[str] = []
    override_dependencies: list[str] = []


class _Tools(msgspec.Struct):
    uv: _Uv = msgspec.field(default_factory=_Uv)
    setuptools: dict[str, Any] = {}


class _Tables(msgspec.Struct, rename="kebab"):
    project: _Project = msgspec.field(default_factory=_Project)
    dependency_groups: dict[str, list[str | dict[str, str]]] = {}
    tool: _Tools = msgspec.field(default_factory=_Tools)


class Member:
    """One `pyproject.toml`: a project, or a member of a workspace."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self._tables = document.shaped(document.toml, _Tables)
        self.project = self._tables.project
        self.uv = self._tables.tool.uv
        self.name: str = canonicalize_name(self.project.name)

    @property
    def extras(self) -> list[str]:
        return [*self.project.optional_dependencies, *self._files_of_extras]

    @property
    def groups(self) -> list[str]:
        return [*self._tables.dependency_groups, *(["dev"] if self.uv.dev_dependencies else [])]

    @property
    def _dynamic(self) -> dict[str, dict[str, Any]]:
        return self.document.shaped(self._tables.tool.setuptools.get("dynamic", {}), dict[str, dict[str, Any]])

    @property
    def _files_of_extras(self) -> dict[str, Any]:
        return self._dynamic.get("optional-dependencies", {})

    @property
    def hides_its_dependencies(self) -> bool:
        return "dependencies" in self.project.dynamic and "dependencies" not in self._dynamic

    def requirement_files(self, extra: str | None) -> list[Path]:
        """Return the files from which setuptools would read the dependencies, or those of an extra."""
        entry = self._dynamic.get("dependencies") if extra is None else _by_name(self._files_of_extras).get(extra)
        names = self.document.shaped(entry or {}, dict[str, str | list[str]]).get("file", [])
        return [self.document.path.parent / name for name in ([names] if isinstance(names, str) else names)]

    def requirements(self, extra: str | None) -> list[PipNeed]:
        """Return the dependencies, or those of an extra."""
        if extra is None:
            return self._located(self.project.dependencies, r"^\s*dependencies\s*=")
        return self._located(_by_name(self.project.optional_dependencies).get(extra, []), _key(extra))

    def group(self, name: str) -> list[PipNeed]:
        texts = list(self.uv.dev_dependencies) if name == "dev" else []
        if name in _by_name(self._tables.dependency_groups):
            try:
                texts += resolve_dependency_groups(self._tables.dependency_groups, name)
            except (ExceptionGroup, ValueError, LookupError, TypeError) as error:
                cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
                raise TargetError(f"{self.document.path}: the group '{name}' cannot be read: {cause}") from None
        return self._located(texts, _key(name))

    def _located(self, texts: Iterable[str], heading: str) -> list[PipNeed]:
        needs = []
        for text in texts:
            name = re.split(r"[^\w.-]", text.strip(), maxsplit=1)[0]
            location = self.document.find(rf"""["']\s*{re.escape(name)}(?![\w.-])""", after=heading)
            needs.append(PipNeed(parse_requirement(text, location), location))
        return needs

    def with_wheel_sources(self, texts: list[str]) -> list[str]:
        """Return constraints or overrides, and one more for each wheel that `sources` gives their packages."""
        sourced = []
        for need in self._located(texts, r"^\s*(constraint|override)-dependencies"):
            sources = _by_name(self.uv.sources).get(need.name, [])
            for source in sources if isinstance(sources, list) else [sources]:
                reference = source.url or source.path
                if reference:
                    marker = both(need.requirement.marker, self.marker(source.marker) if source.marker else None)
                    url = direct_references.as_url(reference, self.document.folder)
                    sourced.append(str(_changed(need, marker, url).requirement))
        return [*texts, *sourced]

    def workspace_members(self) -> Iterator["Member"]:
        workspace = self.uv.workspace or _Workspace()
        folder = self.document.path.parent
        excluded = {path for pattern in workspace.exclude for path in _matching(folder, pattern)}
        for pattern in workspace.members:
            for path in _matching(folder, pattern):
                if path not in excluded and (path / "pyproject.toml").is_file():
                    yield Member(Document(path / "pyproject.toml"))

    def marker(self, text: str) -> Marker:
        try:
            return Marker(text)
        except InvalidMarker:
            raise TargetError(f"{self.document.path}: '{text}' is not a marker") from None


def _matching(folder: Path, pattern: str) -> list[Path]:
    return sorted(folder / name for name in glob.glob(pattern, root_dir=folder, recursive=True))


def _by_name(table: dict[str, Any]) -> dict[str, Any]:
    return {canonicalize_name(name): value for name, value in table.items()}


def _key(name: str) -> str:
    """Return the pattern of a TOML key, however its dashes are spelled."""
    return rf"""^\s*["']?{"[-_.]".join(map(re.escape, name.split("-")))}["']?\s*="""


def _workspace_root(member: Member) -> Member:
    """Return the project whose workspace holds this one, or else this one."""
    if member.uv.workspace is None:
        for folder in member.document.folder.parents:
            if (folder / "pyproject.toml").is_file():
                above = Member(Document(Path(os.path.relpath(folder / "pyproject.toml"))))
                is_held = any(other.document.path.samefile(member.document.path) for other in above.workspace_members())
                return above if is_held else member
    return member


class Pyproject(Manifest):
    tool = Tool.UV

    def __init__(self, document: Document, request: Request) -> None:
        super().__init__(document, request)
        self.refuse_choices(extras=False, groups=False)
        own = Member(document)
        self._root = _workspace_root(own)
        self._chosen = [own, *own.workspace_members()]
        self.require_known("extra", request.extras, (extra for member in self._chosen for extra in member.extras))
        self.require_known("group", request.groups, (group for member in self._chosen for group in member.groups))
        self.require_python(",".join(member.project.requires_python for member in self._chosen))
        markers = self._root.uv.environments
        self.environments = tuple(map(self._root.marker, [markers] if isinstance(markers, str) else markers))

    def needs(self, platform: Platform) -> Needs:
        needs = Needs(
            constraints=self._root.with_wheel_sources(self._root.uv.constraint_dependencies),
            overrides=self._root.with_wheel_sources(self._root.uv.override_dependencies),
        )
        for member in dict.fromkeys([self._root, self._chosen[0]]):
            _add_indexes(needs, member.uv, member.document.folder)
        settings_file = self._root.document.path.with_name("uv.toml")
        if settings_file.is_file():
            settings = Document(settings_file)
            _add_indexes(needs, settings.shaped(settings.toml, _Uv), settings.folder)
        walk = ProjectWalk(needs, self._root, [*self.request.extras, *self.request.groups])
        for member in self._chosen:
            walk.add_project(member, self.request.extras, None)
            for group in map(canonicalize_name, self.request.groups):
                walk.add_needs(member, member.group(group), None)
        return needs


def _add_indexes(needs: Needs, uv: _Uv, folder: Path) -> None:
    indexes = needs.indexes
    if uv.index_url:
        indexes.default = direct_references.as_url(uv.index_url, folder)
    for index in uv.index:
        url = direct_references.as_url(index.url, folder)
        if index.name:
            indexes.names[url] = index.name
        if index.format == "flat":
            indexes.find_links.append(url)
        elif index.default:
            indexes.default = url
        elif not index.explicit:
            indexes.extra.append(url)
    indexes.extra += [direct_references.as_url(url, folder) for url in uv.extra_index_url]
    indexes.find_links += [direct_references.as_url(url, folder) for url in uv.find_links]
    indexes.no_index |= uv.no_index
    indexes.merged |= uv.index_strategy.startswith("unsafe")
    indexes.prereleases |= uv.prerelease == "allow"


class ProjectWalk:
    """Collects the needs of a project, and of the local projects that it requires."""

    def __init__(self, needs: Needs, root: Member, choices: Iterable[str] = ()) -> None:
        self._needs = needs
        self._root = root
        self._choices = set(map(canonicalize_name, choices))
        self._members = {member.name: member for member in (root, *root.workspace_members())}

    def add_project(self, member: Member, extras: Iterable[str], marker: Marker | None) -> None:
        from libclash.installs.projects.requirements_file import (
            RequirementLines,  # Such a file may name projects in turn.
        )

        for extra in (None, *map(canonicalize_name, extras)):
            if not self._needs.begin_visit(member.document.path, extra, marker):
                continue
            self.add_needs(member, member.requirements(extra), marker)
            for path in member.requirement_files(extra):
                RequirementLines(self._needs).read(Document(path))
        if member.hides_its_dependencies:
            self._needs.unbuilt.append(Unbuilt(f"list of {member.name}", "only its build backend knows it", marker))

    def add_needs(self, member: Member, needs: Iterable[PipNeed], marker: Marker | None) -> None:
        for need in needs:
            condition = both(marker, need.requirement.marker)
            if need.name == member.name:
                self.add_project(member, need.requirement.extras, condition)
                continue
            owner = member if need.name in _by_name(member.uv.sources) else self._root
            sources = _by_name(owner.uv.sources).get(need.name, [])
            for source in sources if isinstance(sources, list) else [sources]:
                choice = source.extra or source.group
                if choice is None or canonicalize_name(choice) in self._choices:
                    self._add_source(need, source, owner, condition)
            # Where no source applies, it comes from the usual indexes. Where one does, this asks for nothing more.
            add_requirement(self._needs, _changed(need, condition), member.document.folder)

    def _add_source(self, need: PipNeed, source: _Source, owner: Member, condition: Marker | None) -> None:
        marker = both(condition, owner.marker(source.marker) if source.marker else None)
        folder = owner.document.folder
        if source.index:
            named = {index.name: index for index in (*self._root.uv.index, *owner.uv.index)}
            if source.index not in named:
                raise TargetError(f"{owner.document.path} has no index '{source.index}', which {need.name} is to use")
            if named[source.index].format != "flat":
                url = direct_references.as_url(named[source.index].url, folder)
                self._needs.pip.append(replace(_changed(need, marker), index=url))
        elif source.git:
            self._needs.unbuilt.append(Unbuilt(need.name, FROM_VCS, marker))
        elif source.workspace and need.name in self._members:
            self._needs.unbuilt.append(Unbuilt(need.name, LOCAL_FOLDER, marker))
            self.add_project(self._members[need.name], need.requirement.extras, marker)
        elif source.workspace:
            raise TargetError(f"{owner.document.path}: {need.name} is not a member of the workspace")
        else:
            add_requirement(self._needs, _changed(need, marker, source.url or source.path), folder)


def _changed(need: PipNeed, marker: Marker | None, url: str | None = None) -> PipNeed:
    requirement = copy.copy(need.requirement)
    requirement.marker = marker
    if url:
        requirement.url = url
        requirement.specifier = SpecifierSet()
    return replace(need, requirement=requirement)


def add_requirement(needs: Needs, need: PipNeed, folder: Path) -> None:
    """Add a requirement, unless it points at something that would have to be built."""
    requirement = need.requirement
    if not requirement.url:
        needs.pip.append(need)
        return
    url = direct_references.as_url(requirement.url, folder)
    if direct_references.is_wheel(url):
        needs.pip.append(_changed(need, requirement.marker, url))
    else:
        add_source_tree(needs, need.name, url, requirement.extras, requirement.marker)


def add_source_tree(needs: Needs, name: str, url: str, extras: Iterable[str], marker: Marker | None) -> None:
    """List it as not checked. What a local project requires is still judged, if its pyproject.toml tells."""
    folder = direct_references.local_path(url)
    if folder and os.path.isfile(folder / "pyproject.toml"):
        member = Member(Document(Path(os.path.relpath(folder / "pyproject.toml"))))
        name = member.name or name
        ProjectWalk(needs, _workspace_root(member)).add_project(member, extras, marker)
    needs.unbuilt.append(Unbuilt(name, direct_references.why_unbuilt(url), marker))
