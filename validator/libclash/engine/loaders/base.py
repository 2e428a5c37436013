"""What the loader models share: the list of images, a search over candidates, and undoing a failed load."""

import abc
import functools
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from libclash.engine.loaders.process import (
    ASSUMED_OUTSIDE,
    NOT_FOUND,
    NOWHERE,
    Cause,
    Failure,
    Fault,
    Image,
    Link,
    Phase,
    Process,
    Route,
)
from libclash.engine.loaders.symbol_homes import belongs_to_a_present_library
from libclash.engine.loaders.system import System
from libclash.knowledge import load_flags, runtimes, systems
from libclash.packages.binaries.model import Binary, Dependency, Names
from libclash.packages.sources.package import Form
from libclash.packages.sources.prefix import Prefix
from libclash.support import paths


class Candidate(NamedTuple):
    """A place where a search looks."""

    path: str
    route: Route


Folders = tuple[Candidate, ...]
"""The folders that a search goes through, in order."""


def each_once(folders: Iterable[Candidate]) -> Folders:
    first: dict[str, Candidate] = {}
    for folder in folders:
        first.setdefault(folder.path, folder)
    return tuple(first.values())


class Found(NamedTuple):
    """The result of a search."""

    real: str | None
    """The file's link-free path, or None if nothing was found."""
    opened_as: str = ""
    route: Route = NOT_FOUND
    unfit: str | None = None
    """The first file that the search had to pass over."""


SymbolMemo = dict[Any, Any]
"""Answers that depend on binaries alone, and so hold in every prefix."""


@dataclass
class Machine:
    """A prefix on a system, with the answers that all of its processes can share."""

    prefix: Prefix
    system: System
    symbols: SymbolMemo = field(default_factory=dict)
    memo: dict[Any, Any] = field(default_factory=dict)
    """Answers that depend on the prefix, such as the results of searches."""
    _identities: dict[str, object] = field(default_factory=dict)

    def common(self, wanted: Names, offered: Names) -> frozenset[str]:
        """Return the names that are in both."""
        if not wanted or not offered:
            return frozenset()
        key = wanted, offered
        if key not in self.symbols:
            self.symbols[key] = wanted.set & offered.set
        shared: frozenset[str] = self.symbols[key]
        return shared

    def identity(self, real: str) -> object:
        """Return a value that is equal for two paths exactly when a loader takes them for one file."""
        if real not in self._identities:
            self._identities[real] = self.prefix.identity(real) if self.prefix.file(real) else real
        return self._identities[real]


@functools.lru_cache(maxsize=8192)
def _beyond_python(symbols: frozenset[str]) -> tuple[str, ...]:
    """Return the symbols that are not of Python's C API. Each process asks this of each extension."""
    return tuple(name for name in symbols if not systems.PYTHON_API.match(name))


class Mark(NamedTuple):
    """The size of each of a loader's tables at one moment, to which `undo` cuts them back."""

    images: int
    links: int
    names: int
    files: int


