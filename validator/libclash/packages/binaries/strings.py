"""Facts that only a binary's constant strings give away."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from libclash.knowledge import cuda, python_api, systems
from libclash.knowledge.runtimes import MARKERS
from libclash.packages.binaries.window import Window

_LONGEST = 256
_DOTTED_NAME = re.compile(rb"\0([A-Za-z_]\w{0,60}(?:\.[A-Za-z_]\w{0,60}){1,8})(?=\0)")
_MYPYC_MODULE = re.compile(rb"(?<![ -~])([\w.]{1,200}__mypyc)\0")
_METALLIB = re.compile(rb"\.metallib\0")
_LAST_NAME = re.compile(rb"(?<![\w+-])[\w+-]*\Z")
_CYTHON_SOURCE = re.compile(rb"\.pyx\0")
_LAST_PATH = re.compile(rb"(?<![\w/\\])[\w/\\]*\Z")
_MOST_SECTIONS = 8
_MARKERS = {**MARKERS, cuda.RUNTIME_MARKER: cuda.RUNTIME, systems.FIPS_SELF_TEST_MARKER: systems.FIPS_SELF_TEST}


class Strings(NamedTuple):
    runtime_markers: frozenset[str]
    python_modules: tuple[str, ...]
    metallibs: tuple[str, ...]


def scan(window: Window, sections: Iterable[tuple[int, int]], *, extension: bool, metal: bool = False) -> Strings:
    """Search the sections, given by offset and size. The flags say which of the dearer searches apply."""
    markers: set[str] = set()
    modules: list[bytes] = []
    cython_sources: set[bytes] = set()
    metallibs: list[bytes] = []
    for offset, size in list(sections)[:_MOST_SECTIONS]:
        for chunk in window.chunks(offset, size, overlap=_LONGEST):
            markers.update(family for marker, family in _MARKERS.items() if marker in chunk)
            if python_api.SYS_MODULES_MARKER in chunk:
                markers.add(python_api.SYS_MODULES)
            if extension:
                modules += _DOTTED_NAME.findall(chunk)
                modules += _MYPYC_MODULE.findall(chunk) if python_api.MYPYC_SUFFIX.encode() in chunk else []
                cython_sources.update(_before(_CYTHON_SOURCE, _LAST_PATH, chunk))
                if python_api.CYTHON_MARKER in chunk:
                    markers.add(python_api.CYTHON)
            if metal:
                metallibs += [stem + b".metallib" for stem in _before(_METALLIB, _LAST_NAME, chunk)]
    return Strings(frozenset(markers), _unique(_not_compiled_in(modules, cython_sources)), _unique(metallibs))


def _not_compiled_in(modules: list[bytes], cython_sources: set[bytes]) -> list[bytes]:
    """Cython's `include` makes another source a part of this module. The name of that source is then no import."""
    endings = set()
    for source in cython_sources:
        parts = source.replace(b"\\", b"/").split(b"/")
        endings |= {b".".join(parts[start:]) for start in range(len(parts))}
    # A source is named from the folder where Cython ran, which may be its own.
    bare_names = {source for source in cython_sources if b"/" not in source}
    return [name for name in modules if name not in endings and name.rpartition(b".")[2] not in bare_names]


def _before(suffix_pattern: re.Pattern[bytes], name_pattern: re.Pattern[bytes], chunk: bytes) -> Iterator[bytes]:
    """Find the suffix first, and only then the name before it: one pattern for both would try every word."""
    for suffix in suffix_pattern.finditer(chunk):
        name = name_pattern.search(chunk[max(0, suffix.start() - _LONGEST // 2) : suffix.start()])
        if name:
            yield name[0]


def _unique(names: list[bytes]) -> tuple[str, ...]:
    return tuple(name.decode() for name in dict.fromkeys(names))
