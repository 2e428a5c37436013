"""Zip archives: wheels, jars and plain zips."""

import bz2
import contextlib
import os
import stat
import struct
import threading
import zipfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO

from zlib_ng import zlib_ng

from libclash import cache, progress
from libclash.errors import TargetError
from libclash.sources import paths
from libclash.sources.store import CHUNK, Facts, Store, check_inflation, content_key, inspect

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_ENCRYPTED = 0x1
_LARGE = 4 << 20


class ZipStore(Store):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._opened = threading.local()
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

    def _inspect(self, name: str) -> Facts:
        return inspect(name, self.members[name].file_size, self.chunks(name))

    def _scan(self, large: list[str]) -> None:
        """Small members are read here. Large ones go on in the background until their facts are asked for."""
        pool = ThreadPoolExecutor(max(1, min(4, (os.cpu_count() or 1) - 1)))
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

    @contextlib.contextmanager
    def kept_open(self) -> Iterator[None]:
        """Serve this thread's reads, one member at a time, from one open file."""
        with self.path.open("rb") as self._opened.stream:
            try:
                yield
            finally:
                self._opened.stream = None

    def raw_chunks(self, entry: zipfile.ZipInfo) -> Iterator[bytes]:
        """Yield a member as it is stored, still compressed."""
        opened: IO[bytes] | None = getattr(self._opened, "stream", None)
        with contextlib.nullcontext(opened) if opened else self.path.open("rb") as stream:
            stream.seek(entry.header_offset if 0 <= entry.header_offset < 1 << 40 else 1 << 40)
            header = stream.read(_LOCAL_HEADER.size)
            if len(header) < _LOCAL_HEADER.size or not header.startswith(b"PK\3\4"):
                raise self._damaged(entry, "its header is not where the index says")
            stream.seek(sum(_LOCAL_HEADER.unpack(header)[1:]), os.SEEK_CUR)
            for offset in range(0, entry.compress_size, CHUNK):
                size = min(CHUNK, entry.compress_size - offset)
                if len(chunk := stream.read(size)) < size:
                    raise self._damaged(entry, "it is cut short")
                yield chunk

    def chunks(self, name: str) -> Iterator[bytes]:
        entry = self.members[name]
        if entry.flag_bits & _ENCRYPTED:
            raise TargetError(f"{self.path}: the member {name!r} is encrypted")
        checksum = size = 0
        for chunk in self._inflate(entry, self.raw_chunks(entry)):
            checksum, size = zlib_ng.crc32(chunk, checksum), size + len(chunk)
            if size > entry.file_size:
                raise self._damaged(entry, "it is larger than the index says")
            yield chunk
        if (checksum, size) != (entry.CRC, entry.file_size):
            raise self._damaged(entry, "its checksum is wrong")

    def _inflate(self, entry: zipfile.ZipInfo, stored: Iterator[bytes]) -> Iterator[bytes]:
        if entry.compress_type == zipfile.ZIP_DEFLATED:
            return self._inflate_deflate(entry, stored)
        if entry.compress_type == zipfile.ZIP_STORED:
            return stored
        if entry.compress_type == zipfile.ZIP_BZIP2:
            return filter(None, self._inflate_bzip2(entry, stored))
        raise TargetError(f"{self.path}: {entry.filename!r} uses compression method {entry.compress_type}, unsupported")

    def _inflate_deflate(self, entry: zipfile.ZipInfo, stored: Iterator[bytes]) -> Iterator[bytes]:
        inflater = zlib_ng.decompressobj(-zlib_ng.MAX_WBITS)
        try:
            for raw in stored:
                while not inflater.eof and (chunk := inflater.decompress(raw, CHUNK)):
                    yield chunk
                    raw = inflater.unconsumed_tail
        except zlib_ng.error as error:  # type: ignore[misc]
            raise self._damaged(entry, str(error)) from error

    def _inflate_bzip2(self, entry: zipfile.ZipInfo, stored: Iterator[bytes]) -> Iterator[bytes]:
        inflater = bz2.BZ2Decompressor()
        try:
            for raw in stored:
                while not inflater.eof and (raw or not inflater.needs_input):
                    yield inflater.decompress(raw, CHUNK)
                    raw = b""
        except OSError as error:
            raise self._damaged(entry, str(error)) from error

    def _damaged(self, entry: zipfile.ZipInfo, why: str) -> TargetError:
        return TargetError(f"{self.path}: the member {entry.filename!r} is damaged: {why}")
