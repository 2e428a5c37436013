"""Files on disk. Their facts are remembered for as long as the file's identity, size and times stay the same."""

import functools
import hashlib
import os
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from libclash.packages import binaries
from libclash.packages.archives.facts import CHUNK, FileFacts, facts_table
from libclash.packages.sources.store import Store
from libclash.support import cache, paths, progress
from libclash.support.errors import TargetError
from libclash.support.threads import map_by_size

UNDO_FOLDER = ".libclash-undo"
LOCK_FILE = ".libclash-lock"
_NEVER_LOADED = ("__pycache__", ".git", UNDO_FOLDER)
_SETTLED_NANOSECONDS = 2_000_000_000
"""A file changed more recently could change again within one tick of a coarse clock, unseen."""


class _Stamp(NamedTuple):
    size: int
    inode: int
    modified: int
    changed: int


class _KnownFile(NamedTuple):
    stamp: _Stamp
    facts: FileFacts


_STORED = facts_table("folder", dict[str, _KnownFile])


class DirectoryStore(Store):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.fingerprint = ""
        self._root = os.path.realpath(path)
        self._from_last_run = cache.Store().load(_STORED, self._root) or {}
        self._current: dict[str, _KnownFile] = {}
        self._prefetched: frozenset[str] = frozenset()
        self._has_news = False

    def walk(self, skip: Collection[str] = ()) -> tuple[list[str], dict[str, str]]:
        """Return the regular files, and the links with their targets. No link is followed."""
        files: list[str] = []
        links: dict[str, str] = {}
        pending = [""]
        while pending:
            folder = pending.pop()
            try:
                with os.scandir(self._on_disk(folder)) as entries:
                    for entry in entries:
                        name = paths.join(folder, entry.name)
                        if entry.is_symlink():
                            links[name] = os.readlink(entry).replace(os.sep, "/")
                        elif entry.is_file() and entry.name != LOCK_FILE:
                            files.append(name)
                        elif entry.is_dir() and entry.name not in _NEVER_LOADED and name not in skip:
                            pending.append(name)
            except OSError as error:
                raise TargetError(f"cannot list {error.filename}: {error.strerror}") from error
        return sorted(files), links

    def _on_disk(self, name: str) -> str:
        return name if paths.is_absolute(name) else f"{self._root}/{name}"

    def _stamp(self, name: str) -> _Stamp:
        try:
            status = os.stat(self._on_disk(name))
        except OSError as error:
            raise TargetError(f"cannot read {error.filename}: {error.strerror}") from error
        # Windows can give an inode number of 128 bits, and the cache holds 64.
        return _Stamp(status.st_size, status.st_ino % (1 << 64), status.st_mtime_ns, status.st_ctime_ns)

    def identity(self, name: str) -> tuple[int, int]:
        """Return a value that is equal for hard links to one file."""
        status = os.stat(self._on_disk(name))
        return status.st_dev, status.st_ino

    def prefetch(self, names: list[str], others: Collection[str] = ()) -> None:
        """Read files in parallel. Their content, and the mere names of the `others`, make the fingerprint."""
        stamps = {name: self._stamp(name) for name in names}
        changed = [name for name, stamp in stamps.items() if not self._recall(name, stamp)]
        total_size = sum(stamps[name].size for name in changed)
        with progress.task(f"Reading {self.path}", total_size) as advance:

            def learn(name: str) -> None:
                advance(self._learn(name, stamps[name]).size)

            map_by_size(learn, changed, lambda name: stamps[name].size)
        self._prefetched = frozenset(names)
        self.fingerprint = self.fingerprint_of([*names, *others])

    def fingerprint_of(self, names: Collection[str]) -> str:
        digest = hashlib.sha256("\0".join([self._root, *names]).encode("utf-8", "surrogatepass"))
        digest.update(b"".join(self._current[name].facts.sha256 for name in names if name in self._prefetched))
        return digest.hexdigest()

    def digest_of_stamps(self, names: list[str]) -> str | None:
        """Return a digest that changes when any of these files does, or None if one is too new for that."""
        stamps = [self._stamp(name) for name in names]
        cutoff = time.time_ns() - _SETTLED_NANOSECONDS
        if any(stamp.modified >= cutoff or stamp.changed >= cutoff for stamp in stamps):
            return None
        return hashlib.sha256(ascii(stamps).encode()).hexdigest()

    def _recall(self, name: str, stamp: _Stamp) -> FileFacts | None:
        known = self._from_last_run.get(name)
        if known is None or known.stamp != stamp:
            return None
        self._current[name] = known
        return known.facts

    def _learn(self, name: str, stamp: _Stamp) -> FileFacts:
        try:
            with open(self._on_disk(name), "rb", buffering=0) as stream:
                first = stream.read(min(CHUNK, stamp.size))
                digest = hashlib.sha256(first)
                if len(first) < stamp.size:
                    for chunk in iter(functools.partial(stream.read, CHUNK), b""):
                        digest.update(chunk)
                native = binaries.parse(stream, stamp.size) if binaries.looks_native(first) else None
        except OSError as error:
            raise TargetError(f"cannot read {self._on_disk(name)}: {error.strerror}") from error
        facts = FileFacts(stamp.size, digest.digest(), native or binaries.not_native(name, first))
        self._current[name] = _KnownFile(stamp, facts)
        self._has_news = True
        return facts

    def facts(self, name: str) -> FileFacts:
        known = self._current.get(name)
        if known is not None:
            return known.facts
        stamp = self._stamp(name)
        return self._recall(name, stamp) or self._learn(name, stamp)

    def chunks(self, name: str) -> Iterator[bytes]:
        with open(self._on_disk(name), "rb") as stream:
            yield from iter(functools.partial(stream.read, CHUNK), b"")

    def save(self) -> None:
        if not self._has_news:
            return
        cutoff = time.time_ns() - _SETTLED_NANOSECONDS
        settled = {
            name: known
            for name, known in self._current.items()
            if known.stamp.modified < cutoff and known.stamp.changed < cutoff
        }
        cache.Store().save(_STORED, self._root, settled)
        self._has_news = False
