"""All that judging needs from a package file, as plain data. With these facts, the file itself can go."""

import hashlib
import io
import itertools
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from libclash.packages import binaries
from libclash.packages.archives.texts import Texts
from libclash.packages.binaries.model import Names, Native
from libclash.support import cache
from libclash.support.errors import TargetError

CHUNK = 1 << 20
MOST_MEMBERS = 1_000_000
_LARGEST_IN_MEMORY = 32 << 20
_ALWAYS_ALLOWED_BYTES = 1 << 30
_MOST_INFLATION = 100


class FileFacts(NamedTuple):
    size: int
    sha256: bytes
    native: Native | None


class PackageFacts(msgspec.Struct):
    files: dict[str, FileFacts]
    """By member name, in the archive's order."""
    links: dict[str, str]
    """Symbolic links, with their targets."""
    texts: Texts
    """The Python source that import evaluation reads, and the metadata: METADATA, RECORD, conda's info folder."""
    repeated: list[str] = []
    """Names that the archive holds twice, with the same content."""


def facts_table(name: str, value_type: type[cache.Value]) -> cache.Table[cache.Value]:
    """Return a table of the cache whose values hold FileFacts."""
    return cache.Table(name, value_type, enc_hook=_encode_names, dec_hook=_decode_names)


def _encode_names(names: Names) -> str:
    return names.joined


def _decode_names(_: type, joined: Any) -> Names:
    if not isinstance(joined, str):
        raise TypeError("expected symbol names")
    return Names.from_joined(joined)


STORED = facts_table("package", PackageFacts)
"""The facts of each package file that has been read, by its SHA-256."""


def inspect(name: str, size: int, chunks: Iterator[bytes]) -> FileFacts:
    """Hash a member, and parse it if it is native code."""
    first = next(chunks, b"")
    if not binaries.looks_native(first[: binaries.HEAD_SIZE]):
        digest = hashlib.sha256(first)
        for chunk in chunks:
            digest.update(chunk)
        return FileFacts(size, digest.digest(), binaries.not_native(name, first))
    if size > _LARGEST_IN_MEMORY:
        return _inspect_large_binary(size, itertools.chain([first], chunks))
    digest = hashlib.sha256()
    with io.BytesIO() as copy:
        for chunk in itertools.chain([first], chunks):
            digest.update(chunk)
            copy.write(chunk)
        return FileFacts(size, digest.digest(), binaries.parse(copy, copy.tell()))


def _inspect_large_binary(size: int, chunks: Iterator[bytes]) -> FileFacts:
    """Read a binary through a temporary file, to keep memory flat. Another thread hashes it meanwhile."""
    digest = hashlib.sha256()
    with tempfile.TemporaryFile() as copy, ThreadPoolExecutor(1) as hasher:
        hashing = hasher.submit(digest.update, b"")
        for chunk in chunks:
            hashing.result()
            hashing = hasher.submit(digest.update, chunk)
            copy.write(chunk)
        hashing.result()
        return FileFacts(size, digest.digest(), binaries.parse(copy, copy.tell()))


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def check_inflation(archive: Path, archive_size: int, inflated: int, members: int) -> None:
    """Refuse an archive that would take far more work than its size suggests."""
    if inflated > max(_ALWAYS_ALLOWED_BYTES, _MOST_INFLATION * archive_size):
        raise TargetError(
            f"{archive}: its {archive_size:,} bytes inflate to {inflated:,} or more, over the limit of "
            f"{_MOST_INFLATION} to 1. It looks like a decompression bomb."
        )
    if members > MOST_MEMBERS:
        raise TargetError(f"{archive}: it has more than {MOST_MEMBERS:,} members, which is the limit")
