"""Facts that only a binary's constant strings give away."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from libclash.binaries.window import Window
from libclash.knowledge import python_api
from libclash.knowledge.runtimes import MARKERS

_LONGEST = 256
_DOTTED_NAME = re.compile(rb"\0([A-Za-z_]\w{0,60}(?:\.[A-Za-z_]\w{0,60}){1,8})(?=\0)")
_MYPYC_MODULE = re.compile(rb"(?<![ -~])([\w.]{1,200}__mypyc)\0")
_METALLIB = re.compile(rb"\.metallib\0")
_LAST_NAME = re.compile(rb"(?<![\w+-])[\w+-]*\Z")
_MOST_SECTIONS = 8


class Strings(NamedTuple):
    runtime_markers: frozenset[str]
    python_modules: tuple[str, ...]
    metallibs: tuple[str, ...]


def scan(window: Window, sections: Iterable[tuple[int, int]], *, extension: bool, metal: bool = False) -> Strings:
    """Search the sections, given by offset and size. The flags say which of the dearer searches apply."""
    markers: set[str] = set()
    modules: list[bytes] = []
    metallibs: list[bytes] = []
    for offset, size in list(sections)[:_MOST_SECTIONS]:
        for chunk in window.chunks(offset, size, overlap=_LONGEST):
            markers.update(family for marker, family in MARKERS.items() if marker in chunk)
            if python_api.SYS_MODULES_MARKER in chunk:
                markers.add(python_api.SYS_MODULES)
            if extension:
                modules += _DOTTED_NAME.findall(chunk)
                modules += _MYPYC_MODULE.findall(chunk) if python_api.MYPYC_SUFFIX.encode() in chunk else []
                if python_api.CYTHON_MARKER in chunk:
                    markers.add(python_api.CYTHON)
            if metal:
                metallibs += _metallib_names(chunk)
    return Strings(frozenset(markers), _unique(modules), _unique(metallibs))


def _metallib_names(chunk: bytes) -> Iterator[bytes]:
    """Find the suffix first, and only then the name before it: one pattern for both would try every word."""
    for suffix in _METALLIB.finditer(chunk):
        name = _LAST_NAME.search(chunk[max(0, suffix.start() - 64) : suffix.start()])
        if name:
            yield name[0] + b".metallib"


def _unique(names: list[bytes]) -> tuple[str, ...]:
    return tuple(name.decode() for name in dict.fromkeys(names))
