"""Python source that bears on a repair: code that opens a library by name, and code that must add a DLL directory."""

import ast
import io
import re
import tokenize
import warnings

from libclash.commands.fix.plan import RefusedError
from libclash.engine.imports.loader_calls import OPENERS

_OPENERS = OPENERS | {"LoadLibraryA", "LoadLibraryExA", "LoadLibraryEx", "_dlopen"}
_ADD_DLL_DIRECTORY = """\
import os as _libclash_os
_libclash_os.add_dll_directory(
    _libclash_os.path.abspath(_libclash_os.path.join(_libclash_os.path.dirname(__file__), {route!r}))
)
del _libclash_os
"""
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def _parse(source: bytes) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def line_that_opens(source: bytes, name: str) -> int | None:
    """Return the line of a string that names a library, where a call that opens libraries could use that string.

    This reaches inside functions, which the simulation of imports does not.
    """
    if not any(opener.encode() in source for opener in _OPENERS):
        return None
    tree = _parse(source)
    if tree is None:
        return None
    functions = [node for node in ast.walk(tree) if isinstance(node, _Function)]
    ends_with_name = re.compile(rf"(^|[/\\]){re.escape(name)}$")
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and ends_with_name.search(node.value):
            scope = _outermost_function_at(node.lineno, functions) or tree
            if any(map(_opens_something, (scope, *_related(scope, functions)))):
                return node.lineno
    return None


def _outermost_function_at(line: int, functions: list[_Function]) -> _Function | None:
    for function in functions:
        if function.lineno <= line <= (function.end_lineno or 0):
            return function
    return None


def _names_called(scope: ast.AST) -> set[str]:
    callees = (node.func for node in ast.walk(scope) if isinstance(node, ast.Call))
    return {getattr(callee, "attr", None) or getattr(callee, "id", "") for callee in callees}


def _opens_something(scope: ast.AST) -> bool:
    return not _OPENERS.isdisjoint(_names_called(scope))


def _related(scope: ast.AST, functions: list[_Function]) -> list[_Function]:
    """Return the functions that a function calls, or is called by: one may find the path and another open it."""
    called = _names_called(scope)
    own_name = getattr(scope, "name", None)
    return [function for function in functions if function.name in called or own_name in _names_called(function)]


def adding_dll_directory(source: bytes, route: str) -> bytes:
    """Return the source with a call to `os.add_dll_directory` before its first statement."""
    tree = _parse(source)
    if tree is None:
        raise RefusedError("it does not parse as Python")
    first = _first_statement(tree)
    if first and first.col_offset:
        raise RefusedError("its first statement shares a line with its preamble")
    encoding, _ = tokenize.detect_encoding(io.BytesIO(source).readline)
    lines = io.StringIO(source.decode(encoding), newline="").readlines()
    position = len(lines)
    if first:
        decorators = getattr(first, "decorator_list", ())
        position = min(node.lineno for node in (first, *decorators)) - 1
    before = "".join(lines[:position])
    after = "".join(lines[position:])
    added = _ADD_DLL_DIRECTORY.format(route=route)
    if before and not before.endswith(("\r", "\n")):
        added = "\n" + added
    if b"\r\n" in source:
        added = added.replace("\n", "\r\n")
    return (before + added + after).encode(encoding)


def _first_statement(tree: ast.Module) -> ast.stmt | None:
    """Return the first statement after the docstring and the `__future__` imports, which must stay on top."""
    statements = tree.body
    if ast.get_docstring(tree) is not None:
        statements = statements[1:]
    for statement in statements:
        is_future_import = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
        if not is_future_import:
            return statement
    return None
