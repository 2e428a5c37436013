"""A target before it is placed (Source), where it is placed (Layout), and after (Package)."""

import abc
import enum
import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name

from libclash.binaries.model import Native
from libclash.platforms import OS, Platform, Version, dotted
from libclash.sources import paths
from libclash.sources.store import Store

Promises = Mapping[Platform, Version | None]
"""The platforms that a target is for, each with the oldest macOS, glibc or musl that it claims to run on."""
_REQUIREMENT_NAME = re.compile(r"(?!__)[\w.-]+")


@dataclass(frozen=True)
class Layout:
    platform: Platform
    python: Version
    site_packages: str
    conda: bool = False
    root: Path | None = None
    """The folder on disk, for an installed environment."""

    @classmethod
    def usual(cls, platform: Platform, python: Version, *, conda: bool) -> "Layout":
        library = "Lib" if platform.os is OS.WINDOWS else f"lib/python{dotted(python)}"
        return cls(platform, python, f"{library}/site-packages", conda)

    @property
    def group(self) -> str:
        return f"{self.platform}/py{dotted(self.python)}"

    @property
    def library_folder(self) -> str:
        return "Library/bin" if self.platform.os is OS.WINDOWS else "lib"

    @property
    def script_folder(self) -> str:
        return "Scripts" if self.platform.os is OS.WINDOWS else "bin"


class Form(enum.Enum):
    WHEEL = enum.auto()
    CONDA = enum.auto()
    INSTALLED = enum.auto()
    BUILDING = enum.auto()
    """The files of a build prefix that conda-meta does not list."""
    LOOSE = enum.auto()
    """A jar, a zip, a tarball, a plain directory or one binary."""


@dataclass(eq=False)
class Package:
    name: str
    version: str
    installer: str
    """`conda`, `pip`, `uv` and so on; empty where no installer knows the files."""
    form: Form
    store: Store
    files: dict[str, str]
    """Path in the prefix -> name in the store."""
    links: dict[str, str] = field(default_factory=dict)
    recorded: dict[str, bytes | None] | None = None
    """Path in the prefix -> the SHA-256 that RECORD, paths.json or conda-meta gives, if it gives one."""
    manifest: str = ""
    """The name of that record, for messages."""
    relocated: frozenset[str] = frozenset()
    """The files in which the installer has replaced conda's prefix placeholder."""
    requires: tuple[str, ...] = ()
    promises: Promises = field(default_factory=dict)
    import_root: str | None = None
    """For a loose tree of Python modules, its entry in sys.path."""
    judged: bool = True
    """False for what is only context: a fetched dependency, or the host environment of a build."""

    def __str__(self) -> str:
        title = f"{self.name} {self.version}".strip()
        return f"{title} ({self.installer})" if self.installer else title

    @property
    def origin(self) -> Path:
        return self.store.path

    @property
    def is_conda(self) -> bool:
        return self.installer == "conda"

    @functools.cached_property
    def requirement_names(self) -> list[str]:
        """Without conda's virtual packages."""
        return [canonicalize_name(found[0]) for spec in self.requires if (found := _REQUIREMENT_NAME.match(spec))]

    @functools.cached_property
    def distributions(self) -> dict[str, str]:
        """The Python distributions in it, with their versions. A conda package's own name may differ from them."""
        folders = (paths.base_name(paths.parent(path)) for path in self.files if path.endswith(".dist-info/METADATA"))
        named = (folder.removesuffix(".dist-info").rpartition("-") for folder in folders)
        return {canonicalize_name(name): version for name, _, version in named}

    def natives(self, within: str = "") -> Iterator[tuple[str, Native]]:
        for path, name in self.files.items():
            if paths.is_within(path, within) and (native := self.store.facts(name).native):
                yield path, native


class Source(abc.ABC):
    """One target, read but not yet placed."""

    path: Path
    name: str
    promises: Promises
    """Empty when it suits any platform."""
    python: Version | None = None
    """The one Python that it is built for, or its oldest if `later_pythons`."""
    later_pythons: bool = False
    conda: bool = False

    def suits(self, platform: Platform | None, python: Version | None = None) -> bool:
        if platform and self.promises and platform not in self.promises:
            return False
        return not python or not self.python or python == self.python or (self.later_pythons and python > self.python)

    @abc.abstractmethod
    def packages(self, layout: Layout) -> list[Package]: ...
