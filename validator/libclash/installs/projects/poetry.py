"""Poetry's own tables in `pyproject.toml`. poetry-core turns its notation into standard requirements."""

import re
from typing import Any

import msgspec
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from libclash.installs.projects import direct_references
from libclash.installs.projects.document import Document, error_at
from libclash.installs.projects.model import Manifest, Needs, PipNeed, parse_requirement
from libclash.installs.projects.pyproject import Member, ProjectWalk, add_requirement
from libclash.model.platforms import Platform
from libclash.model.request import Request
from libclash.model.results import Location
from libclash.model.terms import Tool
from libclash.support.errors import LibclashError

Constraint = str | dict[str, Any]
Dependencies = dict[str, str | dict[str, Any] | list[dict[str, Any]]]


class _Group(msgspec.Struct):
    dependencies: Dependencies = {}


class _Source(msgspec.Struct):
    name: str
    url: str = ""
    priority: str = "primary"


class _Table(msgspec.Struct, rename="kebab"):
    dependencies: Dependencies = {}
    dev_dependencies: Dependencies = {}
    group: dict[str, _Group] = {}
    extras: dict[str, list[str]] = {}
    source: list[_Source] = []


def alternatives(constraints: Constraint | list[dict[str, Any]]) -> list[Constraint]:
    return [*constraints] if isinstance(constraints, list) else [constraints]


def specifier_of(constraint: str) -> SpecifierSet:
    """Return Poetry's `^1.2` or `~1.2` in standard notation. `^1 || ^3` has none, and becomes the range around both."""
    from poetry.core.constraints.version import VersionUnion, parse_constraint  # Slow to import.

    parsed: Any = parse_constraint(constraint)
    if parsed.is_any():
        return SpecifierSet()
    if isinstance(parsed, VersionUnion) and "||" in str(parsed):
        lowest = parsed.ranges[0].min
        highest = parsed.ranges[-1]
        clauses = [f">={lowest}"] if lowest else []
        if highest.max:
            clauses.append(f"{'<=' if highest.include_max else '<'}{highest.max}")
        return SpecifierSet(",".join(clauses))
    text = str(parsed)
    return SpecifierSet(f"=={text}" if text[0].isdigit() else text)


def need_of(name: str, constraint: Constraint, location: Location) -> PipNeed:
    from poetry.core.factory import Factory  # Slow to import.

    table = {"version": constraint} if isinstance(constraint, str) else constraint
    try:
        # With no version and no source, it gives the extras and the marker.
        conditions = {key: table[key] for key in ("extras", "markers", "python", "platform") if key in table}
        requirement = parse_requirement(
            Factory.create_dependency(name, conditions | {"version": "*"}).to_pep_508(), location
        )
        url = f"git+{table['git']}" if "git" in table else table.get("url") or table.get("path")
        requirement.url = msgspec.convert(url, str | None)
        if not requirement.url:
            requirement.specifier = specifier_of(table.get("version", "*"))
    except LibclashError:
        raise
    except Exception as error:  # poetry-core lets the errors of its own parser through.
        cause = str(error).partition("\n")[0]
        raise error_at(location, f"the requirement {name} cannot be read: {cause}") from None
    return PipNeed(requirement, location)


class PoetryProject(Manifest):
    tool = Tool.POETRY

    def __init__(self, document: Document, request: Request) -> None:
        super().__init__(document, request)
        self.refuse_choices(extras=False, groups=False)
        self._member = Member(document)
        self._table = document.shaped(document.toml["tool"]["poetry"], _Table)
        self._groups = {canonicalize_name(name): group.dependencies for name, group in self._table.group.items()}
        if self._table.dev_dependencies:
            self._groups[canonicalize_name("dev")] = self._table.dev_dependencies
        self.require_known("extra", request.extras, [*self._member.extras, *self._table.extras])
        self.require_known("group", request.groups, ["main", *self._member.groups, *self._groups])
        self.require_python(self._member.project.requires_python)
        if "python" in self._table.dependencies:
            self.requires_python &= self._need("python", self._table.dependencies["python"]).requirement.specifier

    def _need(self, name: str, constraint: Any) -> PipNeed:
        location = self.document.find(rf"""^\s*["']?{re.escape(name)}["']?\s*=""", after=r"^\[tool\.poetry\..*depend")
        return need_of(name, constraint, location)

    def needs(self, platform: Platform) -> Needs:
        needs = Needs()
        self._add_indexes(needs)
        member = self._member
        walk = ProjectWalk(needs, member)
        has_standard_list = bool(member.project.dependencies)
        for extra in (None, *map(canonicalize_name, self.request.extras)):
            walk.add_needs(member, member.requirements(extra), None)
        # Beside a standard list, Poetry's table only says more of the packages in that.
        listed = {need.name for need in needs.pip} if has_standard_list else None
        self._add_table(needs, self._table.dependencies, listed)
        for group in map(canonicalize_name, self.request.groups):
            walk.add_needs(member, member.group(group), None)
            self._add_table(needs, self._groups.get(group, {}), None)
        return needs

    def _add_indexes(self, needs: Needs) -> None:
        """A primary source takes the place of the usual index."""
        sources = [source for source in self._table.source if source.priority != "explicit"]
        urls = [self._url(source) for source in sources if source.url]
        keeps_the_usual = any(not source.url for source in sources)
        if urls and not keeps_the_usual and any(source.priority in ("primary", "default") for source in sources):
            needs.indexes.default = urls.pop()
        needs.indexes.extra = urls
        needs.indexes.merged = True

    def _url(self, source: _Source) -> str:
        return direct_references.as_url(source.url, self.document.folder)

    def _add_table(self, needs: Needs, table: Dependencies, only: set[str] | None) -> None:
        chosen = set(map(canonicalize_name, self.request.extras))
        extras = (names for extra, names in self._table.extras.items() if canonicalize_name(extra) in chosen)
        wanted = {canonicalize_name(name) for names in extras for name in names}
        urls = {source.name: self._url(source) for source in self._table.source if source.url}
        for name, constraints in table.items():
            if name == "python" or (only is not None and canonicalize_name(name) not in only):
                continue
            for constraint in alternatives(constraints):
                details = constraint if isinstance(constraint, dict) else {}
                need = self._need(name, constraint)
                if not details.get("optional") or need.name in wanted:
                    need = PipNeed(need.requirement, need.location, index=urls.get(str(details.get("source"))))
                    add_requirement(needs, need, self.document.folder)
