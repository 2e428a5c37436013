"""Poetry's own tables in `pyproject.toml`. Without a lock, uv locks them as Poetry would: for everything at once."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, ClassVar

import msgspec
from packaging.markers import Marker
from packaging.utils import canonicalize_name

from libclash.installs.projects import direct_references
from libclash.installs.projects.document import Document, error_at
from libclash.installs.projects.model import Manifest, Needs, PipNeed, parse_requirement
from libclash.installs.projects.pyproject import StandardTables
from libclash.installs.projects.uv_projects import LockedByUv
from libclash.installs.resolve import releases, static_metadata
from libclash.installs.resolve.locked import Locked, Unbuilt, WheelLock
from libclash.installs.resolve.sandbox import Sandbox
from libclash.installs.resolve.uv_command import NO_WHEEL
from libclash.model.install_set import Target
from libclash.model.platforms import PLATFORMS, Platform, dotted
from libclash.model.pythons import Interpreter
from libclash.model.request import Request
from libclash.model.results import Location, OtherChoice
from libclash.model.terms import Indexes, Tool
from libclash.support.errors import UnsolvableError

Constraint = str | dict[str, Any]
Dependencies = dict[str, str | dict[str, Any] | list[dict[str, Any]]]
MAIN = "main"
_KEYS_OF_A_DEPENDENCY = {
    *("version", "extras", "markers", "python", "platform", "optional", "source", "url", "path", "file", "develop"),
    *("git", "branch", "rev", "tag", "subdirectory"),
}


class _Group(msgspec.Struct, rename="kebab"):
    dependencies: Dependencies = {}
    optional: bool = False
    include_groups: list[str] = []


class _Source(msgspec.Struct):
    name: str
    url: str = ""
    priority: str = "primary"
    default: bool = False
    secondary: bool = False


class _Table(msgspec.Struct, rename="kebab"):
    harmless: ClassVar = (
        *("name", "version", "description", "authors", "maintainers", "license", "readme", "homepage", "repository"),
        *("documentation", "keywords", "classifiers", "packages", "include", "exclude", "scripts", "plugins", "urls"),
        *("package-mode", "build", "build-constraints", "requires-poetry", "requires-plugins"),
    )
    dependencies: Dependencies = {}
    dev_dependencies: Dependencies = {}
    group: dict[str, _Group] = {}
    extras: dict[str, list[str]] = {}
    source: list[_Source] = []


def alternatives(constraints: Constraint | list[dict[str, Any]]) -> list[Constraint]:
    return [*constraints] if isinstance(constraints, list) else [constraints]


def need_of(name: str, constraint: Constraint, location: Location, document: Document) -> PipNeed:
    try:
        text = static_metadata.poetry_requirement(name, constraint, document.folder)
    except ValueError as error:
        raise error_at(location, f"the requirement {name} cannot be read: {error}") from None
    return PipNeed(parse_requirement(text, location), location)


def built_from_source(document: Document) -> list[str]:
    """Return what `installer.no-binary` names, in its variable or else in the project's poetry.toml."""
    path = document.path.with_name("poetry.toml")
    value: Any = os.environ.get("POETRY_INSTALLER_NO_BINARY", [])
    if not value and path.is_file():
        settings = Document(path)
        value = settings.shaped(settings.toml.get("installer", {}), dict[str, Any]).get("no-binary") or []
    names = [":all:"] if value in (True, "true") else value.split(",") if isinstance(value, str) else value
    return [name if name == ":all:" else canonicalize_name(str(name).strip()) for name in names]


