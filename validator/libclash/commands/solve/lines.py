"""The pins, as lines for the user's own tool."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement

from libclash.engine.search.start import Hold, Key, Start, admits
from libclash.engine.search.trials import Judged
from libclash.installs.projects.markers import marker_for
from libclash.model.install_set import PackageKind, Target
from libclash.model.results import Snippet
from libclash.model.terms import Terms, Tool
from libclash.support.files import decode_text

_SELECTORS = {"osx-arm64": "osx and arm64", "osx-64": "osx and x86_64", "linux-64": "linux64", "win-64": "win64"}
_EXACT = re.compile(r"==\s*[\w.!+]+\s*(;|$|\s)|^[\w.-]+[ =][\d.]+([ =]|$)")

BoundOf = Callable[[Judged, Hold], str | None]


@dataclass(frozen=True)
class Pin:
    hold: Hold
    targets: list[Target]
    """Where it holds."""
    having: list[Target]
    """The groups that have the package."""
    judged: list[Target]
    extras: str = ""
    """As the user's own requirement has them, in their brackets."""
    bound: str | None = None
    """Such as `<2.0`, to stand in the place of the exact version."""

    @property
    def specifier(self) -> str:
        return self.bound or f"=={self.hold.version}"

    @property
    def is_conda(self) -> bool:
        return self.hold.key.kind is PackageKind.CONDA

    @property
    def constraint(self) -> str:
        """A constraint brings no package in, so it needs no marker for the groups that lack the package."""
        return _marked(f"{self.hold.key.name}{self.specifier}", marker_for(self.targets, self.having))

    @property
    def requirement(self) -> str:
        return _marked(f"{self.hold.key.name}{self.extras}{self.specifier}", marker_for(self.targets, self.judged))

    @property
    def subdirs(self) -> list[str]:
        """The platforms where it holds. Empty for all."""
        own = list(dict.fromkeys(target.platform.subdir for target in self.targets))
        return [] if {target.platform.subdir for target in self.judged} == set(own) else own

    @property
    def conda_spec(self) -> str:
        hold = self.hold
        spec = f"{hold.key.name}={hold.version}={hold.build}" if hold.build else f"{hold.key.name}{self.specifier}"
        selectors = [_SELECTORS.get(subdir, subdir.replace("-", " and ")) for subdir in self.subdirs]
        return f"{spec}  # [{' or '.join(selectors)}]" if selectors else spec


def _marked(spec: str, marker: object) -> str:
    return f"{spec} ; {marker}" if marker else spec


def _own_specs(key: Key, start: Start) -> list[str]:
    """Return what the user has written of a package, also where a spec on the command line has taken its place."""
    return [*filter(None, [start.terms.restated.get(key.name)]), *start.asked_for(key)]


def _extras(key: Key, start: Start) -> str:
    specs = _own_specs(key, start) if key.kind is PackageKind.PIP else []
    extras = sorted({extra for spec in specs for extra in Requirement(spec).extras})
    return f"[{','.join(extras)}]" if extras else ""


def with_extras(hold: Hold, start: Start) -> str:
    return hold.spec.replace("==", f"{_extras(hold.key, start)}==", 1)


def as_written(hold: Hold, start: Start, sha256: str | None) -> str:
    """Return a pin as the user's file needs it: with its extras, and with its hash if the file has hashes."""
    needs_a_hash = sha256 and hold.key.kind is PackageKind.PIP and _is_hashed(start.terms)
    return with_extras(hold, start) + (f" --hash=sha256:{sha256}" if needs_a_hash else "")


def pins_of(groups: Sequence[Judged], bound_of: BoundOf | None = None) -> list[Pin]:
    """With `bound_of`, a pin is a bound where one will do, unless the user pins that package exactly."""
    pins = []
    for hold in sorted({hold for group in groups for hold in group.holds}, key=str):
        holders = [group for group in groups if hold in group.holds]
        is_exact = any(_EXACT.search(spec) for group in holders for spec in _own_specs(hold.key, group.start))
        bounds = {bound_of(group, hold) if bound_of and not is_exact else None for group in holders}
        pins.append(
            Pin(
                hold,
                [group.start.target for group in holders],
                [group.start.target for group in groups if hold.key in group.packages],
                [group.start.target for group in groups],
                _extras(hold.key, holders[0].start),
                bounds.pop() if len(bounds) == 1 else None,
            )
        )
    return pins


def _is_hashed(terms: Terms) -> bool:
    if terms.tool is not Tool.PIP or terms.manifest is None:
        return False
    # A spec on the command line takes its line's hashes out of the terms.
    return bool(terms.hashes) or "--hash" in decode_text(terms.manifest.read_bytes())


def _with_hashes(groups: Sequence[Judged]) -> str:
    """pip wants a hash of every package of a hashed file, so those that follow or are new get a line too."""
    held = []
    for group in groups:
        changed = group.moved | (group.packages.keys() - group.start.packages.keys())
        held.append(replace(group, holds=frozenset(Hold(key, group.packages[key].version) for key in changed)))
    lines = []
    for pin in pins_of(held):
        digests = {group.packages[pin.hold.key].sha256 for group in held if pin.hold in group.holds}
        lines.append(" ".join([pin.requirement, *(f"--hash=sha256:{each}" for each in sorted(filter(None, digests)))]))
    return "\n".join(lines)


def snippets(groups: Sequence[Judged], bound_of: BoundOf | None) -> Iterator[Snippet]:
    by_project: dict[object, list[Judged]] = {}
    for group in groups:
        by_project.setdefault((group.start.terms.tool, group.start.terms.manifest), []).append(group)
    for own in by_project.values():
        terms = own[0].start.terms
        is_hashed = _is_hashed(terms)
        pins = pins_of(own, bound_of if terms.manifest and not is_hashed else None)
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
            if wheels and is_hashed:
                yield Snippet(f"Merge into {file}{replaced}", _with_hashes(own))
            elif wheels:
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
        version = json.dumps(pin.bound or pin.hold.version)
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
        value = json.dumps(pin.specifier)
        if pin.extras:
            value = f"{{ version = {value}, extras = {json.dumps(pin.extras.strip('[]').split(','))} }}"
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