class Loader(abc.ABC):
    def __init__(self, machine: Machine, process: Process, program: str | None) -> None:
        """Start `program`, or a Python that is not in the prefix."""
        self.machine = machine
        self.prefix = machine.prefix
        self.system = machine.system
        self.process = process
        self.by_name: dict[str, Image] = {}
        """Each name that a loaded image answers to."""
        self._by_file: dict[object, Image] = {}
        self._inherited: dict[Image, Folders] = {}
        self.dll_directories: list[str] = []
        """The folders of `os.add_dll_directory`, the latest first. Windows promises no order, but searches so."""
        self.path_folders: list[str] = []
        """The prefix's folders on PATH."""
        self.dlopen_flags = load_flags.DLOPEN[self.system.platform.os]
        self.binds_lazily = False
        """Whether the current load leaves functions unbound until they are called."""
        self.failures: list[Failure] = []
        """What has gone wrong in the current load."""
        self.runs_python = program == self.prefix.interpreter
        self.cause = Cause(Phase.START if self.runs_python else Phase.PROBE, program or "")
        binary = self.prefix.binary(program) if program else None
        self.main = self.add(program or "", binary, None)
        self.start()
        process.failures += self.failures

    @abc.abstractmethod
    def start(self) -> None:
        """Load and bind what the main program needs."""

    @abc.abstractmethod
    def load(self, name: str, flags: int, caller: Image | None) -> Link:
        """Do what dlopen or LoadLibraryEx does with these flags."""

    def load_delayed(self) -> None:  # noqa: B027
        """Load the libraries that loaded images ask for only at their first call. Only Windows has such."""

    @abc.abstractmethod
    def aliases(self, image: Image) -> Iterable[str]:
        """Return the names under which a loaded image answers later requests."""

    def open(self, path: str, cause: Cause, flags: int) -> list[Failure]:
        """Load a file of the prefix, or any other name, and return what failed. The caller may `undo` it."""
        self.cause = cause
        self.failures = []
        mark = self.mark()
        if not path.startswith("@") and ("/" in path or self.prefix.file(path)):
            path = self.prefix.absolute(path)
        link = self.load(path, flags, caller=None)
        if flags & self.dlopen_flags.RTLD_NOLOAD and cause.optional and not link.reused:
            # The code asked whether it is loaded. Where it takes that for granted, the model has missed a load.
            self.undo(mark, forget=True)
            return [Failure(Fault.NO_LIBRARY, cause, None, Link(None, link.dependency, cause))]
        if not self.failures:
            for image in self.process.images[mark.images :]:
                self._open_from_c(image)
        return self.failures

    def _open_from_c(self, opener: Image) -> None:
        """Load what a library's own code is known to open. It has other ways to go on, so nothing here fails."""
        if not opener.inside or not runtimes.opens_libraries(opener.path):
            return
        folder = paths.parent(opener.path)
        flags = load_flags.of_ctypes(self.system.platform.os, self.dlopen_flags.RTLD_GLOBAL)
        for name in runtimes.opened_by(opener.path, self.prefix.listdir(folder) or ()):
            self.load(self.prefix.absolute(paths.join(folder, name)), flags, caller=opener)
        self.failures.clear()

    def mark(self) -> Mark:
        return Mark(len(self.process.images), len(self.process.links), len(self.by_name), len(self._by_file))

    def undo(self, mark: Mark, *, forget: bool = False) -> None:
        """Unload what was loaded since the mark. With `forget`, leave no trace of the attempt."""
        if forget:
            del self.process.links[mark.links :]
        else:
            self.process.dropped += self.process.images[mark.images :]
        del self.process.images[mark.images :]
        while len(self.by_name) > mark.names:
            self.by_name.popitem()
        while len(self._by_file) > mark.files:
            self._by_file.popitem()

    def has_loaded(self, path: str) -> bool:
        real = self.prefix.file(path)
        return real is not None and self.image_of(real) is not None

    def image_of(self, real: str) -> Image | None:
        """Return the image that a file is loaded as, through whichever of its paths."""
        return self._by_file.get(self.machine.identity(real))

    def add(self, path: str, binary: Binary | None, parent: Image | None, opened_as: str = "") -> Image:
        image = Image(path, binary, self.cause, parent, opened_as or path)
        self.process.images.append(image)
        self._by_file.setdefault(self.machine.identity(path), image)
        for alias in self.aliases(image):
            self.by_name.setdefault(alias, image)
        return image

    def inherited_folders(self, image: Image) -> Folders:
        """Return the run paths that can serve an image's requests: its own, its ancestors', then the program's.

        Each folder is there once, since a second look would find nothing new. So a long chain costs no more a link.
        """
        unknown = list(itertools.takewhile(lambda holder: holder not in self._inherited, image.ancestry()))
        for holder in reversed(unknown):
            above = () if holder is self.main else self.inherited_folders(holder.parent or self.main)
            key = "inherited", holder.path, holder.opened_as, above
            if key not in self.machine.memo:
                self.machine.memo[key] = each_once([*self.handed_down(holder), *above])
            self._inherited[holder] = self.machine.memo[key]
        return self._inherited[image]

    def handed_down(self, holder: Image) -> Iterable[Candidate]:
        """Return the folders of an image that also serve the images that it loads."""
        return ()

    def rpaths_of(self, image: Image) -> tuple[str, ...]:
        if image.binary:
            return image.binary.rpaths
        if image is self.main and self.prefix.layout.conda:
            return (self.prefix.absolute(systems.CONDA_PYTHON_RPATH),)
        return ()

    def rpaths_to_come(self, image: Image) -> tuple[str, ...]:
        """Return the run path that a conda builder will give a file once the build script has ended."""
        owner = self.prefix.owners.get(image.path)
        if owner is None or owner.form is not Form.BUILDING:
            return ()
        return (self.prefix.absolute(self.prefix.layout.library_folder),)

    def search(self, candidates: Iterable[Candidate], accepts: Callable[[str], bool] | None = None) -> Found:
        """Take the first candidate that this process can load, and that `accepts` allows. Others are passed over."""
        unfit = None
        for path, route in candidates:
            real = self.prefix.file_in_any_case(path)
            if real is None:
                if self.is_on_system(path):
                    return Found(path, path, route)
            elif self.prefix.binary(real) and (accepts is None or accepts(real)):
                return Found(real, self.prefix.inside(path), route)
            elif unfit is None:
                unfit = real
        return Found(None, unfit=unfit)

    def is_on_system(self, path: str) -> bool:
        """Whether a file that cannot be read from here is known to be there."""
        return path in self.system.outside

    def link(self, requester: Image | None, dependency: Dependency) -> Link:
        """Record a request, as yet unanswered."""
        link = Link(requester, dependency, self.cause)
        self.process.links.append(link)
        return link

    def reuse(self, link: Link, image: Image, route: Route, otherwise: Found | None = None) -> Link:
        """Answer a request with a loaded image. `otherwise` is what a search would have found."""
        link.image = image
        link.route = route
        link.reused = True
        other_file = otherwise.real if otherwise else None
        if other_file and self.image_of(other_file) is not image:
            link.displaced = other_file
        if image.assumed and not link.dependency.weak and not other_file:
            self.fail(Fault.NO_LIBRARY, link.requester, link)
        return link

    def answer(self, link: Link, found: Found, assume: str | None = None) -> Link:
        """Load what a search found. If nothing, record that, and go on as if the file `assume` were there."""
        link.route = found.route
        link.unfit = found.unfit
        if found.real is None:
            if not link.dependency.weak:
                self.fail(Fault.UNFIT_FILE if found.unfit else Fault.NO_LIBRARY, link.requester, link)
                self._stand_in(link, assume)
            return link
        link.image = self.image_of(found.real)
        link.reused = link.image is not None
        if link.image is None:
            binary = self.prefix.binary(found.real) if self.prefix.file(found.real) else None
            link.image = self.add(found.real, binary, link.requester, found.opened_as)
        return link

    def _stand_in(self, link: Link, assume: str | None) -> None:
        place = assume or NOWHERE + paths.base_name(link.request)
        link.image = self.image_of(place) or self.add(place, None, link.requester)
        link.image.assumed = True
        if assume:
            link.route = ASSUMED_OUTSIDE

    def fail(self, fault: Fault, requester: Image | None, link: Link | None, names: Iterable[str] = ()) -> None:
        self.failures.append(Failure(fault, self.cause, requester, link, tuple(sorted(names))))

    def fail_on_symbols(self, image: Image, link: Link | None, lacking: Iterable[str]) -> None:
        """Record that an image's symbols are lacking, other than functions that this load does not bind yet."""
        names = set(lacking)
        if self.binds_lazily and image.binary:
            names -= image.binary.lazy_imports.set
        if names:
            self.fail(Fault.NO_SYMBOL, image, link, names)

    @staticmethod
    def record(image: Image, provider: Image, symbols: frozenset[str]) -> None:
        """Note that an image takes these symbols from a provider."""
        if not symbols:
            return
        if provider in image.bound:
            symbols |= image.bound[provider]
        image.bound[provider] = symbols

    def report_undefined(self, image: Image, undefined: frozenset[str], scope: list[Image]) -> None:
        """Record the global lookups that no image of the scope answers, unless one that cannot be read might."""
        unread = [other for other in scope if other.binary is None and other is not self.main]
        names: Iterable[str] = undefined
        absent = [other for other in unread if other.assumed]
        if absent:
            names = [name for name in names if belongs_to_a_present_library(name, image, absent)]
            self.fail_on_symbols(image, None, names)
            return
        if self.main.binary is None:
            names = _beyond_python(undefined)
        if unread:
            names = [name for name in names if self.cannot_be_the_systems(name, image, unread)]
        self.fail_on_symbols(image, None, names)

    def cannot_be_the_systems(self, symbol: str, image: Image, unread: list[Image]) -> bool:
        """Whether it is certain that none of the unreadable images defines a symbol that `image` needs."""
        if runtimes.OPENMP_ENTRY.match(symbol):
            return not any(other.runtime for other in unread)
        return systems.is_third_party_cxx(symbol)