class PoetryProject(Manifest):
    tool = Tool.POETRY
    lock_name = "poetry.lock"

    def __init__(self, document: Document, request: Request) -> None:
        super().__init__(document, request)
        self.refuse_choices(extras=False, groups=False)
        self._standard = StandardTables(document, with_back_ends=False)
        self._raw = document.toml.get("tool", {}).get("poetry", {})
        self._table = document.shaped(self._raw, _Table)
        self._groups = {name: _Group() for name in self._standard.groups}
        self._groups |= {canonicalize_name(name): group for name, group in self._table.group.items()}
        if self._table.dev_dependencies:
            dev = self._groups.setdefault("dev", _Group())
            dev.dependencies = self._table.dev_dependencies | dev.dependencies
        self._all_extras = [*self._standard.extras, *self._table.extras]
        self.extras = self.chosen_extras(self._all_extras)
        usual = [name for name, group in self._groups.items() if not group.optional]
        self.groups = [MAIN, *self.chosen_groups([MAIN, *self._groups], usual)]
        for name in self.groups:
            included = map(canonicalize_name, self._groups.get(name, _Group()).include_groups)
            self.groups += [other for other in included if other not in self.groups]
        self.require_python(self._standard.project.requires_python)
        if "python" in self._table.dependencies:
            self.requires_python &= self._need("python", self._table.dependencies["python"]).requirement.specifier

    def _need(self, name: str, constraint: Any) -> PipNeed:
        location = self.document.find(rf"""^\s*["']?{re.escape(name)}["']?\s*=""", after=r"^\[tool\.poetry\..*depend")
        return need_of(name, constraint, location, self.document)

    def needs(self, platform: Platform) -> Needs:
        needs = self._needs_of(self.extras, self.groups)
        needs.unchecked += map(self.not_modelled, self.document.unknown_keys(self._raw, self._table))
        return needs

    def everything(self) -> Needs:
        """Return the needs of all extras and groups, which Poetry locks together."""
        return self._needs_of(list(map(canonicalize_name, self._all_extras)), [MAIN, *self._groups])

    def _needs_of(self, extras: list[str], groups: list[str]) -> Needs:
        standard = self._standard
        needs = Needs(indexes=self._indexes(), own_name=standard.name or canonicalize_name(self._raw.get("name", "")))
        for extra in (None, *extras):
            standard.add_to(needs, standard.requirements(extra))
        # Beside a standard list, Poetry's table only says more of the packages in that.
        listed = {need.name for need in needs.pip} if standard.project.dependencies else None
        wanted = {need.name for need in needs.pip}
        for extra, names in self._table.extras.items():
            wanted.update(map(canonicalize_name, names) if canonicalize_name(extra) in extras else ())
        self._add_table(needs, self._table.dependencies, listed, wanted)
        for group in groups:
            standard.add_to(needs, standard.group(group))
            self._add_table(needs, self._groups.get(group, _Group()).dependencies, None, wanted)
        needs.pip = list(_for_extras(needs.pip, extras))
        return needs

    def _indexes(self) -> Indexes:
        """A primary source takes the place of the usual index. A supplemental one serves what the others lack."""
        sources = [source for source in self._table.source if source.priority != "explicit"]
        supplemental = [source for source in sources if source.priority == "supplemental"]
        primary = [source for source in sources if source not in supplemental]
        urls = [self._url(source) for source in (*primary, *supplemental) if source.url]
        indexes = Indexes(folder=self.document.folder, merged=len(primary) > 1 or not supplemental)
        indexes.names = {self._url(source): source.name for source in self._table.source if source.url}
        replaces_usual = any(source.priority in ("primary", "default") and not source.secondary for source in primary)
        if replaces_usual and all(source.url for source in self._table.source):
            indexes.default = urls.pop()
        indexes.extra = urls
        return indexes

    @property
    def asks_the_usual_index_first(self) -> bool:
        sources = [source for source in self._table.source if source.priority != "explicit" and source.url]
        return bool(sources) and all(source.priority == "supplemental" for source in sources)

    def _url(self, source: _Source) -> str:
        return direct_references.as_url(source.url, self.document.folder)

    def _add_table(self, needs: Needs, table: Dependencies, only: set[str] | None, wanted: set[str]) -> None:
        urls = {source.name.lower(): self._url(source) for source in self._table.source if source.url}
        for name, constraints in table.items():
            if name == "python" or (only is not None and canonicalize_name(name) not in only):
                continue
            for constraint in alternatives(constraints):
                details = constraint if isinstance(constraint, dict) else {}
                need = self._need(name, constraint)
                if details.get("optional") and need.name not in wanted:
                    continue
                unknown = (key for key in sorted(details.keys() - _KEYS_OF_A_DEPENDENCY) if details[key])
                needs.unchecked += [self.not_modelled(f"{name}.{key}") for key in unknown]
                if "|" in str(details.get("version", "") if details else constraint):
                    needs.unchecked.append(self.not_modelled(f"{name} = ... || ..."))
                need = replace(need, index=urls.get(str(details.get("source")).lower()))
                direct_references.add_requirement(needs, need, self.document.folder)


def content_hashes(document: Document) -> set[str]:
    """Return each `content-hash` that a release of Poetry would write into the lock of this manifest."""
    tables = document.toml
    own = tables.get("tool", {}).get("poetry", {})
    stated = _only(own, "dependencies", "source", "extras", "dev-dependencies", "group")
    project = _only(tables.get("project", {}), "requires-python", "dependencies", "optional-dependencies")
    standard = {"project": project} if project else {}
    contents = [
        dict.fromkeys(("dependencies", "source", "extras", "dev-dependencies")) | stated,  # Poetry's table alone.
        standard | {"tool": {"poetry": stated}},  # From Poetry 2.0.
        standard | _only(tables, "dependency-groups") | {"tool": {"poetry": stated}},  # From 2.3.
    ]
    return {hashlib.sha256(json.dumps(each, sort_keys=True, default=str).encode()).hexdigest() for each in contents}


