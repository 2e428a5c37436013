"""PackageRefs and paths -> Sources. Each package is read once, and not even fetched if its facts are in the cache."""

import functools
from collections.abc import Sequence
from concurrent.futures import Future, as_completed
from pathlib import Path

from libclash.installs.resolve import download
from libclash.model.install_set import PackageKind, PackageRef
from libclash.packages.sources.archive_store import ArchiveStore, Container, has_facts, keep_facts
from libclash.packages.sources.conda import CondaPackage
from libclash.packages.sources.package import Source
from libclash.packages.sources.targets import open_target
from libclash.packages.sources.wheel import Wheel
from libclash.support import cache, progress, workers
from libclash.support.errors import FetchError
from libclash.support.threads import map_by_size

_PACKAGES_WORTH_WORKERS = 12


class PackageReader:
    """It takes files and folders to stay as they are for as long as it lives."""

    def __init__(self, store: cache.Store | None = None) -> None:
        self.store = store or cache.Store()
        self._by_ref: dict[PackageRef, Source] = {}
        self._by_path: dict[tuple[Path, bool], Source] = {}

    def open_path(self, path: Path, *, building: bool = False) -> Source:
        """Read a target that the user named. Its `ref` can go into an InstallSet."""
        if (path, building) not in self._by_path:
            self._by_path[path, building] = self.add(open_target(path, building=building))
        return self._by_path[path, building]

    def add(self, source: Source) -> Source:
        """Let a source that was read elsewhere answer to its `ref`."""
        self._by_ref[source.ref] = source
        return source

    def fetch(self, refs: Sequence[PackageRef]) -> None:
        """Make sure that the packages can be opened. Of many, each is read in another process as it arrives."""
        wanted = [ref for ref in dict.fromkeys(refs) if ref not in self._by_ref and not self._has_facts(ref)]
        if sum(ref.is_remote for ref in wanted) >= _PACKAGES_WORTH_WORKERS and cache.is_lasting("facts"):
            _read_into_the_cache(wanted)
        self._open([ref for ref in wanted if not self._has_facts(ref)])

    def _has_facts(self, ref: PackageRef) -> bool:
        return ref.is_remote and ref.sha256 is not None and has_facts(self.store, Path(ref.file_name), ref.sha256)

    def open_all(self, refs: Sequence[PackageRef]) -> list[Source]:
        self.fetch(refs)
        return self._open(refs)

    def _open(self, refs: Sequence[PackageRef]) -> list[Source]:
        unread = [ref for ref in dict.fromkeys(refs) if ref not in self._by_ref and not self.recall(ref)]
        files = dict(zip(unread, download.download(unread), strict=True))
        sources = map_by_size(lambda ref: _open_file(ref, files[ref]), unread, lambda ref: _size(files[ref]))
        for source in sources:
            self.add(source)
        return [self._by_ref[ref] for ref in refs]

    def recall(self, ref: PackageRef) -> bool:
        """Open a remote package from its cached facts. Return whether they were there."""
        if not ref.is_remote or ref.sha256 is None:
            return False
        fetch = functools.partial(download.download_one, ref)
        store = ArchiveStore.from_cache(self.store, download.place_in_cache(ref), _container(ref), ref.sha256, fetch)
        return self._add_store(ref, store)

    def add_packed(self, ref: PackageRef, packed: bytes) -> bool:
        """Open a package from facts that were read elsewhere. Return whether they can be used."""
        if ref in self._by_ref:
            return True
        fetch = functools.partial(download.download_one, ref)
        path = ref.local_path or download.place_in_cache(ref)
        return self._add_store(ref, ArchiveStore.unpack(packed, path, _container(ref), fetch))

    def _add_store(self, ref: PackageRef, store: ArchiveStore | None) -> bool:
        if store is None:
            return False
        source = Wheel(store) if ref.kind is PackageKind.PIP else CondaPackage(store)
        source.ref = ref
        self.add(source)
        return True


def _read_into_the_cache(refs: Sequence[PackageRef]) -> None:
    """A file that a worker cannot read is left out. Opening it then raises the error with its reason."""
    reading: list[Future[None]] = []
    with workers.Pool() as pool, progress.task(f"Reading {len(refs)} packages", len(refs)) as advance:

        def read(ref: PackageRef, path: Path) -> None:
            if ref.is_remote:
                reading.append(pool.submit(keep_facts, path, _container(ref), ref.sha256))

        download.download(refs, read)
        for _ in as_completed(reading):
            advance(1)


def _container(ref: PackageRef) -> Container:
    return Container.ZIP if ref.kind is PackageKind.PIP else Container.TAR


def _open_file(ref: PackageRef, path: Path) -> Source:
    source = open_target(path, building=ref.kind is PackageKind.BUILD_PREFIX)
    is_as_recorded = ref.sha256 == source.ref.sha256 if ref.sha256 else download.has_its_hash(ref, path)
    if not is_as_recorded:
        raise FetchError(f"{path} does not have the hash that is recorded for it")
    source.ref = ref
    return source


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
