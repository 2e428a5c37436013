"""Zip archives: wheels, jars and plain zips."""

import operator
import os
import stat
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from libclash import paths, progress
from libclash.archives import texts
from libclash.archives.facts import FileFacts, PackageFacts, check_inflation, inspect
from libclash.archives.zip_reader import ZipReader
from libclash.errors import TargetError

_LARGE_MEMBER = 4 << 20
_HUGE_MEMBER = 64 << 20
_LONGEST_LINK = 4096
_NOT_READ_YET = FileFacts(0, b"", None)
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


class ZipScan:
    """Reads the facts of a zip archive: the small members at once, and the large ones in the background.

    The facts of the members in `pending` are not valid until `finish` returns. `known` gives the facts of a member that
    need not be read, or None.
    """

    def __init__(self, archive: ZipArchive, known: Callable[[str], FileFacts | None] = lambda _: None) -> None:
        self._archive = archive
        self._known = known
        self.pending = self._start_large_members()
        self.facts = self._read_small_members()

    def _start_large_members(self) -> dict[str, Future[FileFacts]]:
        members = self._archive.members
        large = [
            name for name, entry in members.items() if entry.file_size >= _LARGE_MEMBER and not self._is_text(name)
        ]
        large.sort(key=lambda name: members[name].file_size, reverse=True)
        pool = ThreadPoolExecutor(min(4, os.cpu_count() or 1))
        pending = {name: pool.submit(self._inspect, name) for name in large}
        pool.shutdown(wait=False)
        return pending

    def _is_text(self, name: str) -> bool:
        return texts.is_kept(name, self._archive.members[name].file_size)

    def _read_small_members(self) -> PackageFacts:
        archive = self._archive
        files: dict[str, FileFacts] = {}
        links: dict[str, str] = {}
        kept = texts.TextsBuilder()
        with progress.task(f"Reading {archive.path.name}", len(archive.members)) as advance, archive.kept_open():
            for name, entry in archive.members.items():
                if name in self.pending:
                    files[name] = _NOT_READ_YET
                elif self._is_text(name):
                    content = b"".join(archive.inflated(entry))
                    kept.add(name, content)
                    files[name] = inspect(name, entry.file_size, iter([content]))
                else:
                    files[name] = self._inspect(name)
                if stat.S_ISLNK(entry.external_attr >> 16) and entry.file_size <= _LONGEST_LINK:
                    links[name] = b"".join(archive.inflated(entry)).decode("utf-8", "replace")
                advance(1)
        return PackageFacts(files, links, kept.finish(), archive.repeated)

    def _inspect(self, name: str) -> FileFacts:
        known = self._known(name)
        if known is not None:
            return known
        entry = self._archive.members[name]
        if entry.file_size >= _HUGE_MEMBER:
            return self._archive.inspect_in_child(entry)
        return self._archive.inspect(entry)

    def finish(self) -> None:
        """Wait for the large members. Those that no thread has begun are read here, smallest first."""
        with progress.task(f"Reading the binaries of {self._archive.path.name}"):
            for name, future in reversed(self.pending.items()):
                self.facts.files[name] = self._inspect(name) if future.cancel() else future.result()
        self.pending = {}
