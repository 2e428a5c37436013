"""The cache: facts and downloads that can always be made again, so every fault here is a miss and never an error."""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import time
from pathlib import Path

from zlib_ng import zlib_ng

from libclash.files import replacing

FACTS_LIMIT = 1 << 30
DOWNLOADS_LIMIT = 20 << 30
_IN_USE_SECONDS = 3600
_FACT_MAKERS = ("binaries", "imports", "knowledge", "sources")


def directory(name: str) -> Path:
    if chosen := os.environ.get("LIBCLASH_CACHE"):
        return Path(chosen).absolute() / name
    usual = {"darwin": Path.home() / "Library/Caches", "win32": Path(os.environ.get("LOCALAPPDATA", Path.home()))}
    base = os.environ.get("XDG_CACHE_HOME") or usual.get(sys.platform, Path.home() / ".cache")
    return Path(base) / "libclash" / name


@functools.cache
def _code_fingerprint() -> bytes:
    """Facts that other code has made must not be reused."""
    digest = hashlib.sha256(sys.version.encode())
    for folder in _FACT_MAKERS:
        for module in sorted((Path(__file__).parent / folder).glob("*.py")):
            digest.update(module.read_bytes())
    return digest.digest()


def _entry(key: str) -> Path:
    return directory("facts") / hashlib.sha256(_code_fingerprint() + key.encode("utf-8", "surrogatepass")).hexdigest()


def _checksum(entry: Path, payload: bytes | memoryview) -> bytes:
    return zlib_ng.crc32(payload, zlib_ng.crc32(entry.name.encode())).to_bytes(4, "big")


def load(key: str) -> object:
    """Return what was stored under `key`, or None."""
    entry = _entry(key)
    try:
        data = memoryview(entry.read_bytes())
    except OSError:
        return None
    if len(data) <= 4 or data[:4] != _checksum(entry, data[4:]):
        return None
    touch(entry)
    return pickle.loads(data[4:])


def store(key: str, value: object) -> None:
    entry, payload = _entry(key), pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    with contextlib.suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with replacing(entry) as scratch, scratch.open("wb") as stream:
            stream.writelines((_checksum(entry, payload), payload))
        _prune_facts_once(entry.parent)


@functools.cache
def _prune_facts_once(folder: Path) -> None:
    prune(list(folder.iterdir()), FACTS_LIMIT, spare_seconds=0)


def touch(entry: Path) -> None:
    """Mark an entry as recently used."""
    with contextlib.suppress(OSError):
        os.utime(entry)


def prune(entries: list[Path], limit: int, spare_seconds: float = _IN_USE_SECONDS) -> None:
    """Delete the least recently used files above `limit` bytes, but none that another run may be reading."""
    dated = []
    for entry in entries:
        with contextlib.suppress(OSError):
            status = entry.stat()
            dated.append((status.st_mtime, status.st_size, entry))
    total = 0
    for used, size, entry in sorted(dated, reverse=True):
        total += size
        if total > limit and used <= time.time() - spare_seconds:
            with contextlib.suppress(OSError):
                entry.unlink()
