"""The one way to a machine's own files. Whatever a verdict takes from the machine is asked of a SystemFiles."""

import abc
import enum
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from libclash.packages.archives.facts import FileFacts
from libclash.packages.sources.directory_store import DirectoryStore
from libclash.packages.sources.store import Store
from libclash.support import paths

_MOST_LINKS = 40


class Kind(enum.Enum):
    FILE = enum.auto()
    FOLDER = enum.auto()
    LINK = enum.auto()


class Entry(NamedTuple):
    kind: Kind
    target: str = ""
    """Where a link leads."""


def resolve_in_root(path: str, entry_at: Callable[[str], Entry | None]) -> str | None:
    """Follow links as the kernel does under chroot, where neither `..` nor an absolute link leaves the root.

    Return the link-free absolute path, or None if nothing is there. `entry_at` only ever gets link-free parents.
    """
    done = ""
    pending = path.split("/")[::-1]
    links_left = _MOST_LINKS
    while pending:
        part = pending.pop()
        if part in ("", "."):
            continue
        if part == "..":
            done = paths.parent(done)
            continue
        entry = entry_at(f"{done}/{part}")
        if entry is None or (entry.kind is Kind.FILE and pending):
            return None
        if entry.kind is not Kind.LINK:
            done = f"{done}/{part}"
            continue
        links_left -= 1
        if not links_left:
            return None
        if entry.target.startswith("/"):
            done = ""
        pending += entry.target.split("/")[::-1]
    return done or "/"


class SystemFiles(Store):
    """Paths are absolute, as a process on that machine sees them. All but `real` take link-free ones."""

    is_host = False
    fingerprint = ""

    @abc.abstractmethod
    def real(self, path: str) -> str | None:
        """Return the link-free path of an existing file or folder, or None."""

    @abc.abstractmethod
    def is_file(self, real: str) -> bool: ...

    @abc.abstractmethod
    def listdir(self, real: str) -> list[str] | None: ...

    @abc.abstractmethod
    def identity(self, real: str) -> object:
        """Return a value that is equal for hard links to one file."""

    def variable(self, name: str) -> str:
        """Return an environment variable of the machine's processes, or "" if it is not set."""
        return ""

    def root(self) -> "SystemFiles":
        """Return the folder or the image itself, to run something inside it."""
        return self

    def file(self, path: str) -> str | None:
        """Return the link-free path of an existing file, or None."""
        real = self.real(path)
        return real if real and self.is_file(real) else None

    def content(self, path: str) -> bytes:
        """Return a small file whole. One that is absent or cannot be read is empty."""
        real = self.file(path)
        try:
            return self.read(real) if real else b""
        except OSError:
            return b""


class _OnDisk(SystemFiles):
    def __init__(self, root: Path) -> None:
        self.path = root
        self._store = DirectoryStore(root)

    @abc.abstractmethod
    def _name(self, real: str) -> str:
        """Return the name that the store has for a file."""

    def is_file(self, real: str) -> bool:
        return os.path.isfile(self.path / self._name(real))

    def listdir(self, real: str) -> list[str] | None:
        try:
            return sorted(os.listdir(self.path / self._name(real)))
        except OSError:
            return None

    def identity(self, real: str) -> object:
        return self._store.identity(self._name(real))

    def facts(self, name: str) -> FileFacts:
        return self._store.facts(self._name(name))

    def chunks(self, name: str) -> Iterator[bytes]:
        return self._store.chunks(self._name(name))

    def save(self) -> None:
        self._store.save()


class HostFiles(_OnDisk):
    """The machine that libclash runs on."""

    is_host = True

    def __init__(self) -> None:
        super().__init__(Path("/"))

    def _name(self, real: str) -> str:
        return real

    def real(self, path: str) -> str | None:
        if "\0" in path or not os.path.exists(path):
            return None
        return Path(os.path.realpath(path)).as_posix()

    def variable(self, name: str) -> str:
        return os.environ.get(name, "")


class RootFolder(_OnDisk):
    """A folder that holds another machine's files. No link is followed out of it."""

    def _name(self, real: str) -> str:
        return real.lstrip("/")

    def real(self, path: str) -> str | None:
        return resolve_in_root(path, self._entry_at)

    def _entry_at(self, path: str) -> Entry | None:
        if "\\" in path or ":" in path[:3]:
            return None  # A Windows host would take these for a separator and a drive.
        on_disk = self.path / self._name(path)
        try:
            mode = on_disk.lstat().st_mode
            if stat.S_ISLNK(mode):
                return Entry(Kind.LINK, os.readlink(on_disk).replace(os.sep, "/"))
        except (OSError, ValueError):
            return None
        if stat.S_ISDIR(mode):
            return Entry(Kind.FOLDER)
        return Entry(Kind.FILE) if stat.S_ISREG(mode) else None
