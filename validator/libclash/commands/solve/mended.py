"""The lines that make a project install the wheels that `fix` has mended, and keep them at the next sync."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from libclash.engine.analysis import Analysis
from libclash.engine.search.start import Key, Start, admits, requirements_of
from libclash.installs.projects import markers
from libclash.model.install_set import PackageKind, Target
from libclash.model.results import Snippet
from libclash.model.terms import Tool
from libclash.packages.sources.package import Source


@dataclass
class _Wheel:
    path: Path
    source: Source
    targets: list[Target] = field(default_factory=list)

    def conditions(self, *, negated: bool = False) -> list[str]:
        keys = ["sys_platform", "platform_machine", *(["python_version"] if self.source.only_python else [])]
        return list(dict.fromkeys(markers.condition(target, keys, negated=negated) for target in self.targets))

    @property
    def marker(self) -> str:
        return markers.any_of(self.conditions())

    def path_from(self, folder: Path) -> str:
        return Path(os.path.relpath(self.path, folder)).as_posix()


@dataclass
class _Mended:
    """One package of one project."""

    key: Key
    starts: Sequence[Start]
    wheels: dict[Path, _Wheel] = field(default_factory=dict)

    @property
    def elsewhere(self) -> str:
        """The marker for where the package stays as it was."""
        return " and ".join(f"({each})" for wheel in self.wheels.values() for each in wheel.conditions(negated=True))

    @property
    def specifier_elsewhere(self) -> str:
        """What the project asks for, or else the version that it has in the groups with no mended wheel."""
        mended = {target for wheel in self.wheels.values() for target in wheel.targets}
        having = [start for start in self.starts if self.key in start.packages]
        others = [start for start in having if start.target not in mended] or having
        asked = {str(Requirement(spec).specifier) for start in others for spec in start.asked_for(self.key)}
        found = (asked - {""}) or {f"=={start.packages[self.key].version}" for start in others}
        return found.pop() if len(found) == 1 else ""

    @property
    def is_needed_elsewhere(self) -> bool:
        """False if the groups that were judged show that the project wants it on the mended ones only."""
        mended = {target for wheel in self.wheels.values() for target in wheel.targets}
        others = [start for start in self.starts if start.target not in mended]
        return not others or any(self.key in start.packages for start in others)

    @property
    def broken_pins(self) -> list[str]:
        """A mended `2.3.1+cpu` has a longer local version, which `==2.3.1+cpu` does not admit."""
        broken = []
        for wheel in self.wheels.values():
            for start in (start for start in self.starts if start.target in wheel.targets):
                users = (start.packages[user] for user in start.users.get(self.key, ()))
                specs = [spec for user in users for key, spec in requirements_of(user) if key == self.key]
                specs += start.bounds(self.key)
                broken += [spec for spec in specs if not admits(PackageKind.PIP, spec, wheel.source.ref.version)]
        return list(dict.fromkeys(broken))


def snippets(
    before: Sequence[Analysis], after: Sequence[Analysis], artifacts: Sequence[Path]
) -> tuple[Snippet, ...] | None:
    """Return None unless wheels of a project were mended."""
    written = {artifact.name: artifact for artifact in artifacts if artifact.suffix == ".whl"}
    projects: dict[tuple[Tool, Path | None], list[tuple[Start, Analysis]]] = {}
    for earlier, later in zip(before, after, strict=True):
        terms = earlier.assembly.install_set.terms
        if terms.tool:
            projects.setdefault((terms.tool, terms.manifest), []).append((Start(earlier), later))
    found = []
    for (tool, manifest), groups in projects.items():
        packages: dict[str, _Mended] = {}
        for start, later in groups:
            for source in later.assembly.named:
                path = written.get(source.path.name)
                if path and source.ref not in start.install_set.named:
                    key = Key(PackageKind.PIP, canonicalize_name(source.name))
                    mended = packages.setdefault(key.name, _Mended(key, [each for each, _ in groups]))
                    mended.wheels.setdefault(path, _Wheel(path, source)).targets.append(start.target)
        if packages:
            found.append(_snippet(list(packages.values()), tool, manifest))
    return tuple(found) or None


def _snippet(packages: list[_Mended], tool: Tool, manifest: Path | None) -> Snippet:
    folder = manifest.parent if manifest else Path()
    if tool is Tool.UV:
        lines = _for_uv(packages, folder)
    elif tool is Tool.POETRY:
        lines = _for_poetry(packages, folder)
    elif tool is Tool.PIXI:
        lines = _for_pixi(packages, folder, "tool.pixi." if manifest and manifest.name == "pyproject.toml" else "")
    else:
        # pip takes a path from where it runs, and conda runs it beside the environment's file.
        lines = _for_pip(packages, folder if tool is Tool.CONDA else Path())
    names = ", ".join(package.key.name for package in packages)
    place = f"the pip list of {manifest or 'environment.yml'}" if tool is Tool.CONDA else manifest or "the manifest"
    return Snippet(f"To keep the mended wheels, commit them and put this into {place}, for {names}", "\n".join(lines))


def _for_uv(packages: list[_Mended], folder: Path) -> Iterator[str]:
    constraints = []
    overrides = []
    sources = []
    for package in packages:
        name = package.key.name
        if package.broken_pins:
            # An override takes the place of every requirement on the package, on every platform.
            overrides += [f"{name}=={wheel.source.ref.version} ; {wheel.marker}" for wheel in package.wheels.values()]
            overrides.append(f"{name}{package.specifier_elsewhere} ; {package.elsewhere}")
        elif not any(start.asked_for(package.key) for start in package.starts):
            constraints.append(name)  # uv heeds a source only for a package that the project names.
        entries = [_table(path=wheel.path_from(folder), marker=wheel.marker) for wheel in package.wheels.values()]
        indexes = package.starts[0].terms.indexes
        own_index = indexes.names.get(indexes.by_package.get(name, ""))
        if own_index:
            entries.append(_table(index=own_index, marker=package.elsewhere))
        sources += _array(_key(name), entries)
    if constraints or overrides:
        yield "[tool.uv]"
        yield from _array("constraint-dependencies", list(map(json.dumps, constraints)))
        yield from _array("override-dependencies", list(map(json.dumps, overrides)))
    yield "[tool.uv.sources]"
    yield from sources


def _for_poetry(packages: list[_Mended], folder: Path) -> Iterator[str]:
    yield "[tool.poetry.dependencies]"
    for package in packages:
        entries = [_table(path=wheel.path_from(folder), markers=wheel.marker) for wheel in package.wheels.values()]
        if package.is_needed_elsewhere:
            entries.append(_table(version=package.specifier_elsewhere or "*", markers=package.elsewhere))
        yield from _array(_key(package.key.name), entries)


def _for_pixi(packages: list[_Mended], folder: Path, prefix: str) -> Iterator[str]:
    tables: dict[str, dict[str, str]] = {}
    for package in packages:
        for wheel in package.wheels.values():
            for target in wheel.targets:
                tables.setdefault(target.platform.subdir, {})[package.key.name] = _table(path=wheel.path_from(folder))
    for subdir, entries in tables.items():
        yield f"[{prefix}target.{subdir}.pypi-dependencies]"
        yield from (f"{_key(name)} = {entry}" for name, entry in entries.items())


def _for_pip(packages: list[_Mended], folder: Path) -> Iterator[str]:
    for package in packages:
        name = package.key.name
        for spec in package.broken_pins:
            yield f"# The mended wheel does not meet {spec}, so these lines replace that pin."
            yield "# If a package has it too, give this file to uv as --override, or install with pip's --no-deps."
        for wheel in package.wheels.values():
            yield f"./{wheel.path_from(folder)} ; {wheel.marker}"
        is_asked_for = any(start.asked_for(package.key) for start in package.starts)
        if is_asked_for and package.is_needed_elsewhere:
            yield f"{name}{package.specifier_elsewhere} ; {package.elsewhere}"


def _key(name: str) -> str:
    return json.dumps(name) if "." in name else name


def _table(**values: str) -> str:
    return "{ " + ", ".join(f"{key} = {json.dumps(value)}" for key, value in values.items()) + " }"


def _array(key: str, entries: list[str]) -> list[str]:
    return [f"{key} = [", *(f"    {entry}," for entry in entries), "]"] if entries else []
