"""Which `except` clause of a `try` takes an error."""

import ast
import builtins

from libclash.engine.imports.values import last_name

_LOAD_ERRORS = frozenset(
    {"Exception", "BaseException", "ImportError", "OSError", "WindowsError", "FileNotFoundError", "EnvironmentError"}
)


def _names(handler: ast.ExceptHandler) -> list[str]:
    caught = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    return [last_name(exception) for exception in caught]


def for_load_errors(node: ast.Try) -> ast.ExceptHandler | None:
    """Return the clause that takes the error of an import or of ctypes."""
    return next((handler for handler in node.handlers if any(map(_may_be_a_load_error, _names(handler)))), None)


def _may_be_a_load_error(name: str) -> bool:
    return name in _LOAD_ERRORS or _is_a_constant(name)


def _is_a_constant(name: str) -> bool:
    """A name in capitals, such as `IMPORT_ERRORS`, holds classes that were chosen elsewhere."""
    return name.isupper()


def for_error(node: ast.Try, error_name: str) -> ast.ExceptHandler | None:
    for handler in node.handlers:
        if any(_may_catch(name, error_name) for name in _names(handler)):
            return handler
    return None


def _may_catch(handler_name: str, error_name: str) -> bool:
    """The bases of a package's own exception are unknown, so any clause may take it."""
    raised = _builtin_exception(error_name)
    if raised is None or _is_a_constant(handler_name):
        return True
    caught = _builtin_exception(handler_name)
    return caught is not None and issubclass(raised, caught)


def _builtin_exception(name: str) -> type[BaseException] | None:
    found = OSError if name == "WindowsError" else getattr(builtins, name, None)
    return found if isinstance(found, type) and issubclass(found, BaseException) else None


def ends_by_raising(handler: ast.ExceptHandler) -> bool:
    """Whether a clause always raises. One that may leave before its last line can still recover."""
    leaves_early = any(isinstance(node, ast.Return | ast.Continue | ast.Break) for node in ast.walk(handler))
    last = handler.body[-1]
    return (isinstance(last, ast.Raise) or is_exit(last)) and not leaves_early


def is_exit(statement: ast.stmt) -> bool:
    """Whether a statement ends the process."""
    match statement:
        case ast.Expr(ast.Call(ast.Name("exit") | ast.Attribute(ast.Name("sys" | "os"), "exit" | "_exit"))):
            return True
    return False
