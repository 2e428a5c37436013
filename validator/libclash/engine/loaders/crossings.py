"""Lookups that one package's file answers in the place of another's own definition."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from libclash.engine.loaders.base import Machine
from libclash.engine.loaders.binding import Binder
from libclash.engine.loaders.elf_matching import bare, defined_by
from libclash.engine.loaders.process import Image, Phase, Process
from libclash.knowledge import embedded
from libclash.model.platforms import OS
from libclash.packages.binaries.model import Binary, Names


class Crossing(NamedTuple):
    user: Image
    """The image that looks the symbols up."""
    winner: Image
    loser: Image
    """The image that would have answered: the user itself, or a library that it links to."""
    symbols: frozenset[str]


class CrossingFinder:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._binder = Binder(machine)
        self._memo = machine.symbols
        self._owners = machine.prefix.owners
        self._is_linux = machine.system.platform.os is OS.LINUX

    def of(self, process: Process) -> list[Crossing]:
        """Return the crossings between packages, of symbols that are some library's own."""
        # A Session may show the same process again for its next set.
        known: WeakKeyDictionary[Process, list[Crossing]] = self._memo.setdefault("crossings", WeakKeyDictionary())
        if process not in known:
            known[process] = list(self._find(process))
        return known[process]

    def _find(self, process: Process) -> Iterator[Crossing]:
        if self._is_linux:
            loads = {image.scope.own_load for image in process.images}
            mixed_loads = set(filter(self._has_several_owners, loads))
            for user in process.images:
                if user.scope.own_load in mixed_loads:
                    yield from self._within_its_load(user)
        if not self._may_have_any(process):
            return
        for user, answers in self._binder.bind(process):
            for winner, symbols in answers.items():
                if winner is not user and self._is_a_stranger(winner, user):
                    yield from self._displaced(user, winner, self._distinctive(symbols))

    def _has_several_owners(self, load: frozenset[Image]) -> bool:
        loaded = (image for image in load if image.inside and image.cause.phase is not Phase.START)
        return len({self._owners[image.path] for image in loaded}) > 1

    def _within_its_load(self, user: Image) -> Iterator[Crossing]:
        """Find the calls of a library to itself that land in a part of a private copy, which came in the same load.

        Overriding a function of a library that one links to is usually meant. So only listed libraries count.
        """
        binary = user.binary
        if not user.inside or binary is None or binary.symbolic or user.cause.phase is Phase.START:
            return
        wanted = _listed_lookups(binary)
        unanswered = wanted.set
        for earlier in _before(user) if wanted else ():
            taken = defined_by(self._machine, earlier.binary, wanted) & unanswered if earlier.binary else frozenset()
            unanswered -= taken
            if taken and self._is_anothers_in_its_load(earlier, user):
                split = _of_split_libraries(taken, unanswered)
                if split:
                    yield Crossing(user, earlier, user, split)

    def _is_anothers_in_its_load(self, image: Image, user: Image) -> bool:
        if not image.inside or image.cause.phase is Phase.START or image not in user.scope.own_load:
            return False
        return self._owners[image.path] is not self._owners[user.path]

    def _may_have_any(self, process: Process) -> bool:
        """On Linux, only a global image or a unique symbol reaches beyond its own load. Most processes have neither."""
        if not self._is_linux:
            return True
        seen: set[str] = set()
        for image in process.images:
            if not image.inside or image.binary is None or image.cause.phase is Phase.START:
                continue
            if image.is_global:
                return True
            if image.binary.unique_definitions:
                unique = self._distinctive(image.binary.unique_definitions.set)
                if not seen.isdisjoint(unique):
                    return True
                seen |= unique
        return False

    def _is_a_stranger(self, winner: Image, user: Image) -> bool:
        """Whether it is another package's file, which is there only because something else was imported."""
        if not winner.inside or not user.inside or winner.cause.phase is Phase.START:
            return False
        if self._is_linux and winner in user.scope.own_load:
            return False
        return self._owners.get(winner.path) is not self._owners.get(user.path)

    def _distinctive(self, symbols: frozenset[str]) -> frozenset[str]:
        key = "distinctive", symbols
        if key not in self._memo:
            self._memo[key] = embedded.distinctive(symbols)
        distinctive: frozenset[str] = self._memo[key]
        return distinctive

    def _displaced(self, user: Image, winner: Image, symbols: frozenset[str]) -> Iterator[Crossing]:
        """Find who else defines the symbols. What nobody does, the user expects from outside."""
        if not symbols:
            return
        linked = linked_from(user)
        if winner in linked:
            return
        for loser in linked:
            lost = self._defined(loser.binary, symbols) if loser.binary else None
            if lost:
                yield Crossing(user, winner, loser, lost)
                symbols -= lost

    def _defined(self, binary: Binary, symbols: frozenset[str]) -> frozenset[str]:
        key = "defined", binary, symbols
        if key not in self._memo:
            self._memo[key] = frozenset(map(bare, symbols)) & binary.exports.set
        defined: frozenset[str] = self._memo[key]
        return defined


def _before(user: Image) -> Iterator[Image]:
    """Yield the images that an image's lookups search before they reach it."""
    return itertools.takewhile(lambda image: image is not user, user.scope.images)


@functools.lru_cache(maxsize=8192)
def _listed_lookups(binary: Binary) -> Names:
    """Return the C functions of listed libraries that a file defines, and yet asks the loader for."""
    return Names(embedded.listed_c_names(binary.own_lookups.joined))


def _of_split_libraries(taken: frozenset[str], kept: frozenset[str]) -> frozenset[str]:
    """Return the taken symbols of each library that keeps others. A whole copy in its place agrees with itself."""
    split = set(map(embedded.library_of, kept))
    return frozenset(bare(symbol) for symbol in taken if embedded.library_of(symbol) in split)


def linked_from(root: Image, *, as_built: bool = False) -> list[Image]:
    """Return an image and all that it links to, breadth first.

    `as_built` leaves out a library that answers only because it has the name of the one that was meant.
    """
    reached = [root]
    seen = {root}
    for image in reached:
        for link in image.links:
            if link.image and link.image not in seen and not (as_built and link.displaced):
                seen.add(link.image)
                reached.append(link.image)
    return reached
