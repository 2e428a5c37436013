"""A stored JSON report -> Report. It may come from a stranger's pull request, so every value is checked."""

import dataclasses
import enum
import functools
import json
import sys
import types
import typing
from pathlib import Path
from typing import Any

from libclash.errors import UsageError
from libclash.files import decode_text
from libclash.results import SCHEMA, Report

MOST_BYTES = 64 * 1024 * 1024
_KINDS = {str: "a string", bool: "true or false", int: "a whole number", float: "a number"}


class _MisfitError(Exception):
    """A value is not what its field holds. The message never quotes the value."""


def read(path: Path) -> Report:
    """`-` is standard input. Keys that this version does not know are ignored."""
    name = "standard input" if str(path) == "-" else str(path)
    try:
        with open(sys.stdin.fileno(), "rb", closefd=False) if str(path) == "-" else path.open("rb") as stream:
            data = stream.read(MOST_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from error
    if len(data) > MOST_BYTES:
        raise UsageError(f"{name} is too large for a report: the limit is {MOST_BYTES >> 20} MiB")
    try:
        document = json.loads(decode_text(data))
    except (ValueError, RecursionError) as error:
        cause = "it is empty" if not data.strip() else error
        raise UsageError(f"{name} is not a JSON report ({cause}). Write one with --report json=PATH.") from error
    schema = document.get("schema") if isinstance(document, dict) else None
    if type(schema) is not int or schema < 1:
        raise UsageError(f"{name} is not a libclash report: it has no schema number")
    if schema > SCHEMA:
        raise UsageError(f"{name} is in report schema {schema}, which needs a newer libclash")
    try:
        return typing.cast(Report, _convert(document, Report, ""))
    except _MisfitError as error:
        raise UsageError(f"{name} is not a valid libclash report: {error}") from None


def _convert(value: Any, kind: Any, where: str) -> Any:
    if type(value) is kind or (kind is float and type(value) is int):
        return value
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if value is None else _convert(value, arguments[0], where)
    if origin is tuple:
        if not isinstance(value, list):
            raise _MisfitError(f"{where} must be a list")
        return tuple(_convert(item, arguments[0], f"{where}[{index}]") for index, item in enumerate(value))
    if origin is not None or dataclasses.is_dataclass(kind):
        if not isinstance(value, dict):
            raise _MisfitError(f"{where} must be an object")
        if origin is not None:
            return {key: _convert(item, arguments[1], f"a value of {where}") for key, item in value.items()}
        return _record(value, kind, f"{where}." if where else "")
    if issubclass(kind, enum.Enum):
        if value not in (choices := [member.value for member in kind]):
            raise _MisfitError(f"{where} must be one of {', '.join(choices)}")
        return kind(value)
    raise _MisfitError(f"{where} must be {_KINDS[kind]}")


@functools.cache
def _fields(kind: Any) -> list[tuple[str, Any, bool]]:
    """Each field's name and type, and whether it is required."""
    hints = typing.get_type_hints(kind)
    return [
        (field.name, hints[field.name], field.default is field.default_factory is dataclasses.MISSING)
        for field in dataclasses.fields(kind)
    ]


def _record(given: dict[str, Any], kind: Any, where: str) -> Any:
    values = {}
    for name, hint, required in _fields(kind):
        if name in given:
            values[name] = _convert(given[name], hint, where + name)
        elif required:
            raise _MisfitError(f"{where}{name} is missing")
    return kind(**values)
