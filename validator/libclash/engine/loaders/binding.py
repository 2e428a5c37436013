"""Which image answers each symbol of a process.

Loading has already bound what can fail: each image's imports. This adds what cannot, but can go to the wrong copy: a
file's lookups of its own definitions, its weak imports, and GNU-unique symbols. See glibc's elf/dl-lookup.c.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from libclash.engine.loaders.base import Machine
from libclash.engine.loaders.elf_matching import bare, defined_by
from libclash.engine.loaders.process import Image, Process
from libclash.model.platforms import OS
from libclash.packages.binaries.model import Binary, Names

Answers = dict[Image, frozenset[str]]
"""The symbols that one image takes from each provider."""


class Binder:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._memo = machine.symbols
        self._platform = machine.system.platform

    def bind(self, process: Process) -> Iterator[tuple[Image, Answers]]:
        """Yield each readable image with the answers to all of its lookups, those that it answers itself included."""
        first_definers: dict[str, Image] = {}
        is_glibc = self._platform.os is OS.LINUX and not self._platform.musl
        for image in _in_order_of_relocation(process.images) if is_glibc else process.images:
            if image.binary is None:
                continue
            if self._platform.os is not OS.LINUX:
                yield image, self._dyld_answers(image, image.binary)
            elif self._platform.musl:
                yield image, self._elf_answers(image, image.binary)
            else:
                yield image, self._with_unique_symbols(self._elf_answers(image, image.binary), first_definers)

    def _dyld_answers(self, image: Image, binary: Binary) -> Answers:
        """Weak lookups override the two-level namespace. A PE file has neither those nor flat lookups."""
        answers = dict(image.bound)
        if binary.own_lookups:
            for provider, symbols in self._search(binary.own_lookups, image.scope.images).items():
                _add(answers, provider, symbols)
        if not binary.weak_lookups:
            return answers
        lost = frozenset[str]().union(*image.coalesced.values())
        if lost:
            answers = {provider: symbols - lost for provider, symbols in answers.items()}
        _add(answers, image, self._machine.common(binary.weak_lookups, binary.exports) - lost)
        for provider, symbols in image.coalesced.items():
            _add(answers, provider, symbols)
        return answers

    def _elf_answers(self, image: Image, binary: Binary) -> Answers:
        answers = dict(image.bound)
        own_scope = image.scope.images
        if binary.symbolic and not self._platform.musl and not image.scope.is_deep:
            own_scope = (image,)
        for wanted, scope in ((binary.own_lookups, own_scope), (binary.weak_imports, image.scope.images)):
            if wanted:
                for provider, symbols in self._search(wanted, scope).items():
                    _add(answers, provider, symbols)
        return answers

    def _search(self, wanted: Names, scope: tuple[Image, ...]) -> Answers:
        """Give each symbol to the first image of the scope that defines it."""
        key = "search", wanted, tuple([image.binary for image in scope])
        if key not in self._memo:
            self._memo[key] = list(self._first_definitions(wanted, scope))
        return {scope[position]: symbols for position, symbols in self._memo[key]}

    def _first_definitions(self, wanted: Names, scope: tuple[Image, ...]) -> Iterator[tuple[int, frozenset[str]]]:
        lacking = wanted.set
        for position, provider in enumerate(scope):
            found = defined_by(self._machine, provider.binary, wanted) if provider.binary else None
            if found and len(lacking) < len(wanted.set):
                found &= lacking
            if found:
                yield position, found
                lacking -= found
            if not lacking:
                return

    def _with_unique_symbols(self, answers: Answers, first_definers: dict[str, Image]) -> Answers:
        """A lookup that finds a GNU-unique definition gets the first such that any lookup of the process found."""
        for provider, symbols in list(answers.items()):
            if provider.binary is None or not provider.binary.unique_definitions:
                continue
            moved: dict[Image, set[str]] = {}
            for unique in self._unique_among(symbols, provider.binary):
                definer = first_definers.setdefault(unique.name, provider)
                if definer is not provider:
                    moved.setdefault(definer, set()).add(unique.symbol)
            for definer, lost in moved.items():
                answers[provider] -= lost
                _add(answers, definer, frozenset(lost))
        return answers

    def _unique_among(self, symbols: frozenset[str], provider: Binary) -> "list[_Unique]":
        key = "unique", provider, symbols
        if key not in self._memo:
            defined = provider.unique_definitions.set
            # A definition without a version also answers a lookup with one.
            loose = {symbol for symbol in symbols if "@" in symbol and bare(symbol) in defined}
            self._memo[key] = [_Unique(bare(symbol), symbol) for symbol in loose | (symbols & defined)]
        unique: list[_Unique] = self._memo[key]
        return unique


class _Unique(NamedTuple):
    name: str
    """glibc's table of these ignores versions."""
    symbol: str


def _in_order_of_relocation(images: list[Image]) -> Iterator[Image]:
    """Yield the images of each load with dependencies first, as glibc binds them (elf/dl-sort-maps.c).

    That decides which definition of a GNU-unique symbol is found first.
    """
    for _, group in itertools.groupby(images, key=lambda image: id(image.scope)):
        load = list(group)
        unvisited = set(load)
        # Depth first, from the last image. Each entry says whether the image's dependencies are done.
        pending = [(image, False) for image in load]
        while pending:
            image, is_ready = pending.pop()
            if is_ready:
                yield image
            elif image in unvisited:
                unvisited.remove(image)
                pending.append((image, True))
                pending += [(library, False) for library in reversed(image.dependencies())]


def _add(answers: Answers, provider: Image, symbols: frozenset[str]) -> None:
    if provider in answers:
        answers[provider] |= symbols
    elif symbols:
        answers[provider] = symbols
