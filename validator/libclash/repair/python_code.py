"""Python source that bears on a repair: code that opens a library by name, and code that must add a DLL directory."""

import ast
import io
import re
import tokenize
import warnings
from collections.abc import Iterator

from libclash.imports.loader_calls import OPENERS
from libclash.repair.plan import RefusedError

_OPENERS = OPENERS | {"LoadLibraryA", "LoadLibraryExA", "LoadLibraryEx", "_dlopen"}
_ADD_DLL_DIRECTORY = """\
import os as _libclash_os
_libclash_os.add_dll_directory(
    _libclash_os.path.abspath(_libclash_os.path.join(_libclash_os.path.dirname(__file__), {route!r}))
)
del _libclash_os
"""


def _parse(source: bytes) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def line_that_opens(source: bytes, name: str) -> int | None:
    """The line of a string that names a library, where a call that opens libraries could use that string.

    This reaches inside functions, which the simulation of imports does not.
    """
    tree = _parse(source) if any(opener.encode() in source for opener in _OPENERS) else None
    if tree is None:
        return None
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    naming = re.compile(rf"(^|[/\\]){re.escape(name)}$")
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and naming.search(node.value):
            around = [one for one in functions if one.lineno <= node.lineno <= (one.end_lineno or 0)]
            scope: ast.AST = around[0] if around else tree
            if any(map(_opens_something, (scope, *_related(scope, functions)))):
                return node.lineno
    return None


def _called(scope: ast.AST) -> set[str]:
    callees = (node.func for node in ast.walk(scope) if isinstance(node, ast.Call))
    return {getattr(callee, "attr", None) or getattr(callee, "id", "") for callee in callees}


def _opens_something(scope: ast.AST) -> bool:
    return not _OPENERS.isdisjoint(_called(scope))


def _related(scope: ast.AST, functions: list[ast.FunctionDef | ast.AsyncFunctionDef]) -> Iterator[ast.AST]:
    """The functions that a function calls, or is called by: one may find the path and another open it."""
    called, name = _called(scope), getattr(scope, "name", None)
    return (one for one in functions if one.name in called or name in _called(one))


def adding_dll_directory(source: bytes, route: str) -> bytes:
    """Put the call before the module's first statement, but after its docstring and its `__future__` imports."""
    tree = _parse(source)
    if tree is None:
        raise RefusedError("it does not parse as Python")
    body = tree.body[ast.get_docstring(tree) is not None :]
    first = next((one for one in body if not (isinstance(one, ast.ImportFrom) and one.module == "__future__")), None)
    if first and first.col_offset:
        raise RefusedError("its first statement shares a line with its preamble")
    encoding, _ = tokenize.detect_encoding(io.BytesIO(source).readline)
    lines = io.StringIO(source.decode(encoding), newline="").readlines()
    at = min(one.lineno for one in (first, *getattr(first, "decorator_list", ()))) - 1 if first else len(lines)
    before, added = "".join(lines[:at]), _ADD_DLL_DIRECTORY.format(route=route)
    added = ("\n" if before[-1:] not in "\r\n" else "") + added
    return (before + added.replace("\n", "\r\n" if b"\r\n" in source else "\n") + "".join(lines[at:])).encode(encoding)
