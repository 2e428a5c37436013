"""What harm it does that one copy of a library answers for another."""

import enum
import functools
import re
from typing import NamedTuple

from libclash.knowledge import embedded
from libclash.knowledge.embedded import EmbeddedLibrary
from libclash.model.platforms import dotted
from libclash.model.results import Severity
from libclash.packages.binaries.model import Binary

_GUARD_VARIABLE = "_ZGV"
_FEWEST_CHANGED_FUNCTIONS = 3
"""A linker drops the overloads that a file does not call, so one or two can seem changed in copies of one version."""


class Harm(enum.Enum):
    """What a crossing does, with its severity and the words for it. The gravest come first."""

    INCOMPATIBLE_STATE = (
        Severity.ERROR,
        "Two generations then use one variable, each with its own layout, and the process aborts or hangs.",
    )
    REPLACED_CODE = Severity.WARNING, "Its calls run the other package's code, which can give wrong results or crash."
    SPLIT_LIBRARY = Severity.WARNING, "These work only with the private state of their own copy, so a thread can hang."
    DIFFERENT_SIZES = Severity.WARNING, "The copies disagree on the size of a variable that they now share."
    DIFFERENT_VALUES = Severity.WARNING, "The copies give a variable different values, and one now reads the other's."
    STATE_OF_TWO_BUILDS = Severity.WARNING, "Copies with different interfaces then share variables, which can crash."
    CODE_OF_TWO_BUILDS = (
        Severity.WARNING,
        "The copies have different interfaces, so one's inline code can misread the other's objects.",
    )
    SAME_VERSION = Severity.NOTE, "Both copies are of one version."
    SHARED_STATE = Severity.NOTE, "The copies share variables. Nothing shows that their layouts differ."
    INLINE_CODE = Severity.NOTE, "These are inline definitions, which are harmless if both come from the same source."

    def __init__(self, severity: Severity, explanation: str) -> None:
        self.severity = severity
        self.explanation = explanation

    @property
    def gravity(self) -> int:
        return -list(Harm).index(self)


class Weighed(NamedTuple):
    """What crosses of one library."""

    library: EmbeddedLibrary
    harm: Harm
    symbols: list[str]
    """The most telling come first."""


@functools.lru_cache(maxsize=4096)
def weigh(winner: Binary, loser: Binary, symbols: frozenset[str]) -> list[Weighed]:
    """Return the harm for each library whose symbols cross. The inline functions of a listed library do none."""
    by_library: dict[EmbeddedLibrary, list[str]] = {}
    for symbol in sorted(symbols):
        by_library.setdefault(embedded.library_of(symbol), []).append(symbol)
    weighed = []
    for library, names in by_library.items():
        harm, telling = _harm(library, winner, loser, names)
        if harm is not Harm.INLINE_CODE or not library.is_known:
            weighed.append(Weighed(library, harm, list(dict.fromkeys([*telling, *names]))))
    return weighed


def _harm(library: EmbeddedLibrary, winner: Binary, loser: Binary, symbols: list[str]) -> tuple[Harm, list[str]]:
    """Return the gravest harm, and the symbols that do it."""
    state = [name for name in symbols if name in loser.mutable_data.set and not name.startswith(_GUARD_VARIABLE)]
    fatal = _matching(library.state, state)
    if fatal and _are_two_versions(library, winner, loser):
        return Harm.INCOMPATIBLE_STATE, fatal
    strong = [name for name in symbols if not _is_inline(name, loser)]
    if strong and not _are_one_version(library, winner, loser):
        return Harm.REPLACED_CODE, strong
    entangled = _matching(library.entangled, [name for name in symbols if name not in strong])
    if entangled:
        return Harm.SPLIT_LIBRARY, entangled
    resized = [name for name in state if winner.size_of_data.get(name) != loser.size_of_data.get(name)]
    if resized:
        return Harm.DIFFERENT_SIZES, resized
    revalued = [name for name in symbols if _has_two_values(name, winner, loser)]
    if revalued:
        return Harm.DIFFERENT_VALUES, revalued
    if strong:
        return Harm.SAME_VERSION, strong
    if not state and not library.is_known and _have_different_interfaces(library, winner, loser):
        return Harm.CODE_OF_TWO_BUILDS, symbols
    if not state:
        return Harm.INLINE_CODE, []
    if _are_two_versions(library, winner, loser) or _have_different_interfaces(library, winner, loser):
        return Harm.STATE_OF_TWO_BUILDS, state
    return Harm.SHARED_STATE, state


def _matching(pattern: str | None, symbols: list[str]) -> list[str]:
    return [name for name in symbols if pattern and re.search(pattern, name)]


def _is_inline(symbol: str, binary: Binary) -> bool:
    return symbol in binary.weak_definitions.set or symbol in binary.unique_definitions.set


def _has_two_values(symbol: str, first: Binary, second: Binary) -> bool:
    """Zero does not count: it is also what a variable holds before its constructor has run."""
    values = {first.small_values.get(symbol), second.small_values.get(symbol)}
    return len(values) == 2 and None not in values


def _are_two_versions(library: EmbeddedLibrary, first: Binary, second: Binary) -> bool:
    versions = {version_of(library, first), version_of(library, second)}
    return len(versions) == 2 and None not in versions


def _are_one_version(library: EmbeddedLibrary, first: Binary, second: Binary) -> bool:
    version = first.partners.library_versions.get(library.title)
    return version is not None and version == second.partners.library_versions.get(library.title)


@functools.lru_cache(maxsize=4096)
def version_of(library: EmbeddedLibrary, binary: Binary) -> str | None:
    """Return the version or the generation of the copy in a file, where that can be told."""
    if library.title in binary.partners.library_versions:
        return dotted(binary.partners.library_versions[library.title])
    for generation in library.generations:
        if re.search(generation.exports, binary.exports.joined):
            return generation.title
    return None


@functools.lru_cache(maxsize=4096)
def _have_different_interfaces(library: EmbeddedLibrary, first: Binary, second: Binary) -> bool:
    """Whether C++ functions that both copies have take other parameters, as in two versions or configurations."""
    own = _overloads(first)
    theirs = _overloads(second)
    changed = (min(own[name]) for name in own.keys() & theirs.keys() if own[name].isdisjoint(theirs[name]))
    return sum(embedded.library_of(symbol) == library for symbol in changed) >= _FEWEST_CHANGED_FUNCTIONS


@functools.lru_cache(maxsize=8)
def _overloads(binary: Binary) -> dict[str, set[str]]:
    """Return a file's ordinary C++ functions by their names without the parameters."""
    overloads: dict[str, set[str]] = {}
    for symbol in binary.exports.set - binary.weak_definitions.set:
        name = embedded.qualified_name(symbol)
        if name:
            overloads.setdefault(name, set()).add(symbol.partition("@")[0])
    return overloads
