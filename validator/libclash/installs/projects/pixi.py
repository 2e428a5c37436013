"""`pixi.toml`, and `[tool.pixi]` in `pyproject.toml`."""

import copy
import datetime
import re
from collections.abc import Iterator
from typing import Any, Self

from packaging.utils import canonicalize_name

from libclash.installs.projects import direct_references, pixi_tables
from libclash.installs.projects.condarc import Condarc
from libclash.installs.projects.document import Document
from libclash.installs.projects.model import CondaNeed, Manifest, Needs, PipNeed, conda_need, parse_requirement
from libclash.installs.projects.pixi_tables import CondaSpec, Environment, Feature, PypiOptions, PypiSpec, System
from libclash.installs.projects.pyproject import StandardTables
from libclash.installs.resolve.locked import FROM_VCS, LOCAL_FOLDER, Unbuilt
from libclash.model.platforms import OS, Platform, leading_version
from libclash.model.request import Request
from libclash.model.results import Location
from libclash.model.terms import CondaRules, Indexes, Tool
from libclash.support.errors import TargetError

DEFAULT = "default"
_USUAL_SYSTEM = {OS.LINUX: {"__glibc": "2.28", "__linux": "4.18"}, OS.MACOS: {"__osx": "13.0"}, OS.WINDOWS: {}}
"""What pixi solves for, on any machine."""
_VIRTUAL_PACKAGES = {
    OS.LINUX: {"cuda": "__cuda", "linux": "__linux", "libc": "__glibc", "glibc": "__glibc"},
    OS.MACOS: {"macos": "__osx", "osx": "__osx"},
    OS.WINDOWS: {"cuda": "__cuda", "windows": "__win"},
}
_AGE = re.compile(r"(\d+)\s*([hdw])[a-z]*")
_HOURS = {"h": 1, "d": 24, "w": 168}


