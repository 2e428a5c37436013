"""A simulated process: the images loaded, who asked for each, and what went wrong."""

import enum
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from libclash.engine.imports.lacks import Missing
from libclash.knowledge import runtimes
from libclash.model.request import Imports
from libclash.model.results import Location, Skipped
from libclash.packages.binaries.model import Binary, Dependency
from libclash.support import paths

NOWHERE = "/(missing)/"
"""The folder of images that only stand in for a library that nothing answers."""


class Phase(enum.Enum):
    START = enum.auto()
    IMPORT = enum.auto()
    ON_DEMAND = enum.auto()
    """Part of a package of the order that importing does not reach: real work may load it."""
    PROBE = enum.auto()
    """A file that no order reaches, loaded only to see whether it can be."""


class Cause(NamedTuple):
    """The load from Python, or from the program's start, that set a chain of requests off."""

    phase: Phase
    target: str
    modules: tuple[str, ...] = ()
    """The imports under way, outermost first."""
    location: Location | None = None
    optional: bool = False
    """Python code would go on without it."""


class Scope(NamedTuple):
    """Where an image's lookups searched, when it was loaded."""

    images: tuple["Image", ...] = ()
    own_load: frozenset["Image"] = frozenset()
    """On Linux, the file that was opened and all that it links to."""
    is_deep: bool = False
    """RTLD_DEEPBIND put that load first, and made glibc pass over DF_SYMBOLIC."""


@dataclass(eq=False, slots=True)
class Image:
    path: str
    binary: Binary | None
    """None where the file cannot be read: a system library of another machine, or one that is assumed present."""
    cause: Cause
    parent: "Image | None" = None
    """The image whose request loaded it."""
    opened_as: str = ""
    """The path that the search found it by, before symbolic links are followed."""
    assumed: bool = False
    """It was not found. The simulation goes on as if it had been, so as to find what else is wrong."""
    hidden: bool = False
    """dyld leaves it out of flat and weak lookups."""
    is_global: bool = False
    """On Linux, RTLD_GLOBAL has put it into the scope of all later loads."""
    scope: Scope = field(default=Scope(), repr=False)
    links: list["Link"] = field(default_factory=list)
    bound: dict["Image", frozenset[str]] = field(default_factory=dict)
    """The symbols that it takes from each provider."""
    coalesced: dict["Image", frozenset[str]] = field(default_factory=dict)
    """Its weak lookups that another image wins (dyld)."""
    unreachable_parts: tuple[str, ...] = ()
    """The libraries that it opens by name at its first use, and that its search would not find."""
    inside: bool = field(init=False)
    """Whether it is a readable file of the prefix."""
    runtime: runtimes.Family | None = field(init=False)

    def __post_init__(self) -> None:
        self.inside = self.binary is not None and not paths.is_absolute(self.path)
        self.runtime = runtime_of(self.path, self.binary)

    @property
    def name(self) -> str:
        return paths.base_name(self.path)

    @property
    def missing(self) -> bool:
        """Whether it stands in for a library that nothing answers, not even a known place outside."""
        return self.path.startswith(NOWHERE)

    def ancestry(self) -> Iterator["Image"]:
        """Yield the image, then the one that loaded it, and so on."""
        image: Image | None = self
        while image:
            yield image
            image = image.parent

    def dependencies(self) -> list["Image"]:
        """Return the images that answered its requests."""
        return [link.image for link in self.links if link.image]


@functools.lru_cache(maxsize=8192)
def runtime_of(path: str, binary: Binary | None) -> runtimes.Family | None:
    """Return the runtime whose code a file holds. A file that cannot be read is judged by its name."""
    if binary is None:
        return runtimes.family_by_name(path)

    def defines(symbol: str) -> bool:
        return symbol in binary.exports.set and symbol not in binary.forwards

    return runtimes.family_by_content(path, binary.runtime_markers, defines, is_extension=binary.is_extension)


class Route(NamedTuple):
    """The step of a loader's search that answered a request."""

    description: str
    is_builders_choice: bool = False
    """A path or a run path in a binary led there, and not the machine's own settings."""


NOT_FOUND = Route("not found")
FROM_SYSTEM = Route("system")
BY_OWN_PATH = Route("its path", is_builders_choice=True)
BY_LOADED_NAME = Route("already loaded under this name")
ASSUMED_OUTSIDE = Route("assumed present outside")


@dataclass(eq=False, slots=True)
class Link:
    """One request and its answer."""

    requester: Image | None
    dependency: Dependency
    cause: Cause
    image: Image | None = None
    route: Route = NOT_FOUND
    reused: bool = False
    displaced: str | None = None
    """The other file that a search would have found, had no loaded image answered to the name."""
    unfit: str | None = None
    """A file in the way that this process cannot load."""

    @property
    def request(self) -> str:
        return self.dependency.name

    @property
    def step(self) -> str:
        """The route, in the words of a report."""
        return self.route.description

    @property
    def is_answered(self) -> bool:
        return self.image is not None and self.route != NOT_FOUND


class Fault(enum.Enum):
    NO_LIBRARY = enum.auto()
    NO_SYMBOL = enum.auto()
    NO_VERSION = enum.auto()
    UNFIT_FILE = enum.auto()


@dataclass(eq=False)
class Failure:
    fault: Fault
    cause: Cause
    requester: Image | None
    link: Link | None
    """None for a symbol that is looked up in every visible image."""
    names: tuple[str, ...] = ()
    """The symbols or versions that are lacking."""


@dataclass(eq=False)
class Process:
    imports: Imports
    images: list[Image] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    unresolved: list[Skipped] = field(default_factory=list)
    missing: list[Missing] = field(default_factory=list)
    """The modules and files that its imports lack and cannot do without."""
    dropped: list[Image] = field(default_factory=list)
    """Images of loads that were undone."""
    imported_count: int = 0
    """How many of the images are loaded when the imports end."""

    @property
    def loaded(self) -> tuple[str, ...]:
        return tuple(image.path for image in self.images[: self.imported_count] if image.path)
