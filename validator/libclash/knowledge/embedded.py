"""Which library a symbol belongs to, and which symbols can cross between packages without harm."""

import functools
import re
from collections.abc import Iterable
from pathlib import Path

import msgspec
import tomli

from libclash.knowledge import runtimes

CXX_RUNTIME = "libstdc++"
APPLE_CXX_RUNTIME = "libc++"
APPLE_STRING_FUNCTION = "_ZNSt3__112basic_stringIcNS_11char_traitsIcEENS_9allocatorIcEEE6appendEPKcm"
"""`std::string::append`. The headers never instantiate it, so only a copy of libc++ itself defines it."""
APPLE_STRING_METHOD = re.compile(r"_ZNK?St3__112basic_stringIc")
MACHINE_WITH_TWO_STRING_LAYOUTS = "x86_64"
"""On arm64, Apple's libc++ has the layout that other builds can choose."""

_BEFORE_THE_NAME = r"_Z(?:G[VR]|GTt|T[VTCHW]|T[hv]\w+?_(?=N)|Z)*N?[KVRO]*"
"""What a mangled name can have before its outermost scope: the marks of guards, tables, thunks and local variables."""
_OUTERMOST_SCOPE = re.compile(_BEFORE_THE_NAME + r"(\d{1,3})(\w+)")
_NESTED_NAME = re.compile(r"_ZNK?")
_LENGTH = re.compile(r"\d{1,3}")
_EVERYONES = re.compile(
    rf"{_BEFORE_THE_NAME}(?:S[tabsiod]|9__gnu_cxx|10__cxxabiv1|8pybind11|8nanobind|4Swig|4swig)"
    r"|_Z(?:T[IS]|n[wa]|d[la])|_[^ZR]|Py[A-Z_]|SWIG_|rust_|DW\.ref|GCC_except|main$"
)
"""The C++ library's templates, type information, allocators, and what compilers, linkers and binding tools add."""

_NEVER_BOUND = re.compile(r"^std::|(^|::)(detail|details|internal|impl)::|([eE]rror|[eE]xception)$")
"""Private classes, and exceptions. pybind11 translates the latter, and does not put them into its registry."""


class Generation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    exports: str


class EmbeddedLibrary(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """See embedded.toml. A library that is not listed there has only a title, taken from its symbols."""

    title: str
    namespaces: tuple[str, ...] = ()
    prefixes: str | None = None
    state: str | None = None
    entangled: str | None = None
    generations: tuple[Generation, ...] = ()

    @property
    def is_known(self) -> bool:
        return bool(self.namespaces or self.prefixes)


class RuntimePart(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A part of the C++ runtime. See embedded.toml."""

    title: str
    marker: str
    used_by: str
    harm: str
    unless: str | None = None
    unique: str | None = None
    relayed: str = ""
    relayed_to: str | None = None


class _Tables(msgspec.Struct, frozen=True):
    library: tuple[EmbeddedLibrary, ...]
    runtime_part: tuple[RuntimePart, ...]


@functools.cache
def _tables() -> _Tables:
    text = Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")
    return msgspec.convert(tomli.loads(text), _Tables)


@functools.cache
def _library_pattern() -> re.Pattern[str]:
    """Return one pattern for all libraries. The number in the name of the group that matches is the library's."""
    groups = []
    for number, library in enumerate(_tables().library):
        starts = [_BEFORE_THE_NAME + namespace for namespace in library.namespaces]
        if library.prefixes:
            starts.append(library.prefixes)
        groups.append(f"(?P<library{number}>{'|'.join(starts)})")
    return re.compile("|".join(groups))


def runtime_parts() -> tuple[RuntimePart, ...]:
    return _tables().runtime_part


def library_of(symbol: str) -> EmbeddedLibrary:
    """Return a listed library, or one named after the symbol's outermost C++ scope or its first word."""
    name = symbol.partition("@")[0]
    listed = _library_pattern().match(name)
    if listed and listed.lastgroup:
        return _tables().library[int(listed.lastgroup.removeprefix("library"))]
    scope = _OUTERMOST_SCOPE.match(name)
    if scope:
        return EmbeddedLibrary(scope[2][: int(scope[1])])
    return EmbeddedLibrary(name.partition("_")[0] or name)


def listed_c_names(joined: str) -> list[str]:
    """Return the C names of listed libraries among symbols that are joined by NUL."""
    return _c_name_pattern().findall("\0" + joined)


@functools.cache
def _c_name_pattern() -> re.Pattern[str]:
    starts = (re.sub(r"\((?!\?)", "(?:", library.prefixes) for library in _tables().library if library.prefixes)
    return re.compile(rf"\0(?!_Z)((?:{'|'.join(starts)})[^\0]*)")


def is_harmless_inline(function: str) -> bool:
    """Whether an inline function is known to work in the place of another copy's."""
    library = library_of(function)
    return library.is_known and not (library.entangled and re.search(library.entangled, function))


def qualified_name(symbol: str) -> str | None:
    """Return the mangled scopes and name of a C++ function, or None for a template, an operator or a C name."""
    start = _NESTED_NAME.match(symbol)
    if start is None:
        return None
    end = start.end()
    length = _LENGTH.match(symbol, end)
    while length:
        end = length.end() + int(length[0])
        length = _LENGTH.match(symbol, end)
    return symbol[start.end() : end] if symbol.startswith("E", end) else None


def distinctive(symbols: Iterable[str]) -> frozenset[str]:
    """Return the symbols that are some library's own. OpenMP's are left to the rule for runtimes."""
    return frozenset(name for name in symbols if not _EVERYONES.match(name) and not runtimes.OPENMP_ENTRY.match(name))


def is_distinctive_type(name: str) -> bool:
    """Whether two modules that hold a class of this name, as `space::Name`, may both mean to register it."""
    mangled = "_ZN" + "".join(f"{len(part)}{part}" for part in name.split("::"))
    return not _NEVER_BOUND.search(name) and not _EVERYONES.match(mangled) and not library_of(mangled).is_known
