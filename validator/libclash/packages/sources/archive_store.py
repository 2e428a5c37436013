"""A package file, served from its facts. The file itself is only opened for what they lack, as by `fix`."""

import enum
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from libclash.packages.archives import tar_archive
from libclash.packages.archives.facts import STORED, FileFacts, PackageFacts, sha256_of
from libclash.packages.archives.zip_archive import ZipArchive
from libclash.packages.archives.zip_scan import Original, ZipScan
from libclash.packages.sources.store import Store
from libclash.support import cache

_SHA256_LETTERS = 64


class Container(enum.StrEnum):
    ZIP = "zip"
    TAR = "tar"
    """A tarball, or the two in a `.conda` file."""


def _key(path: Path, sha256: str) -> str:
    """The name is part of the key, so that a lock entry with another file's hash does not get that file's facts."""
    return f"{path.name} {sha256}"


def has_facts(store: cache.Store, path: Path, sha256: str) -> bool:
    return store.has(STORED, _key(path, sha256))


def keep_facts(path: Path, container: Container, sha256: str | None) -> None:
    """Read a file into the cache, on one core. `sha256` is its hash, if the caller has just checked that."""
    facts = tar_archive.scan(path) if container is Container.TAR else ZipScan(ZipArchive(path), alone=True).facts
    cache.Store().save(STORED, _key(path, sha256 or sha256_of(path)), facts)


class ArchiveStore(Store):
    def __init__(
        self,
        path: Path,
        container: Container,
        sha256: str,
        facts: PackageFacts,
        fetch: Callable[[], Path] | None = None,
    ) -> None:
        """`fetch` downloads the file to `path`, if it may not be there."""
        self.path = path
        self.container = container
        self.sha256 = sha256
        self.fingerprint = sha256
        self.names = facts.files.keys()
        self.links = facts.links
        self.repeated = facts.repeated
        self._facts = facts
        self._fetch = fetch
        self._scan: ZipScan | None = None

    @classmethod
    def from_cache(
        cls, store: cache.Store, path: Path, container: Container, sha256: str, fetch: Callable[[], Path] | None = None
    ) -> "ArchiveStore | None":
        facts = store.load(STORED, _key(path, sha256))
        return None if facts is None else cls(path, container, sha256, facts, fetch)

    @classmethod
    def from_file(cls, path: Path, container: Container, original: "ArchiveStore | None" = None) -> "ArchiveStore":
        """A zip member that `original` stores in the very same bytes takes its facts from there."""
        if original is not None:
            # It has just been written, so no cache has it. Its binaries are read while it is hashed.
            scan = ZipScan(ZipArchive(path), original._as_original())
            return cls._from_scan(scan, sha256_of(path))
        sha256 = sha256_of(path)
        cached = cls.from_cache(cache.Store(), path, container, sha256)
        if cached is not None:
            return cached
        if container is Container.TAR:
            store = cls(path, container, sha256, tar_archive.scan(path))
            store._remember()
            return store
        return cls._from_scan(ZipScan(ZipArchive(path)), sha256)

    @classmethod
    def _from_scan(cls, scan: ZipScan, sha256: str) -> "ArchiveStore":
        store = cls(scan.archive.path, Container.ZIP, sha256, scan.facts)
        store.zip = scan.archive
        store._scan = scan
        if not scan.pending:
            store.save()
        return store

    def _as_original(self) -> Original:
        self.save()
        return Original(self.zip, self._facts)

    def file(self) -> Path:
        """Return the path of the package file, downloading it first if only its facts were at hand."""
        if self._fetch is not None:
            self.path = self._fetch()
            self._fetch = None
        return self.path

    @functools.cached_property
    def zip(self) -> ZipArchive:
        return ZipArchive(self.file())

    @property
    def is_still_reading(self) -> bool:
        return self._scan is not None

    def facts(self, name: str) -> FileFacts:
        if self._scan is not None and name in self._scan.pending:
            self.save()
        return self._facts.files[name]

    def save(self) -> None:
        if self._scan is not None:
            self._scan.finish()
            self._scan = None
            self._remember()

    def packed(self) -> bytes:
        """Return the facts in a form that another machine can `unpack`."""
        self.save()
        return self.sha256.encode() + STORED.encode(_key(self.path, self.sha256), self._facts)

    @classmethod
    def unpack(
        cls, packed: bytes, path: Path, container: Container, fetch: Callable[[], Path]
    ) -> "ArchiveStore | None":
        """Return None if the facts are damaged, or if another release of libclash made them."""
        sha256 = packed[:_SHA256_LETTERS].decode("latin-1")
        facts = STORED.decode(_key(path, sha256), packed[_SHA256_LETTERS:])
        return None if facts is None else cls(path, container, sha256, facts, fetch)

    def _remember(self) -> None:
        cache.Store().save(STORED, _key(self.path, self.sha256), self._facts)

    def chunks(self, name: str) -> Iterator[bytes]:
        # Python source is kept without its prose, so only the file has its true bytes.
        kept = None if name.endswith(".py") else self._facts.texts.get(name)
        if kept is not None:
            return iter([kept])
        if self.container is Container.ZIP:
            return self.zip.chunks(name)
        return tar_archive.chunks(self.file(), name)

    def python_source(self, name: str) -> bytes:
        kept = self._facts.texts.get(name)
        return super().python_source(name) if kept is None else kept
