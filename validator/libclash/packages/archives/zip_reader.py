"""Inflating zip members, faster than zipfile does and without trusting their sizes."""

import bz2
import contextlib
import os
import struct
import threading
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from zlib_ng import zlib_ng

from libclash.packages.archives.facts import CHUNK, FileFacts, inspect
from libclash.support.errors import TargetError
from libclash.support.workers import Worker, WorkerError

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_ENCRYPTED = 0x1
_BEYOND_ANY_FILE = 1 << 40
_READ_AHEAD = 64 << 10
"""Most members are tiny, and each system call hands the GIL to another thread."""


class ZipReader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._opened = threading.local()

    @contextlib.contextmanager
    def kept_open(self) -> Iterator[None]:
        """Serve this thread's reads, one member at a time, from one open file."""
        with self.path.open("rb", buffering=_READ_AHEAD) as self._opened.stream:
            try:
                yield
            finally:
                self._opened.stream = None

    def _stream(self) -> contextlib.AbstractContextManager[IO[bytes]]:
        kept_open: IO[bytes] | None = getattr(self._opened, "stream", None)
        return contextlib.nullcontext(kept_open) if kept_open else self.path.open("rb")

    def raw_chunks(self, entry: zipfile.ZipInfo) -> Iterator[bytes]:
        """Yield a member as it is stored, still compressed."""
        with self._stream() as stream:
            is_plausible = 0 <= entry.header_offset < _BEYOND_ANY_FILE
            stream.seek(entry.header_offset if is_plausible else _BEYOND_ANY_FILE)
            header = stream.read(_LOCAL_HEADER.size)
            if len(header) < _LOCAL_HEADER.size or not header.startswith(b"PK\3\4"):
                raise self._damaged(entry, "its header is not where the index says")
            _, name_size, extra_size = _LOCAL_HEADER.unpack(header)
            stream.seek(name_size + extra_size, os.SEEK_CUR)
            for offset in range(0, entry.compress_size, CHUNK):
                size = min(CHUNK, entry.compress_size - offset)
                chunk = stream.read(size)
                if len(chunk) < size:
                    raise self._damaged(entry, "it is cut short")
                yield chunk

    def inflated(self, entry: zipfile.ZipInfo) -> Iterator[bytes]:
        if entry.flag_bits & _ENCRYPTED:
            raise TargetError(f"{self.path}: the member {entry.filename!r} is encrypted")
        checksum = 0
        size = 0
        for chunk in self._inflate(entry, self.raw_chunks(entry)):
            checksum = zlib_ng.crc32(chunk, checksum)
            size += len(chunk)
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

    def inspect(self, entry: zipfile.ZipInfo) -> FileFacts:
        return inspect(entry.filename, entry.file_size, self.inflated(entry))

    def inspect_all(self, entries: list[zipfile.ZipInfo]) -> list[FileFacts]:
        with self.kept_open():
            return [self.inspect(entry) for entry in entries]

    def inspect_in_child(self, entries: list[zipfile.ZipInfo]) -> list[FileFacts]:
        """Inspect in another process, since a huge binary, or thousands of small files, hold the GIL for long.

        If the child fails, the work is done again here, which raises the error with its reason.
        """
        with contextlib.suppress(WorkerError), contextlib.closing(Worker()) as worker:
            return worker.call(_inspect_all, self.path, entries)
        return self.inspect_all(entries)


def _inspect_all(path: Path, entries: list[zipfile.ZipInfo]) -> list[FileFacts]:
    return ZipReader(path).inspect_all(entries)
