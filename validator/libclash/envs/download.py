"""Downloading package files into the cache."""

import hashlib
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter, Retry

from libclash import cache, progress
from libclash.errors import FetchError
from libclash.files import replacing
from libclash.sources.store import content_key

_TIMEOUT = (20, 180)


@dataclass(frozen=True)
class Remote:
    name: str
    """The package's name."""
    url: str
    sha256: str | None
    size: int | None

    @property
    def file_name(self) -> str:
        return Path(urllib.parse.unquote(urllib.parse.urlsplit(self.url).path)).name


def download(remotes: list[Remote]) -> list[Path]:
    """Return a local path for each file. A file in a local folder is used where it lies."""
    with requests.Session() as session, ThreadPoolExecutor(4) as pool:
        for scheme in ("https://", "http://"):
            session.mount(
                scheme, HTTPAdapter(max_retries=Retry(3, backoff_factor=0.5, status_forcelist=(502, 503, 504)))
            )
        with progress.task(f"Fetching {len(remotes)} packages", sum(remote.size or 0 for remote in remotes)) as advance:
            files = list(pool.map(lambda remote: _fetch(session, remote, advance), remotes))
    cache.prune(list(cache.directory("downloads").glob("*/*")), cache.DOWNLOADS_LIMIT)
    return files


def _fetch(session: requests.Session, remote: Remote, advance: progress.Advance) -> Path:
    parts = urllib.parse.urlsplit(remote.url)
    if parts.scheme == "file":
        return Path(urllib.request.url2pathname(parts.path))
    folder = hashlib.sha256((remote.sha256 or remote.url).encode()).hexdigest()[:24]
    path = cache.directory("downloads") / folder / remote.file_name
    if path.is_file() and remote.sha256 == content_key(path):
        cache.touch(path)
        advance(remote.size or 0)
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch, scratch.open("wb") as file:
            with session.get(
                remote.url, stream=True, timeout=_TIMEOUT, headers={"Accept-Encoding": "identity"}
            ) as reply:
                if not reply.ok:
                    raise FetchError(
                        f"cannot download {remote.file_name}: {parts.hostname} answers {reply.status_code}"
                    )
                digest = hashlib.sha256()
                for chunk in reply.iter_content(1 << 20):
                    digest.update(chunk)
                    advance(file.write(chunk))
            if remote.sha256 not in (None, digest.hexdigest()):
                raise FetchError(f"the download of {remote.file_name} does not have the hash that the index gives")
    except requests.RequestException as error:
        raise FetchError(
            f"cannot download {remote.file_name} from {parts.hostname} ({type(error).__name__})"
        ) from error
    except OSError as error:
        raise FetchError(f"cannot save {path}: {error.strerror}. LIBCLASH_CACHE moves the cache.") from error
    return path
