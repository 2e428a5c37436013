"""How a package's own source uses one of its modules."""

import ast
import contextlib
import enum
import re
import warnings
from collections.abc import Iterator

from libclash.packages.sources.package import Package

_LARGEST_SOURCE = 1 << 20
_ASKS_FOR_THE_TARGET = re.compile(r"version_info|sys\.platform|os\.name|platform\.system|\bPY[23]\d*\b")


class Guard(enum.Enum):
    NONE = enum.auto()
    TRY = enum.auto()
    """The importer goes on without the module."""
    TARGET = enum.auto()
    """A test of the platform or the Python decides."""


def guards_of(module: str, package: Package) -> set[Guard]:
    """Return the innermost guard of each import that the package makes of a module."""
    name = module.rpartition(".")[2]
    return {guard for tree in _sources_with(name, package) for guard in _guards_in(tree, name)}


def names_the_file_of(module: str, package: Package) -> bool:
    return any(_sources_with(f"{module.rpartition('.')[2]}.py", package))


def _guards_in(tree: ast.AST, name: str) -> Iterator[Guard]:
    pending = [(tree, Guard.NONE)]
    while pending:
        node, guard = pending.pop()
        if name in _imported_by(node):
            yield guard
        pending += ((child, _guard_around(child, node) or guard) for child in ast.iter_child_nodes(node))


def _guard_around(child: ast.AST, parent: ast.AST) -> Guard | None:
    match parent:
        case ast.Try(body, handlers) if child in body:
            survives = any(not isinstance(handler.body[-1], ast.Raise) for handler in handlers)
            return Guard.TRY if survives else None
        case ast.With(items) if any("suppress(" in ast.unparse(item) for item in items):
            return Guard.TRY
        case ast.If(test) if _ASKS_FOR_THE_TARGET.search(ast.unparse(test)):
            return Guard.TARGET
    return None


def _imported_by(node: ast.AST) -> list[str]:
    """Return the parts of the names that a statement or a call imports."""
    match node:
        case ast.Import(aliases) | ast.ImportFrom(_, aliases):
            names = [getattr(node, "module", None) or "", *(alias.name for alias in aliases)]
            return ".".join(names).split(".")
        case ast.Call(ast.Name("import_module") | ast.Attribute(_, "import_module"), [ast.Constant(str(dotted)), *_]):
            return dotted.split(".")
    return []


def _sources_with(word: str, package: Package) -> Iterator[ast.Module]:
    for path, member in package.files.items():
        is_for_users = not {"test", "tests"}.intersection(path.split("/"))
        if path.endswith(".py") and is_for_users and package.store.facts(member).size <= _LARGEST_SOURCE:
            source = package.store.python_source(member)
            if word.encode() in source:
                with (
                    contextlib.suppress(SyntaxError, ValueError, RecursionError),
                    warnings.catch_warnings(action="ignore"),
                ):
                    yield ast.parse(source)
