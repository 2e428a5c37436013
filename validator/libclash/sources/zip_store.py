"""Zip archives: wheels, jars and plain zips."""

import bz2
import contextlib
import os
import stat
import struct
import threading
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from zlib_ng import zlib_ng

from libclash import cache, progress
from libclash.errors import TargetError
from libclash.sources import paths
from libclash.sources.store import CHUNK, Facts, Store, check_inflation, content_key, inspect, map_by_size

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_ENCRYPTED = 0x1


class ZipStore(Store):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._shared_stream: IO[bytes] | None = None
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
        cached = cache.load("zip " + self.fingerprint)
        self._facts: dict[str, Facts] = cached if isinstance(cached, dict) else self._scan()

    def _add(self, name: str, entry: zipfile.ZipInfo) -> None:
        if not name or entry.filename.endswith(("/", "\\")):
            return
        if (earlier := self.members.setdefault(name, entry)) is not entry:
            if earlier.CRC != entry.CRC:
                raise TargetError(f"{self.path}: two different members are named {name!r}")
            self.repeated.append(name)

    def _scan(self) -> dict[str, Facts]:
        total = sum(entry.file_size for entry in self.members.values())
        with progress.task(f"Reading {self.path.name}", total) as advance, self.kept_open():

            def scan_member(name: str) -> Facts:
                found = inspect(name, self.members[name].file_size, self.chunks(name))
                advance(found.size)
                return found

            names = list(self.members)
            facts = dict(zip(names, map_by_size(scan_member, names, lambda n: self.members[n].file_size), strict=True))
        cache.store("zip " + self.fingerprint, facts)
        return facts

    def facts(self, name: str) -> Facts:
        return self._facts[name]

    def links(self) -> dict[str, str]:
        marked = (name for name, entry in self.members.items() if stat.S_ISLNK(entry.external_attr >> 16))
        return {name: self.read(name).decode("utf-8", "replace") for name in marked}

    @contextlib.contextmanager
    def kept_open(self) -> Iterator[None]:
        """Serve many reads from one open file."""
        with self.path.open("rb", buffering=0) as self._shared_stream:
            try:
                yield
            finally:
                self._shared_stream = None

    def _read_at(self, offset: int, size: int) -> bytes:
        if (shared := self._shared_stream) is None:
            with self.path.open("rb", buffering=0) as stream:
                stream.seek(offset)
                return stream.read(size)
        with self._lock:
            shared.seek(offset)
            return shared.read(size)

    def raw_chunks(self, entry: zipfile.ZipInfo) -> Iterator[bytes]:
        """Yield a member as it is stored, still compressed."""
        header = self._read_at(entry.header_offset, _LOCAL_HEADER.size) if 0 <= entry.header_offset < 1 << 60 else b""
        if len(header) < _LOCAL_HEADER.size or not header.startswith(b"PK\3\4"):
            raise self._damaged(entry, "its header is not where the index says")
        start = entry.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(header)[1:])
        for offset in range(0, entry.compress_size, CHUNK):
            size = min(CHUNK, entry.compress_size - offset)
            if len(chunk := self._read_at(start + offset, size)) < size:
                raise self._damaged(entry, "it is cut short")
            yield chunk

    def chunks(self, name: str) -> Iterator[bytes]:
        entry = self.members[name]
        if entry.flag_bits & _ENCRYPTED:
            raise TargetError(f"{self.path}: the member {name!r} is encrypted")
        checksum = size = 0
        for chunk in self._inflate(entry):
            checksum, size = zlib_ng.crc32(chunk, checksum), size + len(chunk)
            if size > entry.file_size:
                raise self._damaged(entry, "it is larger than the index says")
            yield chunk
        if (checksum, size) != (entry.CRC, entry.file_size):
            raise self._damaged(entry, "its checksum is wrong")

    def _inflate(self, entry: zipfile.ZipInfo) -> Iterator[bytes]:
        if entry.compress_type == zipfile.ZIP_DEFLATED:
            return self._inflate_deflate(entry)
        if entry.compress_type == zipfile.ZIP_STORED:
            return self.raw_chunks(entry)
        if entry.compress_type == zipfile.ZIP_BZIP2:
            return filter(None, self._inflate_bzip2(entry))
        raise TargetError(f"{self.path}: {entry.filename!r} uses compression method {entry.compress_type}, unsupported")

    def _inflate_deflate(self, entry: zipfile.ZipInfo) -> Iterator[bytes]:
        inflater = zlib_ng.decompressobj(-zlib_ng.MAX_WBITS)
        try:
            for raw in self.raw_chunks(entry):
                while not inflater.eof and (chunk := inflater.decompress(raw, CHUNK)):
                    yield chunk
                    raw = inflater.unconsumed_tail
        except zlib_ng.error as error:  # type: ignore[misc]
            raise self._damaged(entry, str(error)) from error

    def _inflate_bzip2(self, entry: zipfile.ZipInfo) -> Iterator[bytes]:
        inflater = bz2.BZ2Decompressor()
        try:
            for raw in self.raw_chunks(entry):
                while not inflater.eof and (raw or not inflater.needs_input):
                    yield inflater.decompress(raw, CHUNK)
                    raw = b""
        except OSError as error:
            raise self._damaged(entry, str(error)) from error

    def _damaged(self, entry: zipfile.ZipInfo, why: str) -> TargetError:
        return TargetError(f"{self.path}: the member {entry.filename!r} is damaged: {why}")
