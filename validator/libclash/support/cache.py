"""The cache: facts and downloads that can always be made again, so every fault here is a miss and never an error.

An entry is MessagePack in one zstd frame with a checksum. It holds data only, and is checked against its type as it is
read, so that a cache can be shared between people and restored in CI.
"""

import atexit
import contextlib
import functools
import hashlib
import os
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from libclash.support import progress
from libclash.support.files import replacing
from libclash.support.zstandard import zstd

FORMAT = 2
"""Raise it whenever the same package would give other facts or another summary. tests/support/golden tells when."""
FACTS_LIMIT = 1 << 30
DOWNLOADS_LIMIT = 20 << 30
_LARGEST_ENTRY = 1 << 30
_IN_USE_SECONDS = 3600
_WITH_CHECKSUM: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}

Value = TypeVar("Value")

_choosing = threading.Lock()
_stand_ins: dict[Path, tempfile.TemporaryDirectory[str]] = {}
_warned_of: set[Path] = set()


def location(name: str) -> Path:
    """Return where a folder of the cache is kept between runs. It may not exist, and may be read-only."""
    chosen = os.environ.get("LIBCLASH_CACHE")
    if chosen:
        return Path(chosen).absolute() / name
    import platformdirs

    return platformdirs.user_cache_path("libclash", appauthor=False, opinion=False) / name


def directory(name: str) -> Path:
    """Return a folder of the cache to write in. If its location takes no writes, a temporary one serves this run."""
    folder = location(name)
    with _choosing:
        if folder not in _stand_ins:
            try:
                _try_writing(folder)
            except OSError as error:
                _warn_once(folder.parent, error)
                _stand_ins[folder] = tempfile.TemporaryDirectory(prefix="libclash-cache-", ignore_cleanup_errors=True)
                atexit.register(remove_temporary)
            else:
                return folder
        return Path(_stand_ins[folder].name)


def places(name: str) -> list[Path]:
    """Return the folders that may hold entries of a kind: the lasting one, and the temporary one if there is one."""
    folder = location(name)
    if folder in _stand_ins:
        return [folder, Path(_stand_ins[folder].name)]
    return [folder]


def remove_temporary() -> None:
    while _stand_ins:
        _, stand_in = _stand_ins.popitem()
        stand_in.cleanup()


def _try_writing(folder: Path) -> None:
    """Permissions do not tell of a full disk, or of what root may do."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
        probe.write(b"probe")


def _warn_once(cache: Path, error: OSError) -> None:
    if cache not in _warned_of:
        _warned_of.add(cache)
        progress.warn(
            f"cannot write to the cache {cache} ({error.strerror}), so what this run learns is not kept. "
            "LIBCLASH_CACHE moves the cache."
        )


def is_lasting(name: str) -> bool:
    """Whether a folder of the cache takes writes, so that other processes can find what is put there."""
    return directory(name) == location(name)


class Table(Generic[Value]):
    """One kind of entry. The hooks are msgspec's, for types that it does not know."""

    def __init__(
        self,
        name: str,
        value_type: type[Value],
        *,
        enc_hook: Callable[[Any], Any] | None = None,
        dec_hook: Callable[[type, Any], Any] | None = None,
    ) -> None:
        self._name = name
        self.value_type = value_type
        self._enc_hook = enc_hook
        self._dec_hook = dec_hook

    def encode(self, key: str, value: Value) -> bytes:
        """Return an entry's content. It starts with the entry's own name, so that it cannot pass for another."""
        plain = bytearray(self.entry_name(key).encode())
        msgspec.msgpack.Encoder(enc_hook=self._enc_hook).encode_into(value, plain, len(plain))
        return zstd.compress(plain, options=_WITH_CHECKSUM)

    def decode(self, key: str, content: bytes) -> Value | None:
        label = self.entry_name(key).encode()
        try:
            decompressor = zstd.ZstdDecompressor()
            plain = decompressor.decompress(content, _LARGEST_ENTRY)
            if not decompressor.eof or not plain.startswith(label):
                return None
            payload = memoryview(plain)[len(label) :]
            return msgspec.msgpack.decode(payload, type=self.value_type, dec_hook=self._dec_hook)
        except (zstd.ZstdError, msgspec.DecodeError, UnicodeError, RecursionError):
            return None

    def entry_name(self, key: str) -> str:
        return f"{self._name}-{FORMAT}-{hashlib.sha256(key.encode('utf-8', 'surrogatepass')).hexdigest()}"


class Store:
    """A folder of entries. Each key must hold everything that its value depends on."""

    def __init__(self, folder: str = "facts") -> None:
        self._folder = folder

    def load(self, table: Table[Value], key: str) -> Value | None:
        """Return what was saved under a key, or None if that is absent or damaged."""
        entry = location(self._folder) / table.entry_name(key)
        try:
            value = table.decode(key, entry.read_bytes())
        except OSError:
            return None
        touch(entry)
        return value

    def has(self, table: Table[Value], key: str) -> bool:
        """Whether there is an entry. It may yet prove damaged."""
        return os.path.isfile(location(self._folder) / table.entry_name(key))

    def save(self, table: Table[Value], key: str, value: Value) -> None:
        # A file name may not be valid Unicode. Its package is then read anew each time.
        with contextlib.suppress(UnicodeError):
            self.write(table.entry_name(key), table.encode(key, value))

    def write(self, name: str, content: bytes) -> None:
        folder = location(self._folder)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with replacing(folder / name, durable=False) as scratch:
                scratch.write_bytes(content)
            _prune_facts_once(folder)
        except OSError as error:
            _warn_once(location(""), error)


@functools.cache
def release_digest() -> str:
    """Return a digest of libclash's own code and tables. Any change to them can change a verdict."""
    digest = hashlib.sha256()
    for folder, subfolders, names in os.walk(Path(__file__).parents[1]):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__", "pages", "cli", "commands", "reports"})
        for name in sorted(names):
            digest.update(Path(folder, name).read_bytes())
    return digest.hexdigest()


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
    for last_used, size, entry in sorted(dated, reverse=True):
        total += size
        if total > limit and last_used <= time.time() - spare_seconds:
            with contextlib.suppress(OSError):
                entry.unlink()