class PixiProject(Manifest):
    tool = Tool.PIXI
    lock_name = "pixi.lock"

    def __init__(self, document: Document, request: Request) -> None:
        super().__init__(document, request)
        self.refuse_choices(environment=False)
        self._standard = StandardTables(document) if document.path.name == "pyproject.toml" else None
        self._raw = document.toml["tool"]["pixi"] if self._standard else document.toml
        self._tables = document.shaped(self._raw, pixi_tables.Tables)
        workspace = self._tables.workspace or self._tables.project
        if workspace is None:
            raise TargetError(f"{self.path} has no [workspace] table")
        self._workspace = workspace
        self._environments = {DEFAULT: Environment()} | {
            canonicalize_name(name): Environment(entry) if isinstance(entry, list) else entry
            for name, entry in self._tables.environments.items()
        }
        self.require_known("environment", [request.environment or DEFAULT], self._environments)
        self._environment = self._environments[canonicalize_name(request.environment or DEFAULT)]
        self._systems = self._systems_by_subdir()
        self.name_platforms(self._systems)
        self._variant = 0

    def _features(self, environment: Environment) -> dict[str, Feature]:
        standard = [*self._standard.extras, *self._standard.groups] if self._standard else []
        self.require_known("feature", environment.features, [*self._tables.feature, *standard])
        features = {name: self._tables.feature.get(name, Feature()) for name in environment.features}
        return features if environment.no_default_feature else features | {DEFAULT: self._tables}

    def _systems_by_subdir(self) -> dict[str, list[System]]:
        """One subdir may have several entries in `platforms`, such as one with CUDA and one without."""
        declared = list(map(_as_system, self._workspace.platforms or []))
        limits = [each.platforms for each in self._features(self._environment).values() if each.platforms]
        names = [{_name_of(_as_system(entry)) for entry in limit} for limit in limits]
        known = {name for system in declared for name in (system.name, system.platform)}
        added = [system for limit in limits for system in map(_as_system, limit) if _name_of(system) not in known]
        systems: dict[str, list[System]] = {}
        for system in (*declared, *added):
            subdir = system.platform or system.name
            if all({system.name, subdir} & each for each in names) and system not in systems.get(subdir, []):
                systems.setdefault(subdir, []).append(system)
        return systems

    def variants(self) -> list[Self]:
        variants = [copy.copy(self) for _ in range(max(map(len, self._systems.values()), default=1))]
        for number, variant in enumerate(variants):
            variant._variant = number
            variant.name_platforms(subdir for subdir, systems in self._systems.items() if number < len(systems))
        return variants

    def needs(self, platform: Platform) -> Needs:
        own = self._features(self._environment)
        group = self._environment.solve_group
        together = dict(own)
        for other in self._environments.values() if group else ():
            if other.solve_group == group:
                together |= {name: each for name, each in self._features(other).items() if self._is_for(each, platform)}
        needs = self._needs_of(own, together, platform)
        if together.keys() != own.keys():
            needs.solved_with = self._needs_of(together, together, platform)
        others = self._tables.feature.keys() - together.keys()
        for key in self.document.unknown_keys(self._raw, self._tables):
            if not any(key.startswith(f"feature.{name}.") for name in others):
                needs.unchecked.append(self.not_modelled(key))
        return needs

    def _system(self, platform: Platform) -> System:
        systems = self._systems.get(platform.subdir) or [System(platform=platform.subdir)]
        return systems[min(self._variant, len(systems) - 1)]

    def _is_for(self, feature: Feature, platform: Platform) -> bool:
        names = {_name_of(_as_system(entry)) for entry in feature.platforms or ()}
        return not names or bool(names & {platform.subdir, self._system(platform).name})

    def _needs_of(self, features: dict[str, Feature], together: dict[str, Feature], platform: Platform) -> Needs:
        """The channels, the system and the options are those of all the features that are solved `together`."""
        tables = [*together.values(), self._workspace]
        needs = Needs(channels=self._channels(tables), indexes=Indexes(folder=self.document.folder))
        needs.virtual_packages = self._virtual_packages(tables, platform)
        newest = self._newest(needs)
        needs.indexes.exclude_newer = newest.isoformat() if newest else None
        needs.conda_rules = CondaRules(
            next((each.channel_priority for each in tables if each.channel_priority), "strict"),
            next((each.solve_strategy for each in tables if each.solve_strategy), "highest"),
            newest,
            reads_this_machine=False,
        )
        for feature in reversed(tables):
            self._add_pypi_options(needs, feature.pypi_options or PypiOptions())
        for name, feature in features.items():
            self._add_feature(needs, name, feature, platform)
        if self._standard:
            self._add_standard_tables(needs, self._standard, features)
        return needs

    def _add_feature(self, needs: Needs, name: str, feature: Feature, platform: Platform) -> None:
        entries = self._entries(name, feature, platform, "dependencies", "host-dependencies", "build-dependencies")
        for package, (spec, location) in entries.items():
            is_source = isinstance(spec, CondaSpec) and (spec.git or not re.search(r"^$|\.conda$|\.bz2$", spec.path))
            if is_source:
                needs.unbuilt.append(Unbuilt(package, FROM_VCS if spec.git else LOCAL_FOLDER))
            else:
                needs.conda.append(self._conda_need(needs, package, spec, location))
        for package, (spec, location) in self._entries(name, feature, platform, "constraints").items():
            needs.conda_constraints.append(self._conda_need(needs, package, spec, location).spec)
        for package, (spec, location) in self._entries(name, feature, platform, "pypi-dependencies").items():
            direct_references.add_requirement(needs, _pip_need(package, spec, location), self.document.folder)

    def _add_standard_tables(self, needs: Needs, standard: StandardTables, features: dict[str, Feature]) -> None:
        """In a pyproject.toml, each extra and each dependency group is a feature."""
        for name in map(canonicalize_name, features):
            own = standard.requirements(None) if name == DEFAULT else standard.requirements(name) + standard.group(name)
            standard.add_to(needs, own)
        if "python" not in (need.name for need in needs.conda) and (
            standard.project.requires_python or DEFAULT in features
        ):
            spec = f"python {standard.project.requires_python.replace(' ', '')}".strip()
            needs.conda.append(conda_need(spec, self.document.find("requires-python")))

    def _channels(self, features: list[Feature]) -> tuple[str, ...]:
        entries = [entry for feature in features for entry in feature.channels]
        tables = [entry if isinstance(entry, dict) else {"channel": entry} for entry in entries]
        tables.sort(key=lambda table: -self.document.shaped(table.get("priority", 0), int))
        return Condarc().locations([str(table.get("channel")) for table in tables], self.document.folder)

    def _virtual_packages(self, features: list[Feature], platform: Platform) -> dict[str, str]:
        """Where features differ, the highest version counts."""
        stated: dict[str, str] = {}
        for system in filter(None, (*(feature.system_requirements for feature in features), self._system(platform))):
            for key, name in _VIRTUAL_PACKAGES[platform.os].items():
                value = getattr(system, key)
                version = str(value.get("version") or value.get("driver", "") if isinstance(value, dict) else value)
                if version:
                    stated[name] = max(stated.get(name, version), version, key=leading_version)
        if self._system(platform).archspec:
            stated["__archspec"] = self._system(platform).archspec.replace("-", "_")
        return _USUAL_SYSTEM[platform.os] | stated

    def _newest(self, needs: Needs) -> datetime.datetime | None:
        """Return the time of `exclude-newer`, which is a time, a day that counts in full, or an age."""
        text = self._workspace.exclude_newer
        if age := _AGE.fullmatch(text):
            return datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=int(age[1]) * _HOURS[age[2]])
        try:
            time = datetime.datetime.fromisoformat(text)
        except ValueError:
            needs.unchecked += [self.not_modelled("exclude-newer")] if text else []
            return None
        return time if time.tzinfo else time.replace(tzinfo=datetime.UTC) + datetime.timedelta(days=1)

    def _add_pypi_options(self, needs: Needs, options: PypiOptions) -> None:
        indexes, folder = needs.indexes, self.document.folder
        if options.index_url:
            indexes.default = direct_references.as_url(options.index_url, folder)
        indexes.extra += [direct_references.as_url(url, folder) for url in options.extra_index_urls]
        places = (place for table in options.find_links for place in table.values())
        indexes.find_links += [direct_references.as_url(place, folder) for place in places]
        indexes.merged |= options.index_strategy.startswith("unsafe")
        indexes.prereleases |= options.prerelease_mode == "allow"
        for option, names in (("--no-binary", options.no_binary), ("--only-binary", options.no_build)):
            indexes.binary_options += [f"{option} {name}" for name in ([":all:"] if names is True else names or [])]
        for name, spec in options.dependency_overrides.items():
            needs.overrides.append(str(_pip_need(name, spec, self.document.find(re.escape(name))).requirement))

    def _entries(
        self, name: str, feature: Feature, platform: Platform, *tables: str
    ) -> dict[str, tuple[Any, Location]]:
        """Return tables of a feature, with what its targets for this platform say in the place of the general."""
        entries = {}
        for selector, target in self._targets(feature, platform):
            parts = ["tool", "pixi"] if self._standard else []
            parts += ["feature", name] if name != DEFAULT else []
            parts += ["target", selector] if selector else []
            for table in tables:
                quoted = (f"[\"']?{re.escape(part)}[\"']?" for part in (*parts, table))
                heading = r"^\s*\[" + r"\.".join(quoted) + r"\]"
                for package, spec in getattr(target, table.replace("-", "_")).items():
                    key = rf"""(^|[\s{{,.])["']?{re.escape(package)}["']?\s*[=.]"""
                    entries[package] = (spec, self.document.find(key, after=heading))
        return entries

    def _targets(self, feature: Feature, platform: Platform) -> Iterator[tuple[str, pixi_tables.Target]]:
        yield "", feature
        family = [] if platform.os is OS.WINDOWS else ["unix"]
        fitting = {*family, str(platform.os), platform.subdir, self._system(platform).name}
        # The one that is written last wins, even if an earlier one is narrower.
        yield from ((selector, target) for selector, target in feature.target.items() if selector in fitting)

    def _conda_need(self, needs: Needs, name: str, spec: str | CondaSpec, location: Location) -> CondaNeed:
        if isinstance(spec, str):
            return conda_need(f"{name} {spec}", location)
        if spec.url or spec.path:
            url = direct_references.as_url(spec.url or spec.path, self.document.folder)
            needs.conda_files.append(url)
            _, version, build = re.sub(r"\.conda$|\.tar\.bz2$", "", f"--{url.rpartition('/')[2]}").rsplit("-", 2)
            return conda_need(f"{name} =={version} {build}", location)
        if spec.channel:
            name = "::".join([*Condarc().locations([spec.channel], self.document.folder), name])
        details = {"build_number": spec.build_number, "subdir": spec.subdir, "fn": spec.file_name}
        details |= {"license": spec.license, "md5": spec.md5, "sha256": spec.sha256}
        brackets = ",".join(f'{key}="{value}"' for key, value in details.items() if value)
        return conda_need(
            f"{name} {spec.version} {spec.build}".strip() + (f"[{brackets}]" if brackets else ""), location
        )


def _as_system(entry: str | System) -> System:
    return System(name=entry) if isinstance(entry, str) else entry


def _name_of(system: System) -> str:
    return system.name or system.platform


def _pip_need(name: str, spec: str | PypiSpec, location: Location) -> PipNeed:
    if isinstance(spec, str):
        spec = PypiSpec(version=spec)
    text = f"{name}[{','.join(spec.extras)}]{spec.version.removeprefix('*')}"
    if spec.env_markers:
        text += f" ; {spec.env_markers}"
    requirement = parse_requirement(text, location)
    requirement.url = f"git+{spec.git}" if spec.git else spec.url or spec.path
    return PipNeed(requirement, location, index=spec.index)
