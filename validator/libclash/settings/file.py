"""Reading `libclash.toml`, or `[tool.libclash]` in `pyproject.toml`."""

import dataclasses
import enum
import tomllib
import types
import typing
from pathlib import Path
from typing import Any

from libclash.errors import UsageError, suggestion
from libclash.files import decode_text
from libclash.settings import FORMAT_VERSION, Settings


def find(start: Path) -> Settings:
    """Use the nearest settings at or above `start`, up to the root of its repository."""
    for folder in (start.absolute(), *start.absolute().parents):
        for name in ("libclash.toml", "recipe/libclash.toml", "pyproject.toml"):
            if (folder / name).is_file() and (table := _table(folder / name)) is not None:
                return _settings(table, folder / name)
        if (folder / ".git").exists():
            break
    return Settings()


def load(path: Path) -> Settings:
    return _settings(_table(path) or {}, path)


def _table(path: Path) -> Any:
    try:
        document = {key.lower(): value for key, value in tomllib.loads(decode_text(path.read_bytes())).items()}
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from error
    tools = document.get("tool")
    nested = {key.lower(): value for key, value in tools.items()}.get("libclash") if isinstance(tools, dict) else None
    return nested if nested is not None or path.name == "pyproject.toml" else document


def _settings(table: Any, path: Path) -> Settings:
    version = table.get("version") if isinstance(table, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UsageError(f"{path} is in settings format {version}, which needs a newer libclash")
    try:
        return typing.cast(Settings, _convert(table, Settings, ""))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _convert(value: Any, kind: Any, key: str) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return _convert(value, arguments[0], key)
    if origin is tuple:
        return tuple(_convert(item, arguments[0], key) for item in (value if isinstance(value, list) else [value]))
    if origin is dict or dataclasses.is_dataclass(kind):
        if not isinstance(value, dict):
            raise UsageError(f"'{key or 'tool.libclash'}' must be a table")
        if origin is dict:
            return {name: _convert(item, arguments[1], f"{key}.{name}") for name, item in value.items()}
        return _record(value, kind, f"{key}." if key else "")
    if issubclass(kind, enum.Enum):
        choices = [member.value for member in kind]
        if str(value).strip().lower() not in choices:
            raise UsageError(
                f"'{key}' must be one of {', '.join(choices)}, not {value!r}.{suggestion(str(value), choices)}"
            )
        return kind(value.strip().lower())
    if type(value) is kind or (kind is float and type(value) is int):
        return kind(value)
    wanted = {str: "a string in quotes", bool: "true or false", int: "a whole number", float: "a number"}[kind]
    raise UsageError(f"'{key}' must be {wanted}, not {value!r}")


def _record(table: dict[str, Any], kind: Any, where: str) -> Any:
    hints, values = typing.get_type_hints(kind), {}
    for key, value in table.items():
        name = key.strip().lower().replace("-", "_")
        if name not in hints:
            raise UsageError(
                f"unknown setting '{where}{key}'.{suggestion(key, (one.replace('_', '-') for one in hints))}"
            )
        if name in values:
            raise UsageError(f"'{where}{key}' is set twice")
        values[name] = _convert(value, hints[name], where + key)
    for field in dataclasses.fields(kind):
        required = field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
        if required and not str(values.get(field.name, "")).strip():
            raise UsageError(f"'{where}{field.name.replace('_', '-')}' is required")
    return kind(**values)
