"""The pins, as lines for the user's own tool."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from libclash.engine.search.start import Hold, admits
from libclash.engine.search.trials import Judged
from libclash.installs.projects.markers import marker_for
from libclash.model.install_set import PackageKind, Target
from libclash.model.results import Snippet
from libclash.model.terms import Tool

_SELECTORS = {"osx-arm64": "osx and arm64", "osx-64": "osx and x86_64", "linux-64": "linux64", "win-64": "win64"}


@dataclass(frozen=True)
class Pin:
    hold: Hold
    targets: list[Target]
    """Where it holds."""
    having: list[Target]
    """The groups that have the package."""
    judged: list[Target]

    @property
    def is_conda(self) -> bool:
        return self.hold.key.kind is PackageKind.CONDA

    @property
    def constraint(self) -> str:
        """A constraint brings no package in, so it needs no marker for the groups that lack the package."""
        marker = marker_for(self.targets, self.having)
        return f"{self.hold.spec} ; {marker}" if marker else self.hold.spec

    @property
    def requirement(self) -> str:
        marker = marker_for(self.targets, self.judged)
        return f"{self.hold.spec} ; {marker}" if marker else self.hold.spec

    @property
    def subdirs(self) -> list[str]:
        """The platforms where it holds. Empty for all."""
        own = list(dict.fromkeys(target.platform.subdir for target in self.targets))
        return [] if {target.platform.subdir for target in self.judged} == set(own) else own

    @property
    def conda_spec(self) -> str:
        hold = self.hold
        spec = f"{hold.key.name}={hold.version}={hold.build}" if hold.build else f"{hold.key.name}=={hold.version}"
        selectors = [_SELECTORS.get(subdir, subdir.replace("-", " and ")) for subdir in self.subdirs]
        return f"{spec}  # [{' or '.join(selectors)}]" if selectors else spec


def pins_of(groups: Sequence[Judged]) -> list[Pin]:
    judged = [group.start.target for group in groups]
    return [
        Pin(
            hold,
            [group.start.target for group in groups if hold in group.holds],
            [group.start.target for group in groups if hold.key in group.packages],
            judged,
        )
        for hold in sorted({hold for group in groups for hold in group.holds}, key=str)
    ]


def snippets(groups: Sequence[Judged]) -> Iterator[Snippet]:
    by_project: dict[object, list[Judged]] = {}
    for group in groups:
        by_project.setdefault((group.start.terms.tool, group.start.terms.manifest), []).append(group)
    for own in by_project.values():
        terms = own[0].start.terms
        pins = pins_of(own)
        wheels = [pin for pin in pins if not pin.is_conda]
        conda = [pin for pin in pins if pin.is_conda]
        if not pins:
            continue
        file = str(terms.manifest or "")
        replaced = _in_the_place_of(own)
        if terms.tool is Tool.PIXI:
            table = "tool.pixi." if file.endswith("pyproject.toml") else ""
            yield Snippet(f"Merge into {file or 'pixi.toml'}{replaced}, and run `pixi lock`", _for_pixi(pins, table))
        elif terms.tool is Tool.CONDA:
            text = for_environment_file([pin.conda_spec for pin in conda], [pin.requirement for pin in wheels])
            yield Snippet(f"Merge into {file or 'environment.yml'}{replaced}", text)
        else:
            if conda:
                yield Snippet("Give conda these specs", "\n".join(pin.conda_spec for pin in conda))
            if wheels:
                yield _for_wheels(wheels, terms.tool, file, replaced)


def _in_the_place_of(groups: Sequence[Judged]) -> str:
    """Return words on the manifest's requirements that the search was told to pass over, and the answer breaks."""
    broken = []
    for group in groups:
        for key in sorted(group.moved):
            spec = group.start.terms.restated.get(key.name)
            if spec and not admits(key.kind, spec, group.packages[key].version, group.packages[key].build):
                broken.append(f"`{spec}`")
    return f" in the place of {', '.join(dict.fromkeys(broken))}" if broken else ""


def _for_wheels(pins: list[Pin], tool: Tool | None, file: str, replaced: str) -> Snippet:
    if tool is Tool.UV and replaced:
        # A constraint would only contradict the dependency.
        entries = "\n".join(f"{json.dumps(pin.requirement)}," for pin in pins)
        return Snippet(f"Merge into the dependencies of {file}{replaced}, and run `uv lock`", entries)
    if tool is Tool.UV:
        lines = [
            "[tool.uv]",
            "constraint-dependencies = [",
            *(f"    {json.dumps(pin.constraint)}," for pin in pins),
            "]",
        ]
        return Snippet(f"Merge into {file or 'pyproject.toml'}, and run `uv lock`", "\n".join(lines))
    if tool is Tool.POETRY:
        return Snippet(f"Merge into {file or 'pyproject.toml'}{replaced}, and run `poetry lock`", _for_poetry(pins))
    return Snippet(f"Merge into {file or 'your requirements'}{replaced}", "\n".join(pin.requirement for pin in pins))


def _for_poetry(pins: list[Pin]) -> str:
    """A group of its own: Poetry solves all groups together, and no line of the user's has to go."""
    entries: dict[str, list[str]] = {}
    for pin in pins:
        marker = marker_for(pin.targets, pin.judged)
        version = json.dumps(pin.hold.version)
        entry = f"{{ version = {version}, markers = {json.dumps(marker)} }}" if marker else version
        entries.setdefault(pin.hold.key.name, []).append(entry)
    lines = [
        f"{name} = {each[0]}" if len(each) == 1 else f"{name} = [{', '.join(each)}]" for name, each in entries.items()
    ]
    return "\n".join(["[tool.poetry.group.pins.dependencies]", *lines])


def _for_pixi(pins: list[Pin], prefix: str) -> str:
    tables: dict[str, list[str]] = {}
    for pin in pins:
        hold = pin.hold
        value = json.dumps(f"=={hold.version}")
        if hold.build:
            value = f"{{ version = {value}, build = {json.dumps(hold.build)} }}"
        name = json.dumps(hold.key.name) if "." in hold.key.name else hold.key.name
        table = "dependencies" if pin.is_conda else "pypi-dependencies"
        for place in [f"target.{subdir}." for subdir in pin.subdirs] or [""]:
            tables.setdefault(f"[{prefix}{place}{table}]", []).append(f"{name} = {value}")
    return "\n".join(line for heading, entries in tables.items() for line in (heading, *entries))


def for_environment_file(conda: list[str], wheels: list[str]) -> str:
    lines = ["dependencies:", *(f"  - {spec}" for spec in conda)]
    if wheels:
        lines += ["  - pip:", *(f"      - {requirement}" for requirement in wheels)]
    return "\n".join(lines)
