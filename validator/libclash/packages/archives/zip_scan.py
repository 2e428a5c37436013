"""Reading the facts of a zip archive on all cores: its texts at once, and its heavy parts in the background."""

import os
import stat
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from libclash.packages.archives import texts
from libclash.packages.archives.facts import FileFacts, PackageFacts, inspect
from libclash.packages.archives.zip_archive import ZipArchive
from libclash.support import progress

_LARGE_MEMBER = 4 << 20
_HUGE_MEMBER = 64 << 20
_MEMBERS_WORTH_A_CHILD = 3000
_LONGEST_LINK = 4096
_NOT_READ_YET = FileFacts(0, b"", None)

_Batch = tuple[str, ...]
"""The names of members that are read together."""


class Original(NamedTuple):
    """The archive that another was made from, with its finished facts."""

    archive: ZipArchive
    facts: PackageFacts


class ZipScan:
    """The facts of the members in `pending` are not valid until `finish` returns.

    A member that the `original` stores in the very same bytes takes its facts from there.
    `alone` reads all on this thread, for when other archives keep the other cores busy.
    """

    def __init__(self, archive: ZipArchive, original: Original | None = None, *, alone: bool = False) -> None:
        self.archive = archive
        self._original = original
        self._texts = {name for name, entry in archive.members.items() if texts.is_kept(name, entry.file_size)}
        self._under_way = {} if alone else self._start_batches()
        self.pending = {name for batch in self._under_way for name in batch}
        self.facts = self._read_the_rest()

    def _start_batches(self) -> dict[_Batch, Future[list[FileFacts]]]:
        pool = ThreadPoolExecutor(min(4, os.cpu_count() or 1))
        under_way = {batch: pool.submit(self._read_batch, batch) for batch in self._batches()}
        pool.shutdown(wait=False)
        return under_way

    def _batches(self) -> list[_Batch]:
        """Return the work for the background, heaviest first."""
        sizes = {name: entry.file_size for name, entry in self.archive.members.items() if name not in self._texts}
        largest_first = sorted(sizes, key=sizes.__getitem__, reverse=True)
        if len(sizes) < _MEMBERS_WORTH_A_CHILD:
            return [(name,) for name in largest_first if sizes[name] >= _LARGE_MEMBER]
        huge = [(name,) for name in largest_first if sizes[name] >= _HUGE_MEMBER]
        return [*huge, tuple(name for name in sizes if sizes[name] < _HUGE_MEMBER)]

    def _copied(self, names: Iterable[str]) -> dict[str, FileFacts]:
        """Return the facts of those members that are copies of the original's."""
        if self._original is None:
            return {}
        archive, facts = self._original
        with self.archive.kept_open(), archive.kept_open():
            return {name: facts.files[name] for name in names if self.archive.has_same_bytes(name, archive)}

    def _read_batch(self, batch: _Batch) -> list[FileFacts]:
        archive = self.archive
        found = self._copied(batch)
        unread = [name for name in batch if name not in found]
        entries = [archive.members[name] for name in unread]
        is_heavy = len(entries) >= _MEMBERS_WORTH_A_CHILD or sum(entry.file_size for entry in entries) >= _HUGE_MEMBER
        read = archive.inspect_in_child if is_heavy else archive.inspect_all
        found.update(zip(unread, read(entries), strict=True))
        return [found[name] for name in batch]

    def _read_the_rest(self) -> PackageFacts:
        archive = self.archive
        files: dict[str, FileFacts] = {}
        links: dict[str, str] = {}
        copied = self._copied(name for name in archive.members if name not in self.pending)
        kept = texts.TextsBuilder(self._original.facts.texts if self._original else None)
        with progress.task(f"Reading {archive.path.name}", len(archive.members)) as advance, archive.kept_open():
            for name, entry in archive.members.items():
                if name in self.pending:
                    files[name] = _NOT_READ_YET
                elif name in copied:
                    files[name] = copied[name]
                    if name in self._texts:
                        kept.take_over(name)
                elif name in self._texts:
                    content = b"".join(archive.inflated(entry))
                    kept.add(name, content)
                    files[name] = inspect(name, entry.file_size, iter([content]))
                else:
                    files[name] = archive.inspect(entry)
                if stat.S_ISLNK(entry.external_attr >> 16) and entry.file_size <= _LONGEST_LINK:
                    links[name] = b"".join(archive.inflated(entry)).decode("utf-8", "replace")
                advance(1)
        return PackageFacts(files, links, kept.finish(), archive.repeated)

    def finish(self) -> None:
        """Wait for the background. The batches that no thread has begun are read here, lightest first."""
        with progress.task(f"Reading the binaries of {self.archive.path.name}"):
            for batch, future in reversed(self._under_way.items()):
                facts = self._read_batch(batch) if future.cancel() else future.result()
                self.facts.files.update(zip(batch, facts, strict=True))
        self._under_way = {}
        self.pending = set()
