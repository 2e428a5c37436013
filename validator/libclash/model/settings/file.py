"""Reading `libclash.toml`, or `[tool.libclash]` in `pyproject.toml`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import tomli
from msgspec import inspect

from libclash.model.machine import SystemChoice
from libclash.model.settings import FORMAT_VERSION, Settings
from libclash.support import progress
from libclash.support.errors import UsageError, suggestion
from libclash.support.files import decode_text
from libclash.support.validation import explain_misfit

_FILE_NAMES = ("libclash.toml", "recipe/libclash.toml", "pyproject.toml")


def find(start: Path) -> Settings:
    """Return the nearest settings at or above `start`, up to the root of its repository."""
    for folder in (start.absolute(), *start.absolute().parents):
        for path in (folder / name for name in _FILE_NAMES):
            table = _table(path) if path.is_file() else None
            if table is not None:
                return _without_facts(_settings(table, path), path)
        if (folder / ".git").exists():
            break
    return Settings()


def load(path: Path) -> Settings:
    settings = _settings(_table(path) or {}, path)
    if any((folder / ".git").exists() for folder in path.absolute().parents):
        return _without_facts(settings, path)
    if settings.facts and "://" not in settings.facts:
        return replace(settings, facts=str(path.parent / Path(settings.facts).expanduser()))
    return settings


def _without_facts(settings: Settings, path: Path) -> Settings:
    """A file that was only found, or that lies in a checkout, may come from a stranger's pull request."""
    if settings.facts:
        progress.warn(f"'facts' in {path} is not used, since it can change a verdict. Give --facts or LIBCLASH_FACTS.")
    return replace(settings, facts=None)


def _table(path: Path) -> Any:
    """Return libclash's part of a TOML file, or None for a pyproject.toml that has none."""
    try:
        document = _with_lower_keys(tomli.loads(decode_text(path.read_bytes())))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from error
    tools = document.get("tool")
    nested = _with_lower_keys(tools).get("libclash") if isinstance(tools, dict) else None
    if nested is not None or path.name == "pyproject.toml":
        return nested
    return document


def _with_lower_keys(table: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in table.items()}


def _settings(table: Any, path: Path) -> Settings:
    if not isinstance(table, dict):
        raise UsageError(f"{path}: 'tool.libclash' must be a table")
    version = table.get("version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UsageError(f"{path} is in settings format {version}, which needs a newer libclash")
    try:
        settings = msgspec.convert(_tidied(table, inspect.type_info(Settings), ""), Settings)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: {explain_misfit(error).replace('_', '-')}") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    if settings.system and settings.system.strip().lower() not in tuple(SystemChoice):
        return replace(settings, system=str(path.parent / Path(settings.system).expanduser()))
    return settings


def _tidied(value: Any, expected: inspect.Type, key: str) -> Any:
    """Respell a value as people type it into the form that msgspec checks: any case, dashes, one item for a list."""
    match expected:
        case inspect.UnionType(types):
            return _tidied(value, types[0], key)
        case inspect.VarTupleType(item_type):
            items = value if isinstance(value, list) else [value]
            return [_tidied(item, item_type, key) for item in items]
        case inspect.DictType() if isinstance(value, dict):
            return {name: _tidied(item, expected.value_type, f"{key}.{name}") for name, item in value.items()}
        case inspect.DataclassType() if isinstance(value, dict):
            return _tidied_table(value, expected, f"{key}." if key else "")
        case inspect.EnumType(choices):
            return _choice(value, [member.value for member in choices], key)
    return value


def _tidied_table(table: dict[str, Any], expected: inspect.DataclassType, where: str) -> dict[str, Any]:
    fields = {field.name: field for field in expected.fields}
    tidied = {}
    for key, value in table.items():
        name = key.strip().lower().replace("-", "_")
        if name not in fields:
            hint = suggestion(key, (known.replace("_", "-") for known in fields))
            raise UsageError(f"unknown setting '{where}{key}'.{hint}")
        if name in tidied:
            raise UsageError(f"'{where}{key}' is set twice")
        tidied[name] = _tidied(value, fields[name].type, where + key)
    for name, field in fields.items():
        if field.required and not str(tidied.get(name, "")).strip():
            raise UsageError(f"'{where}{name.replace('_', '-')}' is required")
    return tidied


def _choice(value: Any, choices: list[str], key: str) -> str:
    word = str(value).strip().lower()
    if word not in choices:
        raise UsageError(f"'{key}' must be one of {', '.join(choices)}, not {value!r}.{suggestion(word, choices)}")
    return word
