"""Facts that only a binary's constant strings give away."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from libclash.binaries.window import Window
from libclash.knowledge.runtimes import MARKERS

_LONGEST = 256
_DOTTED_NAME = re.compile(rb"\0([A-Za-z_]\w{0,60}(?:\.[A-Za-z_]\w{0,60}){1,8})(?=\0)")
_METALLIB = re.compile(rb"\.metallib\0")
_LAST_NAME = re.compile(rb"(?<![\w+-])[\w+-]*\Z")
_MOST_SECTIONS = 8


class Strings(NamedTuple):
    runtime_markers: frozenset[str]
    python_modules: tuple[str, ...]
    metallibs: tuple[str, ...]


def scan(window: Window, sections: Iterable[tuple[int, int]], *, extension: bool, metal: bool = False) -> Strings:
    markers: set[str] = set()
    modules: list[bytes] = []
    metallibs: list[bytes] = []
    for offset, size in list(sections)[:_MOST_SECTIONS]:
        for chunk in window.chunks(offset, size, overlap=_LONGEST):
            markers.update(family for marker, family in MARKERS.items() if marker in chunk)
            if extension:
                modules += _DOTTED_NAME.findall(chunk)
            for found in _METALLIB.finditer(chunk) if metal else ():
                before = chunk[max(0, found.start() - 64) : found.start()]
                metallibs += [name + b".metallib" for name in _LAST_NAME.findall(before)[:1]]
    return Strings(frozenset(markers), _unique(modules), _unique(metallibs))


def _unique(names: list[bytes]) -> tuple[str, ...]:
    return tuple(name.decode() for name in dict.fromkeys(names))
