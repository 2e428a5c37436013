"""Downloading package files into the cache."""

import hashlib
import urllib.parse
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, TYPE_CHECKING

from libclash import cache, progress
from libclash.archives.facts import sha256_of
from libclash.errors import FetchError
from libclash.files import replacing
from libclash.install_set import PackageRef
from libclash.resolve import credentials

# requests is slow to import, and most runs download nothing.
if TYPE_CHECKING:
    import requests

_TIMEOUT = (20, 180)
_AT_ONCE = 4


def place_in_cache(ref: PackageRef) -> Path:
    folder = hashlib.sha256((ref.sha256 or ref.location).encode()).hexdigest()[:24]
    return cache.directory("downloads") / folder / ref.file_name


def download_one(ref: PackageRef) -> Path:
    return download([ref])[0]


def download(refs: Sequence[PackageRef]) -> list[Path]:
    """Return a local path for each package. One on this machine is used where it lies."""
    absent = [ref for ref in refs if ref.is_remote and not _is_cached(ref)]
    if absent:
        _fetch_all(absent)
        cache.prune(list(cache.directory("downloads").glob("*/*")), cache.DOWNLOADS_LIMIT)
    return [ref.local_path or place_in_cache(ref) for ref in refs]


def _is_cached(ref: PackageRef) -> bool:
    path = place_in_cache(ref)
    if not path.is_file() or ref.sha256 != sha256_of(path):
        return False
    cache.touch(path)
    return True


def _fetch_all(refs: list[PackageRef]) -> None:
    import requests
    from requests.adapters import HTTPAdapter, Retry

    total_size = sum(ref.size or 0 for ref in refs)
    with requests.Session() as session, ThreadPoolExecutor(_AT_ONCE) as pool:
        retry = Retry(3, backoff_factor=0.5, status_forcelist=(502, 503, 504))
        for scheme in ("https://", "http://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        with progress.task(f"Fetching {len(refs)} packages", total_size) as advance:
            list(pool.map(lambda ref: _fetch(session, ref, advance), refs))


def _fetch(session: "requests.Session", ref: PackageRef, advance: progress.Advance) -> None:
    import requests

    path = place_in_cache(ref)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch, scratch.open("wb") as file:
            sha256 = _stream_into(file, session, ref, advance)
            if ref.sha256 not in (None, sha256):
                raise FetchError(f"the download of {ref.file_name} does not have the hash that the index gives")
    except requests.RequestException as error:
        raise FetchError(f"cannot download {ref.file_name} from {_host(ref)} ({type(error).__name__})") from error
    except OSError as error:
        raise FetchError(f"cannot save {path}: {error.strerror}. LIBCLASH_CACHE moves the cache.") from error


def _stream_into(file: IO[bytes], session: "requests.Session", ref: PackageRef, advance: progress.Advance) -> str:
    """Write the package to `file`, and return its SHA-256."""
    digest = hashlib.sha256()
    with credentials.get(
        session, ref.location, {"Accept-Encoding": "identity"}, stream=True, timeout=_TIMEOUT
    ) as reply:
        if not reply.ok:
            raise FetchError(f"cannot download {ref.file_name}: {_host(ref)} answers {reply.status_code}")
        for chunk in reply.iter_content(1 << 20):
            digest.update(chunk)
            advance(file.write(chunk))
    return digest.hexdigest()


def _host(ref: PackageRef) -> str | None:
    return urllib.parse.urlsplit(ref.location).hostname
