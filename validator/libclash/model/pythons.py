"""Python interpreters, and which of them a package can be installed for."""

import enum
import re
import sys
from dataclasses import dataclass

from libclash.model.platforms import Version, dotted
from libclash.support.errors import UsageError

_SPELLING = re.compile(r"(pypy|graalpy)?3\.(\d{1,3})(t)?(\..*)?")


class Implementation(enum.StrEnum):
    CPYTHON = "cpython"
    PYPY = "pypy"
    GRAALPY = "graalpy"


@dataclass(frozen=True, order=True)
class Interpreter:
    """A Python, as far as extension modules can tell one from another."""

    version: Version
    """Major and minor."""
    implementation: Implementation = Implementation.CPYTHON
    free_threaded: bool = False

    @property
    def is_cpython(self) -> bool:
        return self.implementation is Implementation.CPYTHON

    @property
    def is_usual(self) -> bool:
        """Whether it is CPython with the GIL, which is what a bare version means."""
        return self.is_cpython and not self.free_threaded

    @property
    def abi_flags(self) -> str:
        return "t" if self.free_threaded else ""

    @property
    def program_name(self) -> str:
        """`python3.11`, `python3.13t` or `pypy3.11`. On Unix, its folder under lib has this name too."""
        return f"python{self}" if self.is_cpython else str(self)

    @property
    def label(self) -> str:
        """`py3.11`, `py3.13t` or `pypy3.11`, as in the name of a group."""
        return f"py{self}" if self.is_cpython else str(self)

    def __str__(self) -> str:
        """`3.11`, `3.13t` or `pypy3.11`, as --python takes it."""
        prefix = "" if self.is_cpython else self.implementation.value
        return f"{prefix}{dotted(self.version)}{self.abi_flags}"


@dataclass(frozen=True)
class PythonRange:
    """The interpreters that one wheel tag, or one conda package's requirements, admit."""

    oldest: Interpreter
    later_versions: bool = False
    any_threading: bool = False
    any_implementation: bool = False

    def admits(self, python: Interpreter) -> bool:
        if not self.any_implementation and python.implementation is not self.oldest.implementation:
            return False
        if not self.any_threading and python.free_threaded != self.oldest.free_threaded:
            return False
        if self.later_versions:
            return python.version >= self.oldest.version
        return python.version == self.oldest.version

    def __str__(self) -> str:
        return f"{self.oldest}+" if self.later_versions else str(self.oldest)


def parse_python(text: str) -> Interpreter:
    spelling = _SPELLING.fullmatch(text.strip().lower())
    if spelling is None:
        raise UsageError(f"'{text}' is not a Python 3 version. Write it as in 3.11, 3.13t or pypy3.11.")
    implementation = Implementation(spelling[1] or Implementation.CPYTHON)
    return Interpreter((3, int(spelling[2])), implementation, free_threaded=bool(spelling[3]))


def host_python() -> Interpreter:
    """Return the usual Python of the version that runs libclash. It is the default where nothing else decides."""
    return Interpreter((sys.version_info.major, sys.version_info.minor))
