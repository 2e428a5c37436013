"""The standard tables of `pyproject.toml`, and of a script's inline metadata: what is required, and on which line."""

import copy
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import msgspec
from packaging.dependency_groups import resolve_dependency_groups
from packaging.markers import Marker
from packaging.utils import canonicalize_name

from libclash.installs.projects import direct_references
from libclash.installs.projects.document import Document
from libclash.installs.projects.model import Manifest, Needs, PipNeed, both, parse_requirement
from libclash.installs.resolve import static_metadata
from libclash.installs.resolve.locked import unknown_requirements
from libclash.model.platforms import Platform
from libclash.model.request import Request
from libclash.model.terms import Indexes, Tool
from libclash.support.errors import TargetError

SCRIPT_BLOCK = re.compile(r"^# /// script[ \t]*\n((?:#(?: .*)?\n)*?)# ///[ \t]*$", re.MULTILINE)


class _Project(msgspec.Struct, rename="kebab"):
    name: str = ""
    requires_python: str = ""
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = {}
    dynamic: list[str] = []


class UvTable(msgspec.Struct, rename="kebab"):
    """What a report and `solve` need of it. uv itself reads all of it."""

    environments: str | list[str] = []
    default_groups: str | list[str] = msgspec.field(default_factory=lambda: ["dev"])
    dev_dependencies: list[str] = []
    constraint_dependencies: list[Any] = []
    override_dependencies: list[Any] = []
    exclude_dependencies: list[Any] = []


class _Tools(msgspec.Struct):
    uv: UvTable = msgspec.field(default_factory=UvTable)


class _Tables(msgspec.Struct, rename="kebab"):
    project: _Project = msgspec.field(default_factory=_Project)
    dependency_groups: dict[str, list[str | dict[str, str]]] = {}
    tool: _Tools = msgspec.field(default_factory=_Tools)


def script_tables(document: Document) -> dict[str, Any]:
    block = SCRIPT_BLOCK.search(document.text)
    return Document(document.path, re.sub(r"(?m)^# ?", "", block[1] if block else "")).toml


class StandardTables:
    def __init__(self, document: Document, *, with_back_ends: bool = True) -> None:
        """`with_back_ends` fills in the dynamic lists that setuptools, hatch or Poetry would read from files."""
        self.document = document
        is_script = document.path.suffix != ".toml" and SCRIPT_BLOCK.search(document.text)
        tables = {"project": script_tables(document), **script_tables(document)} if is_script else document.toml
        self._tables = document.shaped(tables, _Tables)
        self.hides_its_dependencies = False
        if with_back_ends and ("project" in tables or "poetry" in tables.get("tool", {})):
            static = static_metadata.made_static(tables, document.folder, "")
            self._tables = document.shaped(static.tables, _Tables)
            self.hides_its_dependencies = not static.is_complete
        elif with_back_ends:
            # setup.py, setup.cfg or a back end's own table has them.
            self.hides_its_dependencies = "build-system" in tables or (document.folder / "setup.py").exists()
        self.project = self._tables.project
        self.uv = self._tables.tool.uv
        self.name: str = canonicalize_name(self.project.name)
        self.extras = _by_name(self.project.optional_dependencies)

    @property
    def groups(self) -> list[str]:
        return [*_by_name(self._tables.dependency_groups), *(["dev"] if self.uv.dev_dependencies else [])]

    def requirements(self, extra: str | None) -> list[PipNeed]:
        """Return the dependencies, or those of an extra."""
        if extra is None:
            return self._located(self.project.dependencies, r"^[\s#]*dependencies\s*=")
        return self._located(self.extras.get(extra, []), _key(extra))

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

    def add_to(self, needs: Needs, own: Iterable[PipNeed], marker: Marker | None = None, seen: str = "") -> None:
        """Add some of its requirements. One on the project itself stands for those of the extras that it names."""
        for need in own:
            requirement = copy.copy(need.requirement)
            requirement.marker = both(marker, requirement.marker)
            if need.name != self.name:
                direct_references.add_requirement(needs, replace(need, requirement=requirement), self.document.folder)
                continue
            for extra in sorted(map(canonicalize_name, requirement.extras)):
                if extra not in seen.split():
                    self.add_to(needs, self.requirements(extra), requirement.marker, f"{seen} {extra}")


def _by_name(table: dict[str, Any]) -> dict[str, Any]:
    return {canonicalize_name(name): value for name, value in table.items()}


def _key(name: str) -> str:
    """Return the pattern of a TOML key, however its dashes are spelled."""
    return rf"""^\s*["']?{"[-_.]".join(map(re.escape, name.split("-")))}["']?\s*="""


class Pyproject(Manifest):
    """A project that uv does not lock is solved from these needs, as by `pip install .` with its default groups."""

    tool = Tool.UV

    def __init__(self, document: Document, request: Request) -> None:
        super().__init__(document, request)
        self.refuse_choices(extras=False, groups=False)
        self.tables = StandardTables(document)
        self.require_python(self.tables.project.requires_python)

    def needs(self, platform: Platform) -> Needs:
        tables = self.tables
        needs = Needs(indexes=Indexes(folder=self.document.folder))
        for extra in (None, *self.chosen_extras(tables.extras)):
            tables.add_to(needs, tables.requirements(extra))
        usual = tables.groups if tables.uv.default_groups == "all" else tables.uv.default_groups
        for group in self.chosen_groups(tables.groups, usual):
            tables.add_to(needs, tables.group(group))
        if tables.hides_its_dependencies:
            needs.unbuilt.append(unknown_requirements(tables.name or self.document.folder.name))
        needs.own_name = tables.name
        return needs
