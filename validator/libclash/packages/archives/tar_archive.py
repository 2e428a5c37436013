"""Tar archives: conda packages in both formats, and tarballs. They can only be read from the start."""

import bz2
import contextlib
import functools
import gzip
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Self, cast

from libclash.packages.archives import texts
from libclash.packages.archives.facts import CHUNK, FileFacts, PackageFacts, check_inflation, inspect
from libclash.support import paths, progress
from libclash.support.errors import TargetError
from libclash.support.zstandard import zstd

_OPENERS = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open, b"\x28\xb5\x2f\xfd": zstd.open}
_BROKEN = (tarfile.TarError, zipfile.BadZipFile, zstd.ZstdError, lzma.LZMAError, EOFError, OSError, ValueError)
_LARGEST_HEADER = 1 << 20


class _BoundedHeader(tarfile.TarInfo):
    """tarfile reads a long name or a pax header whole, whatever size it claims."""

    def _proc_member(self, archive: tarfile.TarFile) -> Self:
        if self.type in b"LKxgX" and self.size > _LARGEST_HEADER:
            raise tarfile.ReadError(f"a header claims {self.size} bytes")
        return cast(Self, super()._proc_member(archive))  # type: ignore[misc]


def is_tarball(head: bytes) -> bool:
    return head.startswith(tuple(_OPENERS)) or head[257:262] == b"ustar"


def decompressing(file: IO[bytes]) -> IO[bytes]:
    """Return the content of a compressed file, and any other file as it is."""
    head = file.read(8)
    file.seek(0)
    for magic, opener in _OPENERS.items():
        if head.startswith(magic):
            return cast(IO[bytes], opener(file))  # type: ignore[operator]
    return file


def _streams(path: Path) -> Iterator[IO[bytes]]:
    """Yield the one tar stream of a tarball, or the two of a `.conda` file."""
    with path.open("rb") as file:
        head = file.read(8)
        file.seek(0)
        if not head.startswith(b"PK"):
            yield decompressing(file)
            return
        with zipfile.ZipFile(file) as archive:
            for part in ("info-", "pkg-"):
                names = [name for name in archive.namelist() if name.startswith(part) and name.endswith(".tar.zst")]
                if len(names) != 1:
                    raise TargetError(f"{path} is not a conda package: it needs one {part}*.tar.zst")
                yield cast(IO[bytes], zstd.open(archive.open(names[0])))


def open_tar(stream: IO[bytes]) -> tarfile.TarFile:
    return tarfile.open(fileobj=stream, mode="r:", tarinfo=_BoundedHeader)


def members(path: Path) -> Iterator[tuple[tarfile.TarInfo, Iterator[bytes]]]:
    """Yield each member with its content, which must be used before the next. A `.conda` gives both of its parts."""
    with readable(path):
        for stream in _streams(path):
            with stream:
                yield from members_of(path, stream)


def members_of(path: Path, stream: IO[bytes]) -> Iterator[tuple[tarfile.TarInfo, Iterator[bytes]]]:
    """As `members`, for one uncompressed tar stream. `path` is the file to name in errors."""

    def content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[bytes]:
        with readable(path):
            data = archive.extractfile(member) if member.isfile() else None
            if data:
                yield from iter(functools.partial(data.read, CHUNK), b"")

    with readable(path), open_tar(stream) as archive:
        for member in archive:
            yield member, content(archive, member)
        # tarfile takes the end of the data for the end of the archive.
        if len(stream.read(tarfile.BLOCKSIZE)) < tarfile.BLOCKSIZE and archive.offset + 512 != stream.tell():
            raise EOFError("it has no end marker")


@contextlib.contextmanager
def readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_BROKEN, zlib.error, RecursionError, NotImplementedError) as error:
        raise TargetError(f"{path} is cut short or damaged ({error})") from error


def chunks(path: Path, name: str) -> Iterator[bytes]:
    """Yield the content of one member. This reads the archive from its start."""
    for member, content in members(path):
        if paths.member_name(path, member.name) != name:
            continue
        if member.islnk():
            content = chunks(path, paths.member_name(path, member.linkname))
        yield from content
        return


def scan(path: Path) -> PackageFacts:
    reading = _Scan(path)
    archive_size = os.path.getsize(path)
    inflated = 0
    with progress.task(f"Reading {path.name}"):
        for count, (member, content) in enumerate(members(path)):
            inflated += member.size
            check_inflation(path, archive_size, inflated, count)
            reading.add(member, content)
    paths.check_links(path, reading.links, reading.files)
    return PackageFacts(reading.files, reading.links, reading.kept.finish())


class _Scan:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.files: dict[str, FileFacts] = {}
        self.links: dict[str, str] = {}
        self.kept = texts.TextsBuilder()

    def add(self, member: tarfile.TarInfo, content: Iterator[bytes]) -> None:
        name = paths.member_name(self._path, member.name)
        earlier_file = self.files.get(name)
        was_link = name in self.links
        if member.issym():
            self.links[name] = member.linkname
        elif member.islnk():
            self._add_hard_link(name, paths.member_name(self._path, member.linkname))
        elif member.isfile():
            self._add_file(name, member.size, content)
        differs = earlier_file is not None and (member.issym() or earlier_file.sha256 != self.files[name].sha256)
        if was_link or differs:
            raise TargetError(f"{self._path}: two different members are named {name!r}")

    def _add_hard_link(self, name: str, original: str) -> None:
        if original not in self.files:
            raise TargetError(f"{self._path}: the hard link {name!r} names no earlier file")
        self.files[name] = self.files[original]
        self.kept.add_again(name, original)

    def _add_file(self, name: str, size: int, content: Iterator[bytes]) -> None:
        if texts.is_kept(name, size):
            whole = b"".join(content)
            self.kept.add(name, whole)
            content = iter([whole])
        self.files[name] = inspect(name, size, content)
