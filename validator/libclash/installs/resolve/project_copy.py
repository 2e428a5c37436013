"""A copy of a project in which uv may write. It is made of links, so it costs little, and relative paths still work."""

import contextlib
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import tomli
import tomli_w

from libclash.support.files import decode_text

_SETTINGS_FILES = ("pyproject.toml", "uv.toml")
# They say what one `uv pip` command is to do, and would change the question.
_PIP_COMMAND_KEYS = ("python-platform", "python-version", "extra", "all-extras", "group", "no-emit-package")


class ProjectCopy:
    """Every path of this machine has its place below `root`. A folder there is a link until it is opened."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._opened: set[Path] = set()

    def _place_of(self, path: Path) -> Path:
        return self._root.joinpath(*([path.drive.rstrip(":")] if path.drive else []), *path.parts[1:])

    def original(self, place: Path) -> Path:
        """Return what a path in the copy stands for. Any other path is returned as it is."""
        place = Path(os.path.normpath(place))
        if not place.is_relative_to(self._root):
            return place
        parts = place.relative_to(self._root).parts
        return Path(f"{parts[0]}:/", *parts[1:]) if sys.platform == "win32" else Path("/", *parts)

    def with_original_paths(self, text: str) -> str:
        return text.replace(self._root.as_uri(), "file://").replace(str(self._root), "")

    def open(self, folder: Path) -> Path:
        """Make a folder and those above it real ones, so that a file written there stays in the copy."""
        folder = Path(os.path.realpath(folder))
        for each in (*reversed(folder.parents), folder):
            if each not in self._opened:
                self._opened.add(each)
                self._fill(each)
        return self._place_of(folder)

    def _fill(self, folder: Path) -> None:
        place = self._place_of(folder)
        place.unlink(missing_ok=True)
        place.mkdir(parents=True)
        with contextlib.suppress(PermissionError, FileNotFoundError, NotADirectoryError):
            for name in os.listdir(folder):
                with contextlib.suppress(OSError):
                    self._take(folder / name, place / name)

    def _take(self, source: Path, place: Path) -> None:
        # uv writes only locks. It would write through a link.
        if source.name in _SETTINGS_FILES or source.name == "uv.lock" or source.name.endswith(".py.lock"):
            if source.is_file():
                place.write_text(_for_our_uv(source.name, decode_text(source.read_bytes())), encoding="utf-8")
        elif sys.platform != "win32":
            place.symlink_to(self._place_of(source.resolve()) if source.is_symlink() and source.is_dir() else source)
        elif source.is_dir():
            import _winapi  # A symbolic link needs a privilege there.

            _winapi.CreateJunction(str(source), str(place))
        elif source.suffix in (".whl", ".gz", ".html"):
            shutil.copyfile(source, place)

    def write(self, path: Path, text: str) -> Path:
        place = self.open(path.parent) / path.name
        place.unlink(missing_ok=True)
        place.write_text(text, encoding="utf-8")
        return place

    def read_toml(self, path: Path) -> dict[str, Any]:
        """Return a file of the copy, or nothing if it is absent or damaged. uv will name what is wrong with it."""
        try:
            return tomli.loads((self.open(path.parent) / path.name).read_text("utf-8"))
        except (OSError, ValueError, RecursionError):
            return {}

    def write_toml(self, path: Path, tables: dict[str, Any]) -> None:
        self.write(path, tomli_w.dumps(tables))


def _for_our_uv(name: str, text: str) -> str:
    """Return a file without the settings that ask for another release of uv, or for another question."""
    if name not in _SETTINGS_FILES:
        return text
    try:
        tables = tomli.loads(text)
        settings = tables if name == "uv.toml" else tables["tool"]["uv"]
        removed = [settings.pop("required-version", None)]
        removed += [settings.get("pip", {}).pop(key, None) for key in _PIP_COMMAND_KEYS]
    except (ValueError, RecursionError, KeyError, TypeError, AttributeError):
        return text
    return tomli_w.dumps(tables) if any(removed) else text
