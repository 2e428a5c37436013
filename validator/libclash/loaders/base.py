"""What the three loader models share: the list of images, a search over candidates, and undoing a failed load."""

import abc
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from libclash import paths
from libclash.binaries.model import Binary, Dependency, Names
from libclash.knowledge import runtimes, systems
from libclash.loaders.process import NOWHERE, Cause, Failure, Fault, Image, Link, Phase, Process
from libclash.loaders.system import System
from libclash.sources.prefix import Prefix

_MOST_FORWARDS = 16


class Candidate(NamedTuple):
    path: str
    step: str


class Found(NamedTuple):
    real: str | None
    opened_as: str = ""
    step: str = "not found"
    unfit: str | None = None


SymbolMemo = dict[Any, Any]
"""Answers that depend on binaries alone, and so hold in every prefix."""


@dataclass
class Machine:
    """A prefix on a system, with the answers that all of its processes can share."""

    prefix: Prefix
    system: System
    symbols: SymbolMemo = field(default_factory=dict)
    memo: dict[Any, Any] = field(default_factory=dict)

    def common(self, wanted: Names, offered: Names) -> frozenset[str]:
        key = wanted, offered
        if key not in self.symbols:
            self.symbols[key] = wanted.set & offered.set if wanted and offered else frozenset()
        found: frozenset[str] = self.symbols[key]
        return found


class Mark(NamedTuple):
    images: int
    links: int
    aliases: int


