"""The text of a project file, its parsed forms, and its lines."""

import functools
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import tomli

from libclash.model.results import Location
from libclash.support.errors import TargetError
from libclash.support.files import decode_text
from libclash.support.validation import explain_misfit

Shape = TypeVar("Shape")


class Document:
    def __init__(self, path: Path, text: str | None = None) -> None:
        self.path = path
        try:
            self.text = decode_text(path.read_bytes()) if text is None else text
        except OSError as error:
            raise TargetError(f"cannot read {path}: {error.strerror}") from error

    @property
    def folder(self) -> Path:
        return self.path.absolute().parent

    @functools.cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @functools.cached_property
    def toml(self) -> dict[str, Any]:
        try:
            return tomli.loads(self.text)
        except (tomli.TOMLDecodeError, RecursionError) as error:
            raise TargetError(f"{self.path} is not valid TOML: {error}") from error

    @functools.cached_property
    def yaml(self) -> Any:
        """Every scalar is a string, so that the version 1.10 stays what it is."""
        from ruamel.yaml import YAML  # Slow to import.
        from ruamel.yaml.error import YAMLError

        try:
            return YAML(typ="base").load(self.text)
        except (YAMLError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            where = f", at line {mark.line + 1}" if mark else ""
            raise TargetError(f"{self.path} is not valid YAML{where}: {getattr(error, 'problem', error)}") from error

    def shaped(self, data: object, shape: type[Shape]) -> Shape:
        """Return parsed data as the given type, or say which value does not fit."""
        try:
            return msgspec.convert(data, shape)
        except msgspec.ValidationError as error:
            raise TargetError(f"{self.path}: {explain_misfit(error).strip()}") from None

    def unknown_keys(self, data: Any, shaped: Any, path: str = "") -> Iterator[str]:
        """Yield the keys that `shaped` dropped, but for those that its types list as `harmless`."""
        if isinstance(shaped, msgspec.Struct):
            fields = dict(zip(shaped.__struct_encode_fields__, shaped.__struct_fields__, strict=True))
            for key, value in data.items():
                if key in fields:
                    yield from self.unknown_keys(value, getattr(shaped, fields[key]), f"{path}{key}.")
                elif key not in getattr(shaped, "harmless", ()):
                    yield path + key
        elif isinstance(shaped, dict):
            for key, value in data.items():
                yield from self.unknown_keys(value, shaped[key], f"{path}{key}.")
        elif isinstance(shaped, list):
            for value, item in zip(data, shaped, strict=True):
                yield from self.unknown_keys(value, item, path)

    def at(self, line: int) -> Location:
        return Location(str(self.path), line)

    def find(self, pattern: str, *, after: str = "") -> Location:
        """Return the first line that matches outside a comment, if possible from the line that matches `after` on."""
        start = self._line_of(after, 1) if after else None
        return self.at(self._line_of(pattern, start or 1) or self._line_of(pattern, 1) or 1)

    def _line_of(self, pattern: str, start: int) -> int | None:
        expression = re.compile(pattern, re.IGNORECASE)
        for number, line in enumerate(self.lines[start - 1 :], start):
            # A script's metadata stands in comments.
            if (self.path.suffix == ".py" or not line.lstrip().startswith("#")) and expression.search(line):
                return number
        return None

    def package_tables(self, array: str) -> Iterator[Location]:
        """Yield the line with the name in each `[[array]]` table. After those, for tables in another form, line 1."""
        locations = []
        is_in_table = False
        for number, line in enumerate(self.lines, 1):
            if line.lstrip().startswith(f"[[{array}]]"):
                locations.append(self.at(number))
                is_in_table = True
            elif is_in_table and re.match(r"\s*name\s*=", line):
                locations[-1] = self.at(number)
                is_in_table = False
        return itertools.chain(locations, itertools.repeat(self.at(1)))

    def too_new(self, version: object, newest: object) -> TargetError:
        return TargetError(
            f"{self.path} is in lock format version {version}, and libclash reads up to version {newest}. "
            "It needs a newer libclash."
        )


def error_at(location: Location, message: str) -> TargetError:
    return TargetError(f"{location.file}, line {location.line}: {message}")
