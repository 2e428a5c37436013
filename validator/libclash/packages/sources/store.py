"""The content of a target: the facts of each of its files, and their bytes where those are needed."""

import abc
from collections.abc import Collection, Iterator
from pathlib import Path

from libclash.packages.archives.facts import FileFacts
from libclash.packages.archives.texts import LARGEST_TEXT, without_prose
from libclash.support.errors import TargetError


class Store(abc.ABC):
    """Files by the name that they have in their container."""

    path: Path
    fingerprint: str
    """Changes whenever the Python source or the list of files does."""

    def fingerprint_of(self, names: Collection[str]) -> str:
        """As `fingerprint`, for some of the files. A store of many packages can then tell which has changed."""
        return self.fingerprint

    @property
    def is_still_reading(self) -> bool:
        """Whether large files are being read in the background. Asking for their facts waits."""
        return False

    @abc.abstractmethod
    def facts(self, name: str) -> FileFacts: ...

    @abc.abstractmethod
    def chunks(self, name: str) -> Iterator[bytes]: ...

    @abc.abstractmethod
    def save(self) -> None:
        """Put what has been read into the cache."""

    def read(self, name: str) -> bytes:
        """Return a text file whole."""
        if self.facts(name).size > LARGEST_TEXT:
            raise TargetError(f"{self.path}: {name} is over the limit of {LARGEST_TEXT >> 20} MiB for a text file")
        return b"".join(self.chunks(name))

    def python_source(self, name: str) -> bytes:
        """Return a Python file as import evaluation reads it: without its docstrings and comment lines."""
        return without_prose(self.read(name))