def _only(table: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: table[key] for key in keys if key in table}


def _for_extras(needs: Iterable[PipNeed], extras: list[str]) -> Iterator[PipNeed]:
    """Settle the markers that name an extra. For Poetry, `extra` stands for all the chosen ones at once."""
    from poetry.core.version.markers import parse_marker  # Slow to import.

    for need in needs:
        if "extra" not in str(need.requirement.marker):
            yield need
        elif (marker := parse_marker(str(need.requirement.marker))).only("extra").validate({"extra": set(extras)}):
            rest = marker.without_extras()
            need.requirement.marker = None if rest.is_any() else Marker(str(rest))
            yield need


class LockedAsByPoetry(LockedByUv):
    tool = Tool.POETRY

    def __init__(self, project: PoetryProject) -> None:
        super().__init__(project.document, project.request, None)
        self.requires_python = project.requires_python
        self._project = project
        self._chosen = project.needs(PLATFORMS["linux-64"])
        self._others = project.everything().pip
        self._locks_every_python = True

    def locked(self, target: Target) -> Locked:
        locked = super().locked(target)
        locked.unbuilt += self._chosen.unbuilt
        why = "uv chose those that were judged, and may settle a conflict in another way. `poetry lock` ends the doubt"
        locked.unchecked.append(OtherChoice(f"the versions that Poetry would lock for {self.path}", why))
        return locked

    def _built_from_source(self) -> list[str]:
        return built_from_source(self.document)

    def _indexes(self) -> Indexes:
        indexes = replace(self._chosen.indexes, default=self.request.index_url or self._chosen.indexes.default)
        if not self._project.asks_the_usual_index_first:
            return indexes
        # uv asks its default index last.
        *first, last = releases.usual_index(indexes), *indexes.extra
        return replace(indexes, default=last, extra=first, merged=False)

    def _exported(self, python: Interpreter) -> tuple[WheelLock, list[Unbuilt]]:
        try:
            return super()._exported(python)
        except UnsolvableError as error:
            if self._locks_every_python and NO_WHEEL in str(error):
                self._locks_every_python = False  # uv wants wheels for each of the project's Pythons. Poetry does not.
            elif self._others:
                self._others = []  # Extras may exclude each other.
            else:
                raise
        return self._exported(python)

    def _prepare(self, box: Sandbox, python: Interpreter) -> list[str]:
        """Put a project of uv's in the place of Poetry's."""
        tied = [need for need in self._chosen.pip if need.index]
        tied += [need for need in self._others if need.index and need.name not in {each.name for each in tied}]
        names = {url: self._chosen.indexes.names[url] for url in (need.index or "" for need in tied)}
        names = {url: re.sub(r"[^\w.-]", "-", name) for url, name in names.items()}
        sources: dict[str, list[dict[str, str]]] = {}
        for need in tied:
            marker = {"marker": str(need.requirement.marker)} if need.requirement.marker else {}
            source = {"index": names[need.index or ""], **marker}
            if source not in sources.setdefault(need.name, []):
                sources[need.name].append(source)
        pythons = str(self.requires_python) or f">={dotted(python.version)}"
        project = {
            "name": self._chosen.own_name or "your-project",
            "version": static_metadata.UNKNOWN_VERSION,
            "requires-python": pythons if self._locks_every_python else f"=={dotted(python.version)}.*",
            "dependencies": [box.in_the_copy(str(need.requirement)) for need in self._chosen.pip],
        }
        settings = {
            "fork-strategy": "fewest",  # One version must do for all the project's Pythons.
            "exclude-dependencies": [entry.name for entry in self._chosen.unbuilt if entry.marker is None],
            "sources": sources,
            "index": [{"name": name, "url": url, "explicit": True} for url, name in names.items()],
            "workspace": {},
        }
        groups = {"others": [box.in_the_copy(str(need.requirement)) for need in self._others]}
        tables = {"project": project, "dependency-groups": groups, "tool": {"uv": settings}}
        box.copy.write_toml(self._root / "pyproject.toml", tables)
        for name in ("uv.lock", "uv.toml"):
            (box.directory / name).unlink(missing_ok=True)
        return ["--no-emit-project"]
