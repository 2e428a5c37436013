"""What is to be judged, as plain data: packages that are installed together for one platform and Python."""

import enum
import functools
import urllib.parse
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from libclash.model.platforms import Platform
from libclash.model.pythons import Interpreter
from libclash.model.results import Skipped
from libclash.model.terms import Terms
from libclash.support.redaction import Url


@dataclass(frozen=True)
class Target:
    platform: Platform
    python: Interpreter
    """For a set that needs no Python: the one that was asked for, or else this machine's."""

    @property
    def group(self) -> str:
        """The name that reports give it, such as `osx-arm64/py3.11`."""
        return f"{self.platform}/{self.python.label}"


def platform_of(group: str) -> str:
    """Return `osx-arm64` for `osx-arm64/py3.11`."""
    return group.partition("/")[0]


def python_of(group: str) -> str:
    """Return `py3.11` for `osx-arm64/py3.11`."""
    return group.partition("/")[2]


class PackageKind(enum.StrEnum):
    PIP = "pip"
    CONDA = "conda"
    ENVIRONMENT = "environment"
    BUILD_PREFIX = "build-prefix"
    """An environment in which a recipe's script is installing a package."""
    LOOSE = "loose"
    """A jar, a zip, a tarball, a plain folder or one binary."""


@dataclass(frozen=True)
class PackageRef:
    """Which package is meant, and where its bytes are."""

    kind: PackageKind
    name: str
    location: str | Url
    """A path or a `file:` URL on this machine. Any other URL is made a `Url`, so that it prints without secrets."""
    version: str = ""
    build: str = ""
    sha256: str | None = None
    """None for a folder, and where an index gives no hash."""
    size: int | None = None
    md5: str | None = None
    """Counts only where there is no SHA-256."""

    def __post_init__(self) -> None:
        if isinstance(self.location, str) and "://" in self.location and not self.location.startswith("file:"):
            object.__setattr__(self, "location", Url(self.location))

    @property
    def address(self) -> str:
        """The whole location, with any secret in it. For requests and other programs, and never for a message."""
        return self.location.revealed if isinstance(self.location, Url) else self.location

    @property
    def is_remote(self) -> bool:
        return self.local_path is None

    @property
    def local_path(self) -> Path | None:
        """Where the package lies on this machine, or None if it must be downloaded."""
        if isinstance(self.location, Url):
            return None
        if "://" not in self.location:
            return Path(self.location)
        url = urllib.parse.urlsplit(self.location)
        from urllib.request import url2pathname  # Slow to import.

        return Path(url2pathname(url.path))

    @functools.cached_property
    def file_name(self) -> str:
        if self.local_path is not None:
            return self.local_path.name
        url_path = urllib.parse.urlsplit(self.address).path
        return Path(urllib.parse.unquote(url_path)).name


@dataclass(frozen=True)
class InstallSet:
    target: Target
    named: tuple[PackageRef, ...]
    """The packages that the user asked about. Every file of theirs is judged."""
    dependencies: tuple[PackageRef, ...] = ()
    """What they bring along. A fault in one of these counts when it affects an import order."""
    skipped: tuple[Skipped, ...] = ()
    """What was asked for but is not in the set, with the reason."""
    terms: Terms = field(default_factory=Terms, compare=False)
    displaced: tuple[PackageRef, ...] = field(default=(), compare=False)
    """The conda packages that pip has replaced by wheels. They come back if the wheels are no longer needed."""

    def replacing(self, replacements: Mapping[PackageRef, PackageRef]) -> "InstallSet":
        """Return the same set with some packages in other builds or versions."""
        named = tuple(replacements.get(ref, ref) for ref in self.named)
        dependencies = tuple(replacements.get(ref, ref) for ref in self.dependencies)
        return replace(self, named=named, dependencies=dependencies)