class Loader(abc.ABC):
    def __init__(self, machine: Machine, process: Process, program: str | None) -> None:
        """Start `program`, or a Python that is not in the prefix."""
        self.machine, self.prefix, self.system, self.process = machine, machine.prefix, machine.system, process
        self.known: dict[Any, Image] = {}
        """Each name and file identity that a loaded image answers to."""
        self.dll_directories: list[str] = []
        self.failures: list[Failure] = []
        self.cause = Cause(Phase.START if program == self.prefix.interpreter else Phase.PROBE, program or "")
        self.main = self.add(program or "", self.prefix.binary(program) if program else None, None)
        self.start()
        process.failures += self.failures

    @abc.abstractmethod
    def start(self) -> None:
        """Load and bind what the main program needs."""

    @abc.abstractmethod
    def load(self, name: str, *, global_scope: bool | None, caller: Image | None) -> Link:
        """dlopen or LoadLibrary. `global_scope` is None when the call gives neither flag."""

    @abc.abstractmethod
    def aliases(self, image: Image) -> Iterable[str]:
        """The names under which a loaded image answers later requests."""

    def open(self, path: str, cause: Cause, *, global_scope: bool | None = None) -> list[Failure]:
        """Load a file of the prefix, or any other name, and return what failed. The caller may `undo` it."""
        self.cause, self.failures = cause, []
        first_new = len(self.process.images)
        in_prefix = "/" in path or self.prefix.file(path)
        self.load(self.prefix.absolute(path) if in_prefix else path, global_scope=global_scope, caller=None)
        if not self.failures:
            for image in self.process.images[first_new:]:
                self._open_from_c(image)
        return self.failures

    def _open_from_c(self, opener: Image) -> None:
        for wanted in runtimes.OPENED_FROM_C.get(runtimes.stem(opener.path), ()) if opener.inside else ():
            folder = paths.parent(opener.path)
            beside = sorted(name for name in self.prefix.listdir(folder) or () if runtimes.stem(name) == wanted)
            for name in [name for name in beside if not name.endswith(".a")][-1:]:
                self.load(self.prefix.absolute(paths.join(folder, name)), global_scope=True, caller=opener)
        self.failures.clear()

    def mark(self) -> Mark:
        return Mark(len(self.process.images), len(self.process.links), len(self.known))

    def has_loaded(self, path: str) -> bool:
        return bool((real := self.prefix.file(path)) and self._loaded_file(real))

    def undo(self, mark: Mark, *, forget: bool = False) -> None:
        """Unload what was loaded since the mark. With `forget`, leave no trace of the attempt."""
        if forget:
            del self.process.links[mark.links :]
        else:
            self.process.dropped += self.process.images[mark.images :]
        del self.process.images[mark.images :]
        while len(self.known) > mark.aliases:
            self.known.popitem()

    def add(self, path: str, binary: Binary | None, parent: Image | None, opened_as: str = "") -> Image:
        image = Image(path, binary, self.cause, parent, opened_as or path)
        self.process.images.append(image)
        self.known.setdefault(self._identity(path), image)
        for alias in self.aliases(image):
            self.known.setdefault(alias, image)
        return image

    def _identity(self, real: str) -> object:
        key = "identity", real
        if key not in self.machine.memo:
            self.machine.memo[key] = "file", self.prefix.identity(real) if self.prefix.file(real) else real
        return self.machine.memo[key]

    def search(self, candidates: Iterable[Candidate]) -> Found:
        """Take the first candidate that this process can load. Others are passed over, as all three loaders do."""
        unfit = None
        for path, step in candidates:
            if real := self.prefix.file(path):
                if self.prefix.binary(real):
                    return Found(real, self.prefix.inside(path), step)
                unfit = unfit or real
            elif self.is_on_system(path):
                return Found(path, path, step)
        return Found(None, unfit=unfit)

    def is_on_system(self, path: str) -> bool:
        """Whether a file that cannot be read from here is known to be there."""
        return path in self.system.outside

    def link(self, requester: Image | None, dependency: Dependency) -> Link:
        link = Link(requester, dependency, self.cause)
        self.process.links.append(link)
        return link

    def reuse(self, link: Link, image: Image, step: str, otherwise: Found | None = None) -> Link:
        link.image, link.step, link.reused = image, step, True
        if otherwise and otherwise.real and self._loaded_file(otherwise.real) is not image:
            link.displaced = otherwise.real
        if image.assumed and not link.dependency.weak and not (otherwise and otherwise.real):
            self.fail(Fault.NO_LIBRARY, link.requester, link)
        return link

    def _loaded_file(self, real: str) -> Image | None:
        return self.known.get(self._identity(real))

    def answer(self, link: Link, found: Found, assume: str | None = None) -> Link:
        """Load what a search found. If nothing, record that, and go on as if the file `assume` were there."""
        link.step, link.unfit = found.step, found.unfit
        if found.real and (image := self._loaded_file(found.real)):
            link.image, link.reused = image, True
        elif found.real:
            binary = self.prefix.binary(found.real) if self.prefix.file(found.real) else None
            link.image = self.add(found.real, binary, link.requester, found.opened_as)
        elif not link.dependency.weak:
            self.fail(Fault.UNFIT_FILE if found.unfit else Fault.NO_LIBRARY, link.requester, link)
            place = assume or NOWHERE + paths.base_name(link.request)
            link.image = self._loaded_file(place) or self.add(place, None, link.requester)
            link.image.assumed, link.step = True, "assumed present outside" if assume else found.step
        return link

    def fail(self, fault: Fault, requester: Image | None, link: Link | None, names: Iterable[str] = ()) -> None:
        self.failures.append(Failure(fault, self.cause, requester, link, tuple(sorted(names))))

    def bind_direct(self, image: Image) -> None:
        """Bind the imports that name their library."""
        for link in image.links:
            wanted = link.dependency.symbols
            if not wanted or link.image is None:
                continue
            lacking = self._take(image, link.image, wanted)
            if lacking and not link.dependency.weak:
                self.fail(Fault.NO_SYMBOL, image, link, lacking)

    def _take(self, image: Image, library: Image, wanted: Names) -> frozenset[str]:
        lacking = wanted.set
        for provider in _with_reexports(library):
            found = self.machine.common(wanted, provider.binary.exports) if provider.binary else lacking
            complete = len(found) == len(wanted.set) and lacking is wanted.set
            found, lacking = (found, frozenset()) if complete else (found & lacking, lacking - found)
            forwarded = found.intersection(provider.binary.forwards) if provider.binary else frozenset()
            for symbol in sorted(forwarded):
                lacking |= self._follow(image, provider, symbol)
            self.record(image, provider, found - forwarded if forwarded else found)
            if not lacking:
                break
        return lacking

    def _follow(self, image: Image, provider: Image, symbol: str) -> frozenset[str]:
        """Bind a forwarded export where it is defined. Return it if that leads nowhere."""
        target = symbol
        for _ in range(_MOST_FORWARDS):
            if provider.binary is None or target not in provider.binary.forwards:
                self.record(image, provider, frozenset({target}))
                return frozenset()
            library, target = provider.binary.forwards[target]
            following = self.forwarded_to(provider, library)
            hosts = _with_reexports(following) if following else ()
            if (
                host := next((one for one in hosts if not one.binary or target in one.binary.exports.set), None)
            ) is None:
                break
            provider = host
        return frozenset({symbol})

    def forwarded_to(self, provider: Image, library: str) -> Image | None:
        return next((link.image for link in provider.links if link.request == library), None)

    @staticmethod
    def record(image: Image, provider: Image, symbols: frozenset[str]) -> None:
        if symbols:
            image.bound[provider] = image.bound[provider] | symbols if provider in image.bound else symbols

    def report_undefined(self, image: Image, undefined: Iterable[str], scope: list[Image]) -> None:
        """Record the global lookups that no image of the scope answers, unless one that cannot be read might."""
        unread = [one for one in scope if one.binary is None and one is not self.main]
        if any(one.assumed for one in unread):
            return
        names = [name for name in undefined if self.main.binary or not systems.PYTHON_API.match(name)]
        if unread:
            names = [name for name in names if self.cannot_be_the_systems(name, image, unread)]
        if names:
            self.fail(Fault.NO_SYMBOL, image, None, names)

    def cannot_be_the_systems(self, symbol: str, image: Image, unread: list[Image]) -> bool:
        if runtimes.OPENMP_ENTRY.match(symbol):
            return not any(one.runtime for one in unread)
        return symbol.startswith("_Z") and "@" not in symbol and not systems.STANDARD_CXX.match(symbol)


def _with_reexports(library: Image) -> Iterator[Image]:
    reached = [library]
    for image in reached:
        yield image
        reached += [k.image for k in image.links if k.dependency.reexported and k.image and k.image not in reached]
