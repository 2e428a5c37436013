"""What the user has said about the packages of a set: their bounds, where they come from, and in which file."""

import enum
from dataclasses import dataclass, field
from pathlib import Path

from libclash.model.results import Location


class Tool(enum.Enum):
    """What installs a project. It decides how a pin is written."""

    PIP = enum.auto()
    UV = enum.auto()
    POETRY = enum.auto()
    CONDA = enum.auto()
    PIXI = enum.auto()


@dataclass
class Indexes:
    """Where wheels come from, beyond what uv's and pip's own settings say."""

    default: str | None = None
    """In the place of the usual index."""
    extra: list[str] = field(default_factory=list)
    """Asked before the default."""
    by_package: dict[str, str] = field(default_factory=dict)
    """The one index that a package must come from."""
    names: dict[str, str] = field(default_factory=dict)
    """By URL. uv finds the login of a named index in variables such as UV_INDEX_NAME_PASSWORD."""
    find_links: list[str] = field(default_factory=list)
    """Folders and pages that list wheels."""
    no_index: bool = False
    merged: bool = False
    """The releases of all indexes count, as with pip. Otherwise the first index that has a project hides the rest."""
    prereleases: bool = False


@dataclass
class Terms:
    """They hold for one platform and Python, so their specs have no markers."""

    pip: list[str] = field(default_factory=list)
    conda: list[str] = field(default_factory=list)
    pip_constraints: list[str] = field(default_factory=list)
    pip_overrides: list[str] = field(default_factory=list)
    conda_constraints: list[str] = field(default_factory=list)
    restated: dict[str, str] = field(default_factory=dict)
    """By name: what the manifest asks for, where a spec on the command line has taken its place."""
    hashes: dict[str, frozenset[str]] = field(default_factory=dict)
    """By name: the SHA-256 of each wheel that may be installed."""
    indexes: Indexes = field(default_factory=Indexes)
    channels: tuple[str, ...] = ()
    virtual_packages: dict[str, str] = field(default_factory=dict)
    """The versions of conda's `__cuda` and the like that the project counts on."""
    unbuilt: set[str] = field(default_factory=set)
    """The packages that are installed but not in the set, because they would have to be built."""
    unmovable: set[str] = field(default_factory=set)
    """The packages that come from a path or a URL of their own, and so have no other releases."""
    tool: Tool | None = None
    """None without a project file."""
    manifest: Path | None = None
    """The file in which the user writes requirements, if that is known."""
    locations: dict[str, Location] = field(default_factory=dict)
    """By name: the line of the project file that names a package."""
