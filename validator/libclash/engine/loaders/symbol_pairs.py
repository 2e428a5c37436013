"""Which pairs of modules could answer each other's symbols, judged by what each loads alone."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from libclash.engine.loaders import runtime_copies
from libclash.engine.loaders.elf_matching import bare
from libclash.engine.loaders.process import Image
from libclash.knowledge import embedded
from libclash.model.platforms import OS
from libclash.model.request import Imports
from libclash.packages.binaries.model import Binary


@dataclass
class Footprint:
    """What one module brings into a process."""

    entries: dict[Image, str] = field(default_factory=dict)
    """Its own images, each with the module to import for it."""
    loaded: frozenset[str] = frozenset()
    """The paths of all images of its process, those of other packages included."""


def symbol_pairs(footprints: list[Footprint]) -> set[Imports]:
    """Return both orders of each pair."""
    pairs: set[Imports] = set()
    ways = (_sharing_definitions, _sharing_the_runtime, _sharing_apple_strings)
    for first, second in itertools.chain.from_iterable(find(footprints) for find in ways):
        if first != second:
            pairs |= {(first, second), (second, first)}
    return pairs


def _sharing_definitions(footprints: list[Footprint]) -> Iterator[tuple[str, str]]:
    has_global_image = any(image.is_global and not image.runtime for each in footprints for image in each.entries)
    wanters: dict[str, list[tuple[int, Image]]] = {}
    for number, footprint in enumerate(footprints):
        for image in footprint.entries:
            for symbol in _wanted(image, from_global_scope=has_global_image):
                wanters.setdefault(symbol, []).append((number, image))
    all_wanted = frozenset(wanters)
    for footprint in footprints:
        paired = set()
        for image, entry in footprint.entries.items():
            met = {wanter for symbol in _offered(image) & all_wanted for wanter in wanters[symbol]}
            for number, user in sorted(met, key=lambda wanter: (wanter[0], wanter[1].path)):
                other = footprints[number]
                if number not in paired and image.path not in other.loaded and user.path not in footprint.loaded:
                    paired.add(number)
                    yield entry, other.entries[user]


def _offered(image: Image) -> frozenset[str]:
    """Return the definitions that can answer an image which does not link to this one."""
    binary = image.binary
    if binary is None or image.runtime or image.hidden:
        return frozenset()
    if binary.os is OS.LINUX and not image.is_global:
        return binary.unique_definitions.set
    return binary.exports.set


def _wanted(image: Image, *, from_global_scope: bool) -> frozenset[str]:
    """Return the lookups for which an image has an answer of its own, but would take another's."""
    binary = image.binary
    if binary is None or image.runtime or binary.os is OS.WINDOWS:
        return frozenset()
    if binary.os is OS.LINUX and not from_global_scope:
        return _unique_state(binary)
    answered = (symbols for provider, symbols in image.bound.items() if provider.inside and not provider.runtime)
    imported = binary.imports.set.intersection(itertools.chain.from_iterable(answered))
    return _own_lookups(binary) | embedded.distinctive(map(bare, imported))


@functools.lru_cache(maxsize=8192)
def _unique_state(binary: Binary) -> frozenset[str]:
    if not binary.unique_definitions:
        return frozenset()
    telling = binary.mutable_data.set.union(binary.small_values)
    return embedded.distinctive(binary.unique_definitions.set & telling)


@functools.lru_cache(maxsize=8192)
def _own_lookups(binary: Binary) -> frozenset[str]:
    """The inline functions of well-known libraries cross in every healthy process, and are no reason for an order."""
    weak = embedded.distinctive(binary.weak_lookups)
    notable = (name for name in weak if name in binary.mutable_data.set or not embedded.is_harmless_inline(name))
    return embedded.distinctive(map(bare, binary.own_lookups)).union(notable)


def _sharing_the_runtime(footprints: list[Footprint]) -> Iterator[tuple[str, str]]:
    for footprint in footprints:
        holders: dict[embedded.RuntimePart, str] = {}
        for image, entry in footprint.entries.items():
            for part in runtime_copies.parts_held(image):
                holders.setdefault(part, entry)
        for (part, entry), other in itertools.product(holders.items(), footprints):
            users = (name for image, name in other.entries.items() if _depends_on(image, part))
            user = next(users, None)
            if user and other is not footprint:
                yield entry, user


def _sharing_apple_strings(footprints: list[Footprint]) -> Iterator[tuple[str, str]]:
    for footprint in footprints:
        holder = _first_entry(footprint, runtime_copies.exposed_strings)
        if holder is None:
            continue
        for other in footprints:
            user = _first_entry(other, runtime_copies.links_apple_runtime)
            if user:
                yield holder, user


def _first_entry(footprint: Footprint, is_wanted: Callable[[Image], object]) -> str | None:
    return next((entry for image, entry in footprint.entries.items() if is_wanted(image)), None)


def _depends_on(image: Image, part: embedded.RuntimePart) -> bool:
    if image.binary and runtime_copies.imports_of(image.binary, part):
        return True
    return part.unique is not None and part in runtime_copies.parts_held(image)
