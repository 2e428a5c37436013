"""Zip archives: wheels, jars and plain zips."""

import operator
import os
import stat
import zipfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from libclash import cache, progress
from libclash.errors import TargetError
from libclash.sources import paths
from libclash.sources.store import Facts, Store, check_inflation, content_key
from libclash.sources.zip_reader import ZipReader

_LARGE, _HUGE = 4 << 20, 64 << 20
_describe = operator.attrgetter("CRC", "file_size", "compress_size", "compress_type")


class ZipStore(ZipReader, Store):
    def __init__(self, path: Path, original: "ZipStore | None" = None) -> None:
        """A member that `original` stores in the very same bytes takes its facts from there."""
        super().__init__(path)
        self._original = original
        try:
            with zipfile.ZipFile(path) as archive:
                self.entries = archive.infolist()
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError) as error:
            problem = "is empty" if not os.path.getsize(path) else f"is cut short or is not a zip archive ({error})"
            raise TargetError(f"{path} {problem}") from error
        self.members: dict[str, zipfile.ZipInfo] = {}
        self.repeated: list[str] = []
        for entry in self.entries:
            self._add(paths.member_name(path, entry.filename), entry)
        inflated = sum(entry.file_size for entry in self.entries)
        check_inflation(path, os.path.getsize(path), inflated, len(self.entries))
        self.fingerprint = content_key(path)
        large = [name for name, entry in self.members.items() if entry.file_size >= _LARGE]
        self.has_large_members = bool(large)
        self._pending: dict[str, Future[Facts]] = {}
        cached = cache.load("zip " + self.fingerprint)
        self._facts: dict[str, Facts] = cached if isinstance(cached, dict) else {}
        if not self._facts:
            self._scan(large)

    def _add(self, name: str, entry: zipfile.ZipInfo) -> None:
        if not name or entry.filename.endswith(("/", "\\")):
            return
        if (earlier := self.members.setdefault(name, entry)) is not entry:
            if earlier.CRC != entry.CRC:
                raise TargetError(f"{self.path}: two different members are named {name!r}")
            self.repeated.append(name)

    def _is_copied(self, name: str, original: "ZipStore") -> bool:
        entry, earlier = self.members[name], original.members.get(name)
        if not earlier or _describe(earlier) != _describe(entry):
            return False
        return all(map(operator.eq, self.raw_chunks(entry), original.raw_chunks(earlier)))

    def _inspect(self, name: str) -> Facts:
        entry = self.members[name]
        if self._original and self._is_copied(name, self._original):
            return self._original.facts(name)
        return self.inspect_in_child(entry) if entry.file_size >= _HUGE else self.inspect(entry)

    def _scan(self, large: list[str]) -> None:
        """Small members are read here. Large ones go on in the background until their facts are asked for."""
        pool = ThreadPoolExecutor(min(4, os.cpu_count() or 1))
        self._pending = {name: pool.submit(self._inspect, name) for name in sorted(large, key=self._size, reverse=True)}
        pool.shutdown(wait=False)
        with progress.task(f"Reading {self.path.name}", len(self.members)) as advance, self.kept_open():
            for name in self.members:
                if name not in self._pending:
                    self._facts[name] = self._inspect(name)
                    advance(1)
        if not large:
            self._settle()

    def _size(self, name: str) -> int:
        return self.members[name].file_size

    def _settle(self) -> None:
        with progress.task(f"Reading the binaries of {self.path.name}"):
            for name, future in reversed(self._pending.items()):
                self._facts[name] = self._inspect(name) if future.cancel() else future.result()
        self._pending = {}
        cache.store("zip " + self.fingerprint, self._facts)

    def facts(self, name: str) -> Facts:
        if name in self._pending:
            self._settle()
        return self._facts[name]

    def links(self) -> dict[str, str]:
        marked = (name for name, entry in self.members.items() if stat.S_ISLNK(entry.external_attr >> 16))
        return {name: self.read(name).decode("utf-8", "replace") for name in marked}

    def chunks(self, name: str) -> Iterator[bytes]:
        return self.inflated(self.members[name])
