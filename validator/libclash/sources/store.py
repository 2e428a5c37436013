"""The content of a target: each file is read once, for its hash and, if it is native, for its loader facts."""

import abc
import hashlib
import io
import itertools
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

from libclash import binaries
from libclash.binaries.model import Native
from libclash.errors import TargetError

CHUNK = 1 << 20
LARGEST_TEXT = 64 << 20
MOST_MEMBERS = 1_000_000
_LARGEST_IN_MEMORY = 32 << 20
_ALWAYS_ALLOWED, _MOST_INFLATION = 1 << 30, 100
_WORTH_A_THREAD = 256 << 10

Item = TypeVar("Item")
Result = TypeVar("Result")


class Facts(NamedTuple):
    size: int
    sha256: bytes
    native: Native | None


class Store(abc.ABC):
    """Files by the name that they have in their container."""

    path: Path
    fingerprint: str
    """Changes whenever the Python source or the list of files does."""

    has_large_members = False
    """Some members are read in the background, and asking for their facts waits."""

    @abc.abstractmethod
    def facts(self, name: str) -> Facts: ...

    @abc.abstractmethod
    def chunks(self, name: str) -> Iterator[bytes]: ...

    def read(self, name: str) -> bytes:
        """Return a text file whole."""
        if self.facts(name).size > LARGEST_TEXT:
            raise TargetError(f"{self.path}: {name} is over the limit of {LARGEST_TEXT >> 20} MiB for a text file")
        return b"".join(self.chunks(name))


def inspect(name: str, size: int, chunks: Iterator[bytes]) -> Facts:
    """Hash a stream and parse it. A large binary goes through a temporary file, to keep memory flat."""
    first = next(chunks, b"")
    if not binaries.looks_native(first[: binaries.HEAD_SIZE]):
        digest = hashlib.sha256(first)
        for chunk in chunks:
            digest.update(chunk)
        return Facts(size, digest.digest(), binaries.not_native(name, first))
    digest = hashlib.sha256()
    with io.BytesIO() if size <= _LARGEST_IN_MEMORY else tempfile.TemporaryFile() as copy:
        for chunk in itertools.chain([first], chunks):
            digest.update(chunk)
            copy.write(chunk)
        return Facts(size, digest.digest(), binaries.parse(copy, copy.tell()))


def content_key(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def check_inflation(archive: Path, archive_size: int, inflated: int, members: int) -> None:
    if inflated > max(_ALWAYS_ALLOWED, _MOST_INFLATION * archive_size):
        raise TargetError(
            f"{archive}: its {archive_size:,} bytes inflate to {inflated:,} or more, over the limit of "
            f"{_MOST_INFLATION} to 1. It looks like a decompression bomb."
        )
    if members > MOST_MEMBERS:
        raise TargetError(f"{archive}: it has more than {MOST_MEMBERS:,} members, which is the limit")


def map_by_size(work: Callable[[Item], Result], items: Sequence[Item], size: Callable[[Item], int]) -> Iterable[Result]:
    """Do the large items on other threads, largest first, and the small ones here: they only contend for the GIL."""
    large = sorted((i for i, item in enumerate(items) if size(item) >= _WORTH_A_THREAD), key=lambda i: -size(items[i]))
    pool = ThreadPoolExecutor(min(4, os.cpu_count() or 1))
    try:
        futures = {index: pool.submit(work, items[index]) for index in large}
        small = {index: work(item) for index, item in enumerate(items) if index not in futures}
        return [small[index] if index in small else futures[index].result() for index in range(len(items))]
    finally:
        pool.shutdown(cancel_futures=True)
