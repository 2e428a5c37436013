"""`pixi.toml`, and `[tool.pixi]` in `pyproject.toml`."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from packaging.utils import canonicalize_name

from libclash.installs.projects import direct_references
from libclash.installs.projects.document import Document
from libclash.installs.projects.environment_file import channel_locations
from libclash.installs.projects.model import (
    FROM_VCS,
    LOCAL_FOLDER,
    Manifest,
    Needs,
    PipNeed,
    Unbuilt,
    conda_need,
    parse_requirement,
)
from libclash.installs.projects.pyproject import Member, ProjectWalk, add_requirement
from libclash.model.platforms import OS, Platform
from libclash.model.request import Request
from libclash.model.results import Location
from libclash.model.terms import Tool
from libclash.support.errors import TargetError

DEFAULT = "default"
_Specs = dict[str, str | dict[str, Any]]
_VIRTUAL_PACKAGES = {
    OS.LINUX: {"cuda": "__cuda", "linux": "__linux", "libc": "__glibc"},
    OS.MACOS: {"macos": "__osx"},
    OS.WINDOWS: {"cuda": "__cuda"},
}


class _PypiSpec(msgspec.Struct, rename="kebab"):
    version: str = ""
    extras: list[str] = []
    env_markers: str = ""
    index: str | None = None
    git: str | None = None
    url: str | None = None
    path: str | None = None


_PypiSpecs = dict[str, str | _PypiSpec]


class _PypiOptions(msgspec.Struct, rename="kebab"):
    index_url: str | None = None
    extra_index_urls: list[str] = []
    find_links: list[dict[str, str]] = []
    index_strategy: str = ""
    dependency_overrides: _PypiSpecs = {}


class _Target(msgspec.Struct, rename="kebab"):
    dependencies: _Specs = {}
    pypi_dependencies: _PypiSpecs = {}
    constraints: _Specs = {}


class _Feature(_Target, rename="kebab"):
    channels: list[str | dict[str, Any]] = []
    platforms: list[str | dict[str, Any]] | None = None
    target: dict[str, _Target] = {}
    pypi_options: _PypiOptions | None = None
    system_requirements: dict[str, str | float | dict[str, str]] = {}


class _Environment(msgspec.Struct, rename="kebab"):
    features: list[str] = []
    no_default_feature: bool = False


class _Tables(_Feature, rename="kebab"):
    workspace: _Feature | None = None
    project: _Feature | None = None
    """The older name of `workspace`."""
    feature: dict[str, _Feature] = {}
    environments: dict[str, list[str] | _Environment] = {}


def _platform_names(entries: list[str | dict[str, Any]]) -> list[str]:
    return [entry if isinstance(entry, str) else str(entry.get("platform") or entry.get("name")) for entry in entries]


class PixiProject(Manifest):
    tool = Tool.PIXI

    def __init__(self, document: Document, request: Request) -> None:
        super().__init__(document, request)
        self.refuse_choices(environment=False)
        self._member = Member(document) if document.path.name == "pyproject.toml" else None
        tables = document.shaped(document.toml["tool"]["pixi"] if self._member else document.toml, _Tables)
        workspace = tables.workspace or tables.project
        if workspace is None:
            raise TargetError(f"{self.path} has no [workspace] table")
        self._workspace = workspace
        self._features = self._chosen_features(tables)
        names = _platform_names(workspace.platforms or [])
        limits = [_platform_names(feature.platforms) for feature in self._features.values() if feature.platforms]
        self.name_platforms(name for name in (limits[0] if limits else names) if all(name in each for each in limits))

    def _chosen_features(self, tables: _Tables) -> dict[str, _Feature]:
        name = self.request.environment or DEFAULT
        self.require_known("environment", [name], [DEFAULT, *tables.environments])
        environment = tables.environments.get(canonicalize_name(name), [])
        if isinstance(environment, list):
            environment = _Environment(environment)
        standard = [*self._member.extras, *self._member.groups] if self._member else []
        self.require_known("feature", environment.features, [*tables.feature, *standard])
        features = {feature: tables.feature.get(feature, _Feature()) for feature in environment.features}
        return features if environment.no_default_feature else features | {DEFAULT: tables}

    def needs(self, platform: Platform) -> Needs:
        needs = Needs(channels=self._channels())
        for feature in (self._workspace, *self._features.values()):
            self._add_options(needs, feature, platform)
        for name, feature in self._features.items():
            for package, (spec, location) in self._entries(name, feature, platform, "dependencies").items():
                if isinstance(spec, dict) and ("path" in spec or "git" in spec):
                    needs.unbuilt.append(Unbuilt(package, FROM_VCS if "git" in spec else LOCAL_FOLDER))
                else:
                    needs.conda.append(conda_need(self._conda_spec(package, spec), location))
            for package, (spec, _) in self._entries(name, feature, platform, "constraints").items():
                needs.conda_constraints.append(self._conda_spec(package, spec))
            for package, (spec, location) in self._entries(name, feature, platform, "pypi-dependencies").items():
                add_requirement(needs, _pip_need(package, spec, location), self.document.folder)
        if self._member:
            self._add_standard_tables(needs, self._member)
        return needs

    def _add_standard_tables(self, needs: Needs, member: Member) -> None:
        """In a pyproject.toml, each extra and each dependency group is a feature."""
        walk = ProjectWalk(needs, member)
        for name in map(canonicalize_name, self._features):
            if name == DEFAULT:
                walk.add_project(member, (), None)
            else:
                walk.add_needs(member, [*member.requirements(name), *member.group(name)], None)
        if member.project.requires_python:
            needs.conda.append(
                conda_need(f"python {member.project.requires_python}", self.document.find("requires-python"))
            )

    def _channels(self) -> tuple[str, ...]:
        entries = [entry for feature in (*self._features.values(), self._workspace) for entry in feature.channels]
        tables = [entry if isinstance(entry, dict) else {"channel": entry} for entry in entries]
        tables.sort(key=lambda table: -self.document.shaped(table.get("priority", 0), int))
        return channel_locations(list(dict.fromkeys(str(table.get("channel")) for table in tables)), self.document)

    def _add_options(self, needs: Needs, feature: _Feature, platform: Platform) -> None:
        for key, value in feature.system_requirements.items():
            if key in _VIRTUAL_PACKAGES[platform.os]:
                version = value.get("version", "0") if isinstance(value, dict) else value
                needs.virtual_packages[_VIRTUAL_PACKAGES[platform.os][key]] = str(version)
        options = feature.pypi_options or _PypiOptions()
        folder = self.document.folder
        if options.index_url:
            needs.indexes.default = direct_references.as_url(options.index_url, folder)
        needs.indexes.extra += [direct_references.as_url(url, folder) for url in options.extra_index_urls]
        places = (place for table in options.find_links for place in table.values())
        needs.indexes.find_links += [direct_references.as_url(place, folder) for place in places]
        needs.indexes.merged |= options.index_strategy.startswith("unsafe")
        for name, spec in options.dependency_overrides.items():
            needs.overrides.append(str(_pip_need(name, spec, self.document.find(re.escape(name))).requirement))

    def _entries(self, name: str, feature: _Feature, platform: Platform, table: str) -> dict[str, tuple[Any, Location]]:
        """Return a table of a feature, with what its targets for this platform say in the place of the general."""
        entries = {}
        for selector, target in _targets(feature, platform):
            parts = ["tool", "pixi"] if self._member else []
            parts += ["feature", name] if name != DEFAULT else []
            parts += ["target", selector] if selector else []
            heading = r"^\s*\[" + r"\.".join(f"[\"']?{re.escape(part)}[\"']?" for part in (*parts, table)) + r"\]"
            for package, spec in getattr(target, table.replace("-", "_")).items():
                key = rf"""(^|[\s{{,.])["']?{re.escape(package)}["']?\s*[=.]"""
                entries[package] = (spec, self.document.find(key, after=heading))
        return entries

    def _conda_spec(self, name: str, spec: str | dict[str, Any]) -> str:
        if isinstance(spec, str):
            return f"{name} {spec}"
        if "channel" in spec:
            name = "::".join([*channel_locations([str(spec["channel"])], self.document), name])
        return f"{name} {spec.get('version', '*')} {spec.get('build', '')}".strip()


def _targets(feature: _Feature, platform: Platform) -> Iterator[tuple[str, _Target]]:
    yield "", feature
    family = [] if platform.os is OS.WINDOWS else ["unix"]
    for selector in (*family, str(platform.os), platform.subdir):
        if selector in feature.target:
            yield selector, feature.target[selector]


def _pip_need(name: str, spec: str | _PypiSpec, location: Location) -> PipNeed:
    if isinstance(spec, str):
        spec = _PypiSpec(version=spec)
    text = f"{name}[{','.join(spec.extras)}]{spec.version.removeprefix('*')}"
    if spec.env_markers:
        text += f" ; {spec.env_markers}"
    requirement = parse_requirement(text, location)
    requirement.url = f"git+{spec.git}" if spec.git else spec.url or spec.path
    return PipNeed(requirement, location, index=spec.index)
