"""Tar archives: conda packages in both formats, and tarballs. They can only be read from the start."""

import bz2
import contextlib
import functools
import gzip
import lzma
import os
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple, Self, cast

from zlib_ng import zlib_ng

from libclash import cache, progress
from libclash.errors import TargetError
from libclash.sources import paths
from libclash.sources.store import CHUNK, LARGEST_TEXT, Facts, Store, check_inflation, content_key, inspect

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_OPENERS = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open, b"\x28\xb5\x2f\xfd": zstd.open}
_READ_LATER = (".py", ".pth", "/METADATA", "info/index.json", "info/paths.json")
_BROKEN = (tarfile.TarError, zipfile.BadZipFile, zstd.ZstdError, lzma.LZMAError, EOFError, OSError, ValueError)
_LARGEST_HEADER = 1 << 20


class _Index(NamedTuple):
    facts: dict[str, Facts]
    links: dict[str, str]
    texts: dict[str, bytes]
    """The files that are likely to be asked for, deflated, so that the archive is read only once."""
    hard_links: dict[str, str]


class _BoundedHeader(tarfile.TarInfo):
    """tarfile reads a long name or a pax header whole, whatever size it claims."""

    def _proc_member(self, archive: tarfile.TarFile) -> Self:
        if self.type in b"LKxgX" and self.size > _LARGEST_HEADER:
            raise tarfile.ReadError(f"a header claims {self.size} bytes")
        return cast(Self, super()._proc_member(archive))  # type: ignore[misc]


def is_tarball(head: bytes) -> bool:
    return head.startswith(tuple(_OPENERS)) or head[257:262] == b"ustar"


def _streams(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        head = file.read(8)
        file.seek(0)
        if not head.startswith(b"PK"):
            opener = next((opener for magic, opener in _OPENERS.items() if head.startswith(magic)), None)
            yield cast(IO[bytes], opener(file) if opener else file)  # type: ignore[operator]
            return
        with zipfile.ZipFile(file) as archive:
            for part in ("info-", "pkg-"):
                names = [name for name in archive.namelist() if name.startswith(part) and name.endswith(".tar.zst")]
                if len(names) != 1:
                    raise TargetError(f"{path} is not a conda package: it needs one {part}*.tar.zst")
                yield cast(IO[bytes], zstd.open(archive.open(names[0])))


def members(path: Path) -> Iterator[tuple[tarfile.TarInfo, Iterator[bytes]]]:
    """Yield each member with its content, which must be used before the next. A `.conda` gives both of its parts."""

    def content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[bytes]:
        with _readable(path):
            if member.isfile() and (stream := archive.extractfile(member)):
                yield from iter(functools.partial(stream.read, CHUNK), b"")

    with _readable(path):
        for stream in _streams(path):
            with stream, tarfile.open(fileobj=stream, mode="r:", tarinfo=_BoundedHeader) as archive:
                for member in archive:
                    yield member, content(archive, member)
                # tarfile takes the end of the data for the end of the archive.
                if len(stream.read(tarfile.BLOCKSIZE)) < tarfile.BLOCKSIZE and archive.offset + 512 != stream.tell():
                    raise EOFError("it has no end marker")


@contextlib.contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_BROKEN, zlib.error, RecursionError, NotImplementedError) as error:
        raise TargetError(f"{path} is cut short or damaged ({error})") from error


class TarStore(Store):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.fingerprint = content_key(path)
        cached = cache.load("tar " + self.fingerprint)
        self._index = cached if isinstance(cached, _Index) else self._scan()
        self.names, self.links = list(self._index.facts), self._index.links

    def _scan(self) -> _Index:
        index, size, inflated = _Index({}, {}, {}, {}), os.path.getsize(self.path), 0
        with progress.task(f"Reading {self.path.name}"):
            for count, (member, chunks) in enumerate(members(self.path)):
                inflated += member.size
                check_inflation(self.path, size, inflated, count)
                self._add(index, member, chunks)
        paths.check_links(self.path, index.links, index.facts)
        cache.store("tar " + self.fingerprint, index)
        return index

    def _add(self, index: _Index, member: tarfile.TarInfo, chunks: Iterator[bytes]) -> None:
        name = paths.member_name(self.path, member.name)
        earlier = index.facts.get(name), index.links.get(name)
        if member.issym():
            index.links[name] = member.linkname
        elif member.islnk():
            original = paths.member_name(self.path, member.linkname)
            if original not in index.facts:
                raise TargetError(f"{self.path}: the hard link {name!r} names no earlier file")
            index.facts[name], index.hard_links[name] = index.facts[original], index.hard_links.get(original, original)
        elif member.isfile():
            if name.endswith(_READ_LATER) and member.size <= LARGEST_TEXT:
                text = b"".join(chunks)
                index.texts[name], chunks = zlib_ng.compress(text, 1), iter([text])
            index.facts[name] = inspect(name, member.size, chunks)
        same_again = earlier[0] and not member.issym() and earlier[0].sha256 == index.facts[name].sha256
        if any(earlier) and not same_again:
            raise TargetError(f"{self.path}: two different members are named {name!r}")

    def facts(self, name: str) -> Facts:
        return self._index.facts[name]

    def chunks(self, name: str) -> Iterator[bytes]:
        name = self._index.hard_links.get(name, name)
        if name in self._index.texts:
            yield zlib_ng.decompress(self._index.texts[name])
            return
        for member, chunks in members(self.path):
            if paths.member_name(self.path, member.name) == name:
                yield from chunks
                return
