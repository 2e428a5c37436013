"""What the user has said about the packages of a set: their bounds, where they come from, and in which file."""

import datetime
import enum
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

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
    folder: Path | None = None
    """The project whose settings uv reads. Without one, only the indexes of the working directory's count."""
    binary_options: list[str] = field(default_factory=list)
    """pip's `--no-binary` and `--only-binary` lines, in order."""
    prefers_wheels: bool = False
    """An older wheel goes before a newer sdist."""
    exclude_newer: str | None = None
    trusted_hosts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CondaRules:
    """How a tool chooses among the builds of its channels."""

    priority: Literal["strict", "flexible", "disabled"] = "strict"
    strategy: Literal["highest", "lowest", "lowest-direct"] = "highest"
    exclude_newer: datetime.datetime | None = None
    reads_this_machine: bool = True
    """Its virtual packages count, and the CONDA_OVERRIDE variables."""
    adds_pip: bool = False
    """Python brings pip along."""
    sorts_specs: bool = False
    """Where one of two packages must be older, the earlier spec gets its way. libmamba sorts them by name first."""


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
    conda_files: tuple[str, ...] = ()
    """The URLs of conda packages that are to be taken whatever the channels have."""
    conda_rules: CondaRules = field(default_factory=CondaRules)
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
