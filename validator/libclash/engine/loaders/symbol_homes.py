"""Where an undefined symbol should have been, when some library of the process is absent and might have it."""

import functools
import re
from typing import NamedTuple

from libclash.engine.loaders.process import Image
from libclash.knowledge import embedded, runtimes
from libclash.packages.binaries.model import Binary

_NAMESPACE = re.compile(r"_Z(?:T[VIS])?NK?(\d{1,3})(\w+)")
_SHORTEST_NAME = 3
_MANY = 50
"""A library with this many ordinary definitions of one family is that family's home."""


class _Family(NamedTuple):
    """A symbol's outermost C++ namespace, or what stands before its first underscore."""

    name: str
    start: str
    """How the names of its functions begin."""


def belongs_to_a_present_library(symbol: str, image: Image, absent: list[Image]) -> bool:
    """Whether a symbol cannot be an absent library's: `snappy::Compress` and `png_read` say where they belong."""
    family = _family_of(symbol)
    can_name_a_library = len(family.name) >= _SHORTEST_NAME
    if not family.name or (can_name_a_library and any(family.name in other.name.lower() for other in absent)):
        return False
    present = [library for library in image.dependencies() if library.inside]
    if can_name_a_library and any(_name_of(library) == family.name for library in present):
        return True
    if embedded.library_of(symbol).is_known:  # Any library may hold a copy of these.
        return False
    # libengine_gpu may have more of what libengine_cpu has.
    absent_projects = set(map(_project_of, absent))
    homes = [library for library in present if library.binary and _is_home(library.binary, family)]
    return bool(homes) and absent_projects.isdisjoint(map(_project_of, homes))


def _family_of(symbol: str) -> _Family:
    mangled = _NAMESPACE.match(symbol)
    if mangled:
        name = mangled[2][: int(mangled[1])]
        return _Family(name.lower(), f"_ZN{len(name)}{name}")
    name = symbol.partition("_")[0]
    return _Family(name.lower(), name + "_")


def _name_of(library: Image) -> str:
    return runtimes.stem(library.path).removeprefix("lib")


def _project_of(library: Image) -> str:
    return _name_of(library).partition("_")[0]


@functools.lru_cache(maxsize=1024)
def _is_home(binary: Binary, family: _Family) -> bool:
    """Inline definitions do not count, since every user of a library has some."""
    start = "\0" + family.start
    return binary.exports.joined.count(start) - binary.weak_definitions.joined.count(start) >= _MANY
