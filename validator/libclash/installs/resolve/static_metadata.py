"""What a local project requires, as far as its files tell without a build."""

import contextlib
import copy
import re
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from libclash.support.files import decode_text

UNKNOWN_VERSION = "9999"
"""Other packages mostly ask for a lowest version, and this meets every one."""
_ROOT = re.compile(r"\{root(:parent)*:uri\}|file:///?\$\{PROJECT_ROOT\}")


class Static(NamedTuple):
    tables: dict[str, Any]
    """A pyproject.toml whose `[project]` has nothing dynamic."""
    is_complete: bool
    """False if only a build could tell its requirements."""


def made_static(tables: dict[str, Any], folder: Path, name: str) -> Static:
    """Return a folder's pyproject.toml, with what setuptools, hatch or Poetry would fill in."""
    tables = copy.deepcopy(tables)
    project = tables.setdefault("project", {"dynamic": ["dependencies", "optional-dependencies"]})
    dynamic = project.pop("dynamic", [])
    project.setdefault("name", name)
    project.setdefault("version", UNKNOWN_VERSION)
    is_complete = True
    if "dependencies" in dynamic or "optional-dependencies" in dynamic:
        lists = _lists_of_back_ends(tables.get("tool", {}), folder)
        is_complete = "dependencies" not in dynamic or None in lists
        project.setdefault("dependencies", lists.pop(None, []))
        project.setdefault("optional-dependencies", lists)
    with contextlib.suppress(AttributeError, TypeError):  # Whoever reads the tables names what is wrong with them.
        for specs in (project.get("dependencies", []), *project.get("optional-dependencies", {}).values()):
            specs[:] = [_with_root(spec, folder) for spec in specs]
    return Static(tables, is_complete)


def version_within(bounds: SpecifierSet) -> str | None:
    """Return a version that meets the bounds, for a project whose own only a build could tell."""
    named = [bound.version.removesuffix(".*") for bound in bounds]
    just_above = [f"{Version(version).base_version}.1" for version in named]
    return max(bounds.filter(["0", *named, *just_above], prereleases=True), key=Version, default=None)


def _with_root(spec: str, folder: Path) -> str:
    """Fill in the project's folder, which hatch writes as `{root:uri}` and PDM as `file:///${PROJECT_ROOT}`."""
    return _ROOT.sub(lambda root: folder.absolute().as_uri() + "/.." * root[0].count(":parent"), spec)


def _lists_of_back_ends(tools: dict[str, Any], folder: Path) -> dict[str | None, list[str]]:
    """Return the requirements by extra. Those of no extra are under None."""
    lists: dict[str | None, list[str]] = {}
    with contextlib.suppress(OSError, AttributeError, TypeError, KeyError, ValueError):
        setuptools = tools.get("setuptools", {}).get("dynamic", {})
        hatch = tools.get("hatch", {}).get("metadata", {}).get("hooks", {}).get("requirements_txt", {})
        files = {extra: entry["file"] for extra, entry in setuptools.get("optional-dependencies", {}).items()}
        files |= hatch.get("optional-dependencies", {})
        if main := setuptools.get("dependencies", {}).get("file") or hatch.get("files"):
            files[None] = main
        for extra, names in files.items():
            lists[extra] = _lines_of([folder / name for name in ([names] if isinstance(names, str) else names)])
        if "dependencies" in tools.get("poetry", {}):
            lists |= _lists_of_poetry(tools["poetry"], folder)
    return lists


def _lines_of(paths: list[Path]) -> list[str]:
    lines = (line for path in paths for line in decode_text(path.read_bytes()).splitlines())
    return [text for line in lines if (text := re.sub(r"(^|\s)#.*", "", line).strip()) and not text.startswith("-")]


def _lists_of_poetry(table: dict[str, Any], folder: Path) -> dict[str | None, list[str]]:
    lists: dict[str | None, list[str]] = {None: []}
    for name, constraints in table["dependencies"].items():
        for constraint in constraints if isinstance(constraints, list) else [constraints]:
            if name == "python":
                continue
            requirement = poetry_requirement(name, constraint, folder)
            if not isinstance(constraint, dict) or not constraint.get("optional"):
                lists[None].append(requirement)
            for extra, names in table.get("extras", {}).items():
                if canonicalize_name(name) in map(canonicalize_name, names):
                    lists.setdefault(extra, []).append(requirement)
    return lists


def poetry_requirement(name: str, constraint: str | dict[str, Any], folder: Path) -> str:
    """Return an entry of Poetry's in standard notation. A ValueError says that it cannot be read."""
    from poetry.core.factory import Factory  # Slow to import.

    table = {"version": constraint} if isinstance(constraint, str) else constraint
    try:
        # With no version and no source, it gives the extras and the marker.
        conditions = {key: table[key] for key in ("extras", "markers", "python", "platform") if key in table}
        requirement = Requirement(Factory.create_dependency(name, conditions | {"version": "*"}).to_pep_508())
        if "git" in table:
            requirement.url = "git+" + re.sub(r"^(\w+@[\w.-]+):", r"ssh://\1/", table["git"])
        elif "url" in table or "path" in table or "file" in table:
            requirement.url = table.get("url") or (folder / (table.get("path") or table["file"])).resolve().as_uri()
        else:
            requirement.specifier &= poetry_specifier(table.get("version", "*"))
    except Exception as error:  # poetry-core lets the errors of its own parser through.
        raise ValueError(str(error).partition("\n")[0]) from None
    return str(requirement)


def poetry_specifier(constraint: str) -> str:
    """Return Poetry's `^1.2` or `~1.2` in standard notation. `^1 || ^3` has none, and becomes the range around both."""
    from poetry.core.constraints.version import VersionUnion, parse_constraint  # Slow to import.

    parsed: Any = parse_constraint(constraint)
    if parsed.is_any():
        return ""
    if isinstance(parsed, VersionUnion) and "||" in str(parsed):
        lowest = parsed.ranges[0].min
        highest = parsed.ranges[-1]
        clauses = [f">={lowest}"] if lowest else []
        if highest.max:
            clauses.append(f"{'<=' if highest.include_max else '<'}{highest.max}")
        return ",".join(clauses)
    text = str(parsed)
    return f"=={text}" if text[0].isdigit() else text
