"""The few of uv's and pip's settings that libclash must know itself: the indexes, and whether sdists may be built."""

import configparser
import os
import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from libclash.support.files import decode_text

_DEFAULT_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL")
_OTHER_INDEX_VARIABLES = ("UV_INDEX", "UV_EXTRA_INDEX_URL")
_NAMED_URL = re.compile(r"([\w.-]+)=(.*)")


class Index(NamedTuple):
    url: str
    name: str = ""
    is_default: bool = False
    is_explicit: bool = False
    """It serves only the packages that a project pins to it."""


def _uv_files() -> Iterator[Path]:
    """Yield the files that uv reads, the one that wins first. See "Configuration files" in its manual."""
    if os.environ.get("UV_CONFIG_FILE"):
        yield Path(os.environ["UV_CONFIG_FILE"])
        return
    if os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true"):
        return
    in_projects = (
        folder / name for folder in (Path.cwd(), *Path.cwd().parents) for name in ("uv.toml", "pyproject.toml")
    )
    nearest = next((path for path in in_projects if _uv_table(path) is not None), None)
    if nearest:
        yield nearest
    if sys.platform == "win32":
        folders = [os.environ.get("APPDATA", ""), os.environ.get("PROGRAMDATA", "")]
    else:
        system_folders = os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")
        folders = [os.environ.get("XDG_CONFIG_HOME") or str(Path.home() / ".config"), *system_folders, "/etc"]
    yield from (Path(folder, "uv", "uv.toml") for folder in folders if folder)


def _uv_table(path: Path) -> dict[str, Any] | None:
    """A file that cannot be read counts as absent. uv will name what is wrong with it."""
    try:
        table: Any = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return None
    if path.name == "pyproject.toml":
        tools = table.get("tool")
        table = tools.get("uv") if isinstance(tools, dict) else None
    return table if isinstance(table, dict) else None


def _uv_tables() -> Iterator[dict[str, Any]]:
    for table in filter(None, map(_uv_table, _uv_files())):
        if isinstance(table.get("pip"), dict):
            yield table["pip"]
        yield table


def asks_for_builds() -> bool:
    """Whether a setting prefers sdists. For a package that it names, that beats `--no-build`."""
    return any(table.get("no-binary") or table.get("no-binary-package") for table in _uv_tables())


def uv_indexes() -> list[Index]:
    indexes = []
    for variable in (*_DEFAULT_INDEX_VARIABLES, *_OTHER_INDEX_VARIABLES):
        for word in os.environ.get(variable, "").split():
            named = _NAMED_URL.fullmatch(word)
            name, url = named.groups() if named else ("", word)
            indexes.append(Index(url, name, is_default=variable in _DEFAULT_INDEX_VARIABLES))
    for table in _uv_tables():
        for entry in _items(table.get("index"), dict):
            url = str(entry.get("url", ""))
            indexes.append(
                Index(url, str(entry.get("name", "")), bool(entry.get("default")), bool(entry.get("explicit")))
            )
        indexes += [Index(url, is_default=True) for url in _items([table.get("index-url")], str)]
        indexes += [Index(url) for url in _items(table.get("extra-index-url"), str)]
    return indexes


def _items(value: object, kind: type) -> list[Any]:
    return [item for item in value if isinstance(item, kind)] if isinstance(value, list) else []


def _pip_files() -> list[Path]:
    """Return pip's configuration files, the one that wins last. See "Configuration" in its manual."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    site_folders = platformdirs.site_config_dir("pip", appauthor=False, multipath=True).split(os.pathsep)
    folders = [*site_folders, "/etc"]
    if not (chosen and os.path.exists(chosen)):
        user_folder = platformdirs.user_config_dir("pip", appauthor=False, roaming=True)
        folders += [str(Path.home() / ".pip"), str(Path.home() / ".config/pip"), user_folder]
    folders.append(os.environ.get("VIRTUAL_ENV") or sys.prefix)
    files = [Path(folder, name) for folder in folders]
    return [*files, Path(chosen)] if chosen else files


def _pip_index_url() -> str | None:
    if os.environ.get("PIP_INDEX_URL"):
        return os.environ["PIP_INDEX_URL"]
    parser = configparser.RawConfigParser()
    for path in _pip_files():
        try:
            parser.read_string(decode_text(path.read_bytes()))
        except (OSError, configparser.Error):
            continue
    options = ((section, key) for section in ("install", "global") for key in ("index-url", "index_url"))
    return next((parser.get(*option) for option in options if parser.has_option(*option)), None)


def default_index(given: str | None) -> str | None:
    """Return the default index to tell uv of: the one given, or else pip's if uv has none of its own."""
    if given or any(index.is_default for index in uv_indexes()):
        return given
    return _pip_index_url()
