"""Zip archives: wheels, jars and plain zips."""

import operator
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path

from libclash.packages.archives.facts import check_inflation
from libclash.packages.archives.zip_reader import ZipReader
from libclash.support import paths
from libclash.support.errors import TargetError

_how_it_is_stored = operator.attrgetter("CRC", "file_size", "compress_size", "compress_type")


class ZipArchive(ZipReader):
    """A zip file with its index read and checked."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.entries = _read_index(path)
        self.members: dict[str, zipfile.ZipInfo] = {}
        self.repeated: list[str] = []
        for entry in self.entries:
            self._add(paths.member_name(path, entry.filename), entry)
        inflated = sum(entry.file_size for entry in self.entries)
        check_inflation(path, os.path.getsize(path), inflated, len(self.entries))

    def _add(self, name: str, entry: zipfile.ZipInfo) -> None:
        if not name or entry.filename.endswith(("/", "\\")):
            return
        earlier = self.members.setdefault(name, entry)
        if earlier is entry:
            return
        if earlier.CRC != entry.CRC:
            raise TargetError(f"{self.path}: two different members are named {name!r}")
        self.repeated.append(name)

    def chunks(self, name: str) -> Iterator[bytes]:
        return self.inflated(self.members[name])

    def has_same_bytes(self, name: str, other: "ZipArchive") -> bool:
        """Whether both archives store this member in the very same compressed bytes."""
        entry = self.members[name]
        other_entry = other.members.get(name)
        if other_entry is None or _how_it_is_stored(other_entry) != _how_it_is_stored(entry):
            return False
        return all(map(operator.eq, self.raw_chunks(entry), other.raw_chunks(other_entry)))


def _read_index(path: Path) -> list[zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError) as error:
        if not os.path.getsize(path):
            raise TargetError(f"{path} is empty") from error
        raise TargetError(f"{path} is cut short or is not a zip archive ({error})") from error
