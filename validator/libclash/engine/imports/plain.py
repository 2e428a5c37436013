"""Operators, builtins and methods on plain data. These really run, so each is harmless and bounded."""

import ast
import operator
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from libclash.engine.imports.values import LONGEST, UNKNOWN, Opaque, is_plain, items, truth

_WIDE_FIELD = re.compile(r"\d{4}|\*|\{[^}]*[.\[{]")


def _format(template: Any, *args: Any, **keywords: Any) -> Any:
    return UNKNOWN if _WIDE_FIELD.search(template) else template.format(*args, **keywords)


def _modulo(left: Any, right: Any) -> Any:
    return UNKNOWN if isinstance(left, str | bytes) and _WIDE_FIELD.search(str(left)) else left % right


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Div: operator.truediv,
    ast.Mod: _modulo,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.USub: operator.neg,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, container: item in container,
    ast.NotIn: lambda item, container: item not in container,
}

_BUILTINS: dict[str, Callable[..., Any]] = {
    "str": str,
    "int": int,
    "bool": bool,
    "len": len,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "min": min,
    "max": max,
    "sorted": sorted,
    "range": lambda *bounds: list(range(*bounds)[:LONGEST]),
    "zip": lambda *columns: list(zip(*columns, strict=False)),
}

_METHOD_NAMES = {
    str: "startswith endswith lower upper casefold strip lstrip rstrip split rsplit partition rpartition replace join "
    "find removeprefix removesuffix isdigit",
    list: "index count copy",
    set: "add discard update copy union",
    PurePosixPath: "joinpath with_name with_suffix as_posix",
}
_METHODS: dict[type, frozenset[str]] = {kind: frozenset(names.split()) for kind, names in _METHOD_NAMES.items()}
PATH_ATTRIBUTES = frozenset({"parent", "parents", "name", "stem", "suffix", "parts"})


def attempt(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """Call a harmless function if its arguments are all known."""
    if not is_plain((args, keywords)):
        return UNKNOWN
    try:
        result = function(*args, **keywords)
    except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError):
        return UNKNOWN
    return UNKNOWN if isinstance(result, str | bytes | list | tuple) and len(result) > LONGEST else result


def operate(operation: ast.AST, *operands: Any) -> Any:
    if isinstance(operation, ast.Is | ast.IsNot):
        is_same = _is_same(*operands)
        return UNKNOWN if is_same is None else is_same is isinstance(operation, ast.Is)
    if isinstance(operation, ast.Add) and all(type(operand) is list and len(operand) < LONGEST for operand in operands):
        return operands[0] + operands[1]
    function = _OPERATORS.get(type(operation))
    return attempt(function, *operands) if function else UNKNOWN


def _is_same(left: Any, right: Any) -> bool | None:
    """Return `left is right`, or None if that is unknown."""
    if truth(left) is not None and truth(right) is not None:
        return left is right
    # Whatever a name of another package stands for, it is not None.
    has_a_name = any(isinstance(operand, Opaque) and operand is not UNKNOWN for operand in (left, right))
    return False if has_a_name and (left is None or right is None) else None


def subscript(container: Any, key: Any) -> Any:
    if isinstance(container, Opaque) or not is_plain(key):
        return UNKNOWN
    try:
        return container[key]
    except (TypeError, ValueError, LookupError):
        return UNKNOWN


def builtin(name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    if name in _BUILTINS:
        return attempt(_BUILTINS[name], *args, **keywords)
    sequence = items(args[0]) if args else []
    if sequence is None:
        return UNKNOWN
    if name in ("any", "all"):
        return _any_or_all(sequence, decisive=name == "any")
    if name == "next":
        return (sequence + args[1:] + [UNKNOWN])[0]
    if name == "enumerate":
        return list(enumerate(sequence))
    shapes = {"list": sequence, "iter": sequence, "tuple": tuple(sequence), "reversed": sequence[::-1]}
    return shapes.get(name, UNKNOWN)


def _any_or_all(sequence: list[Any], *, decisive: bool) -> Any:
    """`decisive` is the truth of which one item settles the answer."""
    truths = [truth(item) for item in sequence]
    if decisive in truths:
        return decisive
    return UNKNOWN if None in truths else not decisive


def path_attribute(path: PurePosixPath, name: str) -> Any:
    return list(path.parents) if name == "parents" else getattr(path, name)


def method(receiver: Any, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    if name in _METHODS.get(type(receiver), ()):
        return attempt(lambda own, *rest: getattr(own, name)(*rest, **keywords), receiver, *args)
    if type(receiver) is str and name == "format":
        return attempt(_format, receiver, *args, **keywords)
    if type(receiver) is list and args and len(receiver) < LONGEST and name in ("append", "extend", "insert"):
        at = args[0] if name == "insert" and type(args[0]) is int else len(receiver)
        added = items(args[0]) if name == "extend" else args[-1:]
        receiver[at:at] = [UNKNOWN] if added is None else added
        return None
    if type(receiver) is dict and name in ("items", "keys", "values"):
        return list(getattr(receiver, name)())
    if type(receiver) is dict and name == "get" and args and isinstance(args[0], str | int):
        return receiver.get(*args[:2])
    return UNKNOWN
