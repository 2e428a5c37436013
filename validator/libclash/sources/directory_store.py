"""Files on disk. Their facts are remembered for as long as the file's identity, size and times stay the same."""

import functools
import hashlib
import os
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from libclash import binaries, cache, progress
from libclash.errors import TargetError
from libclash.sources import paths
from libclash.sources.store import CHUNK, Facts, Store, map_by_size

_NEVER_LOADED = ("__pycache__", ".git", ".libclash-undo")
Stamp = tuple[int, int, int, int]
_SETTLED_NANOSECONDS = 2_000_000_000
"""A file changed more recently could change again within one tick of a coarse clock, unseen."""


class DirectoryStore(Store):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.fingerprint = ""
        self._root = os.path.realpath(path)
        cached = cache.load("directory " + self._root)
        self._remembered: dict[str, tuple[Stamp, Facts]] = cached if isinstance(cached, dict) else {}
        self._current: dict[str, tuple[Stamp, Facts]] = {}
        self._learned = False

    def walk(self, skip: Collection[str] = ()) -> tuple[list[str], dict[str, str]]:
        """List the regular files and the links, without following any."""
        files, links, pending = [], {}, [""]
        while pending:
            folder = pending.pop()
            try:
                with os.scandir(self._on_disk(folder)) as entries:
                    for entry in entries:
                        name = paths.join(folder, entry.name)
                        if entry.is_symlink():
                            links[name] = os.readlink(entry).replace(os.sep, "/")
                        elif entry.is_file():
                            files.append(name)
                        elif entry.is_dir() and entry.name not in _NEVER_LOADED and name not in skip:
                            pending.append(name)
            except OSError as error:
                raise TargetError(f"cannot list {error.filename}: {error.strerror}") from error
        return sorted(files), links

    def _on_disk(self, name: str) -> str:
        return name if paths.is_absolute(name) else f"{self._root}/{name}"

    def _stamp(self, name: str) -> Stamp:
        try:
            status = os.stat(self._on_disk(name))
        except OSError as error:
            raise TargetError(f"cannot read {error.filename}: {error.strerror}") from error
        return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns

    def identity(self, name: str) -> tuple[int, int]:
        """Equal for hard links to one file."""
        status = os.stat(self._on_disk(name))
        return status.st_dev, status.st_ino

    def prefetch(self, names: list[str], others: Collection[str] = ()) -> None:
        """Read the files that will be needed, in parallel. They, and the `others` by name, make the fingerprint."""
        stamps = {name: self._stamp(name) for name in names}
        changed = [name for name, stamp in stamps.items() if not self._recall(name, stamp)]
        with progress.task(f"Reading {self.path}", sum(stamps[name][0] for name in changed)) as advance:
            map_by_size(lambda name: advance(self._learn(name, stamps[name]).size), changed, lambda n: stamps[n][0])
        digest = hashlib.sha256("\0".join([self._root, *names, *others]).encode("utf-8", "surrogatepass"))
        digest.update(b"".join(self._current[name][1].sha256 for name in names))
        self.fingerprint = digest.hexdigest()

    def _recall(self, name: str, stamp: Stamp) -> Facts | None:
        known = self._remembered.get(name)
        if known is None or known[0] != stamp:
            return None
        self._current[name] = known
        return known[1]

    def _learn(self, name: str, stamp: Stamp) -> Facts:
        try:
            with open(self._on_disk(name), "rb", buffering=0) as stream:
                first = stream.read(min(CHUNK, stamp[0]))
                digest = hashlib.sha256(first)
                while len(first) < stamp[0] and (chunk := stream.read(CHUNK)):
                    digest.update(chunk)
                native = binaries.parse(stream, stamp[0]) if binaries.looks_native(first) else None
        except OSError as error:
            raise TargetError(f"cannot read {self._on_disk(name)}: {error.strerror}") from error
        facts = Facts(stamp[0], digest.digest(), native or binaries.not_native(name, first))
        self._current[name], self._learned = (stamp, facts), True
        return facts

    def facts(self, name: str) -> Facts:
        if known := self._current.get(name):
            return known[1]
        stamp = self._stamp(name)
        return self._recall(name, stamp) or self._learn(name, stamp)

    def chunks(self, name: str) -> Iterator[bytes]:
        with open(self._on_disk(name), "rb") as stream:
            yield from iter(functools.partial(stream.read, CHUNK), b"")

    def save(self) -> None:
        if self._learned:
            settled = time.time_ns() - _SETTLED_NANOSECONDS
            keep = {name: known for name, known in self._current.items() if max(known[0][2:]) < settled}
            cache.store("directory " + self._root, keep)
            self._learned = False
