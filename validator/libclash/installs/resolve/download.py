"""Downloading package files into the cache."""

import contextlib
import glob
import hashlib
import os
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from libclash.installs.resolve import credentials, network
from libclash.model.install_set import PackageRef
from libclash.support import cache, progress, threads
from libclash.support.errors import FetchError

# requests is slow to import, and most runs download nothing.
if TYPE_CHECKING:
    import requests

_AT_ONCE = 4
_MOST_FAILURES = 3
"""More than these point at the network or at a login, and not at single files."""
_CHUNK = 256 << 10

Arrival = Callable[[PackageRef, Path], None]
"""It is told of each file as soon as that is there, on any thread."""


class MissingFilesError(FetchError):
    """Some files could not be fetched. The others are in the cache."""

    def __init__(self, message: str, reasons: Mapping[PackageRef, str] = {}) -> None:
        super().__init__(message)
        self.reasons = reasons


def place_in_cache(ref: PackageRef) -> Path:
    """Return where an earlier run would have left the package."""
    return cache.location("downloads") / _entry_name(ref)


def _entry_name(ref: PackageRef) -> Path:
    folder = hashlib.sha256((ref.sha256 or ref.address).encode()).hexdigest()[:24]
    return Path(folder, ref.file_name)


def download_one(ref: PackageRef) -> Path:
    return download([ref])[0]


def download(refs: Sequence[PackageRef], on_arrival: Arrival = lambda ref, path: None) -> list[Path]:
    """Return a local path for each package. One on this machine is used where it lies."""
    found = {ref: ref.local_path or _cached(ref) for ref in refs}
    for ref, path in found.items():
        if path:
            on_arrival(ref, path)
    absent = [ref for ref, path in found.items() if path is None]
    if absent:
        _fetch_all(absent, on_arrival)
        cache.prune(files_in_cache(), cache.DOWNLOADS_LIMIT)
    return [found[ref] or cache.directory("downloads") / _entry_name(ref) for ref in refs]


def files_in_cache() -> list[Path]:
    """Another process may remove a folder meanwhile. `Path.glob` would then raise, and `glob.glob` goes on."""
    downloads = cache.directory("downloads")
    return [downloads / name for name in glob.glob("*/*", root_dir=downloads)]


def has_its_hash(ref: PackageRef, path: Path) -> bool:
    """Whether a file has the strongest hash that is known for the package. With none known, any file has."""
    algorithm, expected = ("sha256", ref.sha256) if ref.sha256 else ("md5", ref.md5)
    if not expected:
        return True
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return digest.hexdigest() == expected.lower()


def _cached(ref: PackageRef) -> Path | None:
    """Without a hash, nothing says that the file at a URL is still the one in the cache."""
    if not ref.sha256 and not ref.md5:
        return None
    for folder in cache.places("downloads"):
        path = folder / _entry_name(ref)
        if os.access(path, os.R_OK) and path.is_file() and has_its_hash(ref, path):
            cache.touch(path)
            return path
    return None


def _fetch_all(refs: list[PackageRef], on_arrival: Arrival) -> None:
    import requests

    downloads = cache.directory("downloads")
    total_size = sum(ref.size or 0 for ref in refs)
    with (
        requests.Session() as session,
        # This thread owns the unfinished files, so that they go even if a download is still stalled.
        tempfile.TemporaryDirectory(prefix="unfinished-", dir=downloads, ignore_cleanup_errors=True) as unfinished,
        progress.task(f"Fetching {len(refs)} packages", total_size) as advance,
        contextlib.closing(_Fetcher(session, downloads, Path(unfinished), advance)) as fetcher,
    ):

        def fetch(ref: PackageRef) -> None:
            fetcher.fetch(ref)
            if ref not in fetcher.failures:
                on_arrival(ref, downloads / _entry_name(ref))

        # The largest take longest to read too, so they go first.
        threads.run_abandonable(fetch, sorted(refs, key=lambda ref: -(ref.size or 0)), _AT_ONCE)
    if fetcher.failures:
        raise MissingFilesError("\n".join(sorted(fetcher.failures.values())), fetcher.failures)


class _Fetcher:
    def __init__(
        self, session: "requests.Session", downloads: Path, unfinished: Path, advance: progress.Advance
    ) -> None:
        self._session = session
        self._downloads = downloads
        self._unfinished = unfinished
        self._advance = advance
        self._closed = threading.Event()
        self.failures: dict[PackageRef, str] = {}

    def close(self) -> None:
        """Have the downloads that still run end at their next step."""
        self._closed.set()

    def fetch(self, ref: PackageRef) -> None:
        path = self._downloads / _entry_name(ref)
        scratch = self._unfinished / str(threading.get_ident())
        try:
            if not self._receive(ref, scratch):
                return
            if not has_its_hash(ref, scratch):
                raise FetchError(f"the download of {ref.file_name} does not have the hash that the index gives")
            path.parent.mkdir(exist_ok=True)
            os.replace(scratch, path)
        except OSError as error:
            raise FetchError(f"cannot save {path}: {error.strerror}. LIBCLASH_CACHE moves the cache.") from error

    def _receive(self, ref: PackageRef, scratch: Path) -> bool:
        try:
            network.retrying(f"download {ref.file_name}", lambda patience: self._attempt(ref, scratch, patience))
        except FetchError as error:
            self.failures[ref] = str(error)
            if len(self.failures) > _MOST_FAILURES:
                raise
        return ref not in self.failures

    def _attempt(self, ref: PackageRef, scratch: Path, patience: network.Patience) -> None:
        self._require_open()
        host = credentials.host_of(ref.address)
        received = 0
        try:
            with network.get(self._session, ref.address, {"Accept-Encoding": "identity"}, patience) as reply:
                if not reply.ok:
                    raise FetchError(f"cannot download {ref.file_name}: {host} answers {reply.status_code}")
                with scratch.open("wb") as file:
                    for chunk in reply.iter_content(_CHUNK):
                        self._require_open()
                        received += file.write(chunk)
                        self._advance(len(chunk))
                        patience.reached(received)
                # Without a Content-Length, a connection that breaks looks like the end of the file.
                if "Content-Length" not in reply.headers and received < (ref.size or 0):
                    raise network.TransientError(f"the answer of {host} was cut off")
        except network.TransientError:
            self._require_open()
            self._advance(-received)
            raise

    def _require_open(self) -> None:
        if self._closed.is_set():
            raise FetchError("the downloads were stopped")
