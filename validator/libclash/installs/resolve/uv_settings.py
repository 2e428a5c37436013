"""The few of uv's and pip's settings that libclash must know itself, to download and choose as they do."""

import configparser
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs
import tomli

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
    is_flat: bool = False
    """It is one list of wheels, with no page for each project."""


def _uv_files(project: Path) -> Iterator[Path]:
    """Yield the files that uv reads, the one that wins first. See "Configuration files" in its manual."""
    if os.environ.get("UV_CONFIG_FILE"):
        yield Path(os.environ["UV_CONFIG_FILE"])
        return
    if os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true"):
        return
    in_projects = (folder / name for folder in (project, *project.parents) for name in ("uv.toml", "pyproject.toml"))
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
        table: Any = tomli.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return None
    if path.name == "pyproject.toml":
        tools = table.get("tool")
        table = tools.get("uv") if isinstance(tools, dict) else None
    return table if isinstance(table, dict) else None


def _uv_tables(project: Path) -> Iterator[tuple[dict[str, Any], Path]]:
    """Yield each table of settings, with the folder that its paths start from."""
    for path in _uv_files(project):
        table = _uv_table(path) or {}
        if isinstance(table.get("pip"), dict):
            yield table["pip"], path.parent
        yield table, path.parent


def uv_values(project: Path, key: str, variable: str) -> list[Any]:
    """Return all that a variable and the files say for one setting, as one list."""
    values: list[Any] = os.environ.get(variable, "").split()
    for table, _ in _uv_tables(project):
        value = table.get(key, [])
        values += value if isinstance(value, list) else [value]
    return values


def uv_switch(project: Path, key: str, variable: str) -> bool:
    words = (str(value).lower() for value in uv_values(project, key, variable))
    return next((word in ("1", "true") for word in words if word in ("0", "1", "false", "true")), False)


def uv_indexes(project: Path) -> list[Index]:
    indexes = []
    for variable in (*_DEFAULT_INDEX_VARIABLES, *_OTHER_INDEX_VARIABLES):
        for word in os.environ.get(variable, "").split():
            named = _NAMED_URL.fullmatch(word)
            name, url = named.groups() if named else ("", word)
            indexes.append(Index(as_url(url, Path()), name, is_default=variable in _DEFAULT_INDEX_VARIABLES))
    for table, folder in _uv_tables(project):
        for entry in _items(table.get("index"), dict):
            url = as_url(str(entry.get("url", "")), folder)
            is_flat = entry.get("format") == "flat"
            is_explicit = is_flat or bool(entry.get("explicit"))
            indexes.append(Index(url, str(entry.get("name", "")), bool(entry.get("default")), is_explicit, is_flat))
        indexes += [Index(as_url(url, folder), is_default=True) for url in _items([table.get("index-url")], str)]
        indexes += [Index(as_url(url, folder)) for url in _items(table.get("extra-index-url"), str)]
    return indexes


def find_links(project: Path) -> set[str]:
    urls = {as_url(place, Path()) for place in os.environ.get("UV_FIND_LINKS", "").split(",") if place}
    for table, folder in _uv_tables(project):
        urls.update(as_url(place, folder) for place in _items(table.get("find-links"), str))
    return {url.rstrip("/") for url in urls}


def as_url(place: str, folder: Path) -> str:
    return place if "://" in place else Path(os.path.realpath(folder / place)).as_uri()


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


def pip_values(key: str) -> list[str]:
    """Return the words of one of pip's settings, such as `extra-index-url`."""
    variable = os.environ.get("PIP_" + key.upper().replace("-", "_"))
    if variable:
        return variable.split()
    parser = configparser.RawConfigParser()
    for path in _pip_files():
        try:
            parser.read_string(decode_text(path.read_bytes()))
        except (OSError, configparser.Error):
            continue
    options = ((section, name) for section in ("install", "global") for name in (key, key.replace("-", "_")))
    return next((parser.get(*option).split() for option in options if parser.has_option(*option)), [])


def pip_switch(key: str) -> bool:
    """Whether one of pip's switches, such as `pre`, is on."""
    return any(word.lower() in ("1", "true", "yes", "on", "y", "t") for word in pip_values(key))


def has_own_default(project: Path) -> bool:
    return any(index.is_default for index in uv_indexes(project))


def default_index(given: str | None, project: Path | None = None) -> str | None:
    """Return the default index to tell uv of: the one given, or else pip's if uv has none of its own."""
    if given or has_own_default(project or Path.cwd()):
        return given
    return next(iter(pip_values("index-url")), None)


def certificates() -> str | None:
    """Return the file of root certificates that the user has chosen for uv or pip."""
    chosen = [os.environ.get("SSL_CERT_FILE"), *pip_values("cert"), os.environ.get("REQUESTS_CA_BUNDLE")]
    return next((os.path.abspath(path) for path in chosen if path and os.path.isfile(path)), None)
