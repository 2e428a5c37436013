"""Operators, built-in functions and methods on plain data. These really run, so each is harmless and bounded.

Their arguments have been taken out of their Boxes, and may hold stand-ins such as UNKNOWN and Maybe.
"""

import ast
import itertools
import math
import operator
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from libclash.engine.imports.values import (
    GAP,
    LONGEST,
    MOST_OPTIONS,
    UNKNOWN,
    Maybe,
    OneOf,
    Opaque,
    is_plain,
    maybe,
    one_of,
    options_of,
)

_WIDE_FIELD = re.compile(r"\d{4}|\*|\{[^}]*[.\[{]")


def _format(template: Any, /, *args: Any, **keywords: Any) -> Any:
    return UNKNOWN if _WIDE_FIELD.search(template) else template.format(*args, **keywords)


def _modulo(left: Any, right: Any) -> Any:
    return UNKNOWN if isinstance(left, str | bytes) and _WIDE_FIELD.search(str(left)) else left % right


def _on_small_numbers(function: Callable[[int, int], Any]) -> Callable[[Any, Any], Any]:
    def guarded(left: Any, right: Any) -> Any:
        return function(left, right) if type(left) is type(right) is int and 0 <= right <= 64 else UNKNOWN

    return guarded


def _range(*bounds: int) -> list[Any]:
    numbers = range(*bounds)
    return list(numbers) if len(numbers[:LONGEST]) < LONGEST else [GAP]


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: _on_small_numbers(operator.mul),
    ast.Pow: _on_small_numbers(operator.pow),
    ast.LShift: _on_small_numbers(operator.lshift),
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
}
_ORDERINGS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)

BUILTINS: dict[str, Callable[..., Any]] = {
    "str": lambda value="": str(value) if isinstance(value, str | int | PurePosixPath) else UNKNOWN,
    "int": int,
    "len": len,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "min": min,
    "max": max,
    "sorted": sorted,
    "range": _range,
    "zip": lambda *columns: list(zip(*columns, strict=False)),
}

_READING_METHODS = {
    str: "startswith endswith lower upper casefold strip lstrip rstrip split rsplit partition rpartition replace join "
    "find removeprefix removesuffix isdigit splitlines",
    list: "index count",
    tuple: "index count",
    set: "union intersection difference",
    PurePosixPath: "joinpath with_name with_suffix as_posix",
}
_METHODS: dict[type, frozenset[str]] = {kind: frozenset(names.split()) for kind, names in _READING_METHODS.items()}
PATH_ATTRIBUTES = frozenset({"parent", "parents", "name", "stem", "suffix", "parts"})


def for_each_option(function: Callable[..., Any], *args: Any) -> Any:
    """Call a function with each combination of its arguments' options, and return any of the results."""
    if OneOf not in map(type, args):
        return function(*args)
    choices = [options_of(arg) for arg in args]
    if math.prod(map(len, choices)) > MOST_OPTIONS * MOST_OPTIONS:
        return UNKNOWN
    return one_of(itertools.starmap(function, itertools.product(*choices)))


def attempt(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """Call a harmless function if its arguments are all known. If it raises, the result is UNKNOWN."""

    def call(*chosen: Any) -> Any:
        if not is_plain((chosen, keywords)):
            return UNKNOWN
        try:
            result = function(*chosen, **keywords)
        except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError):
            return UNKNOWN
        return UNKNOWN if isinstance(result, str | bytes | list | tuple) and len(result) > LONGEST else result

    return for_each_option(call, *args)


def operate(operation: ast.AST, *operands: Any) -> Any:
    if isinstance(operation, _ORDERINGS) and all(type(operand) is tuple for operand in operands):
        operands = _deciding_parts(*operands)
    function = _OPERATORS.get(type(operation))
    return attempt(function, *operands) if function else UNKNOWN


def _deciding_parts(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, Any]:
    """Return what decides the order of two tuples. So `(3, 11, UNKNOWN) >= (3, 9)` is known."""
    if Maybe in map(type, left + right):
        return UNKNOWN, UNKNOWN
    for position, (first, second) in enumerate(zip(left, right, strict=False)):
        if first is UNKNOWN and second == 0 and position + 1 == len(right) < len(left):
            return 1, 0  # No number in a version is below 0, and the longer tuple wins a tie.
        if not is_plain((first, second)) or first != second:
            return first, second
    return len(left), len(right)


def contains(container: Any, item: Any) -> Any:
    """Return `item in container`, or UNKNOWN."""
    if not is_plain(item) or not isinstance(container, list | tuple | set | frozenset | dict):
        return attempt(operator.contains, container, item)
    if type(container) is dict:
        container = [Maybe(key) if type(value) is Maybe else key for key, value in container.items()]
    known = [each for each in container if not isinstance(each, Opaque | tuple | list | dict) or is_plain(each)]
    if item in known:
        return True
    return False if len(known) == len(container) else UNKNOWN


def items_of(content: Any) -> list[Any]:
    """Return what iterating over a value gives. Any of the items may be a Maybe, and GAP if nothing is known."""
    if type(content) is dict:
        return [maybe(key) if type(value) is Maybe else key for key, value in content.items()]
    if isinstance(content, set | frozenset):
        return [*sorted((item for item in content if item is not GAP), key=repr), *[GAP] * (GAP in content)]
    return list(content) if isinstance(content, list | tuple | str) else [GAP]


def subscript(content: Any, key: Any) -> Any:
    """Return `content[key]`, or UNKNOWN. The content's items may be of any kind."""
    if isinstance(content, Opaque) or not is_plain(key):
        return UNKNOWN
    if isinstance(content, list | tuple) and Maybe in map(type, content):
        # Only the items before the first doubtful one have known positions.
        if type(key) is not int or key < 0:
            return UNKNOWN
        content = list(itertools.takewhile(lambda item: type(item) is not Maybe, content))
    try:
        found = content[key]
    except (TypeError, ValueError, LookupError):
        return UNKNOWN
    return UNKNOWN if type(found) is Maybe else found


def path_attribute(path: PurePosixPath, name: str) -> Any:
    return tuple(path.parents) if name == "parents" else getattr(path, name)


def method(receiver: Any, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    """Call a method that changes nothing. Return UNKNOWN for any other."""
    kind = str if isinstance(receiver, str) else type(receiver)
    if name in _METHODS.get(kind, ()):
        return attempt(lambda own, /, *rest, **named: getattr(own, name)(*rest, **named), receiver, *args, **keywords)
    if kind is str and name == "format":
        return attempt(_format, receiver, *args, **keywords)
    return UNKNOWN
