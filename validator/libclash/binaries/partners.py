"""What a binary was built against, and which libraries it holds, as far as its constants and its code tell."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from libclash.binaries.model import ArrayApi, Partners
from libclash.binaries.window import Window
from libclash.knowledge import partners
from libclash.platforms import Version

Ranges = list[tuple[int, int]]
"""Parts of a file, each as its offset and size."""

_OVERLAP = 256
_MOST_RANGES = 8
_MOST_TYPES = 4096
_FIRST_MARKERS = (
    partners.ARRAY_CAPSULE,
    partners.TYPE_REGISTRY_PREFIX,
    partners.C_API_TABLE,
    *(known.marker for known in partners.VERSION_STRINGS),
)
_REGISTRY_KEY = re.compile(re.escape(partners.TYPE_REGISTRY_PREFIX) + rb"\w{1,120}")
_WORD = re.compile(rb"\0(\w{3,200})(?=\0)")
_ITANIUM_PART = re.compile(r"[1-9]\d{0,2}")
_MICROSOFT_TYPE = re.compile(rb"\.\?A(?:[UV]|W4)((?:\w{1,100}@){1,8})@\0")

# `import_array` calls entry 211 of NumPy's table, at offset 0x698, and compares the result with the version it needs.
_X86_64_CHECK = re.compile(
    rb"\x98\x06\x00\x00.{0,12}?\x83\xf8(?P<bound>[\x09-\x1f]).{0,14}?(?P<jump>[\x72\x73\x76\x77]|\x0f[\x82\x83\x86\x87])",
    re.DOTALL,
)
_ARM64_CHECK = re.compile(
    rb"\x43\xf9(?<=[\x4c-\x4f]\x43\xf9)(?:....){0,2}?..\x3f\xd6(?:....){0,2}?\x1f(?P<bound>.)\x00\x71"
    rb"(?:....){0,4}?(?P<jump>.)..\x54",
    re.DOTALL,
)
_X86_ABOVE_OR_NOT = (0x6, 0x7)
_ARM_HIGHER_OR_NOT = (0x8, 0x9)
"""The conditions that a compiler uses when it has turned `version < n` into `version <= n - 1`."""


class Sections(NamedTuple):
    strings: Ranges
    type_names: Ranges
    """Where the names of C++ types lie, if that is not among the strings."""
    code: Ranges


def read(window: Window, machine: str, sections: Sections) -> Partners:
    """One pass looks for a few markers. Only a file that has one is searched further."""
    markers: set[bytes] = set()
    for chunk in _chunks(window, sections.strings):
        markers.update(marker for marker in _FIRST_MARKERS if marker in chunk)
    array_api = None
    if partners.ARRAY_CAPSULE in markers:
        array_api = _array_api(window, machine, sections)
    registry = None
    if partners.TYPE_REGISTRY_PREFIX in markers and _holds(window, sections.strings, partners.TYPE_REGISTRATION):
        key = _search(window, sections.strings, _REGISTRY_KEY)
        registry = key[0].decode() if key else None
    return Partners(
        array_api=array_api,
        type_registry=registry,
        bound_types=_bound_types(window, sections) if registry else (),
        uses_c_api_table=partners.C_API_TABLE in markers,
        library_versions=dict(_library_versions(window, sections.strings, markers)),
    )


def _chunks(window: Window, ranges: Ranges) -> Iterator[bytes]:
    for offset, size in ranges[:_MOST_RANGES]:
        yield from window.chunks(offset, size, overlap=_OVERLAP)


def _holds(window: Window, ranges: Ranges, text: bytes) -> bool:
    return any(text in chunk for chunk in _chunks(window, ranges))


def _search(window: Window, ranges: Ranges, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
    return next(filter(None, map(pattern.search, _chunks(window, ranges))), None)


def _library_versions(window: Window, strings: Ranges, markers: set[bytes]) -> Iterator[tuple[str, Version]]:
    for known in partners.VERSION_STRINGS:
        found = _search(window, strings, known.version) if known.marker in markers else None
        if found:
            yield known.library, tuple(map(int, found.groups()))


def _array_api(window: Window, machine: str, sections: Sections) -> ArrayApi | None:
    knows_second_abi = _holds(window, sections.strings, partners.ARRAY_CORE_2)
    if not knows_second_abi and not _holds(window, sections.strings, partners.ARRAY_CORE_1):
        return None
    if not _holds(window, sections.strings, partners.ARRAY_IMPORT_CHECK):
        return ArrayApi(knows_second_abi, is_checked=False, oldest_release=None)
    stated = _search(window, sections.strings, partners.ARRAY_API_RELEASE)
    if stated:
        return ArrayApi(knows_second_abi, is_checked=True, oldest_release=tuple(map(int, stated.groups())))
    needed = _compared_api_version(window, machine, sections.code)
    return ArrayApi(knows_second_abi, is_checked=True, oldest_release=partners.ARRAY_API_RELEASES.get(needed))


def _compared_api_version(window: Window, machine: str, code: Ranges) -> int:
    """Return the version of the C API that `import_array` demands, or 0. NumPy 1 leaves it only in the code."""
    if machine == "x86_64":
        check = _search(window, code, _X86_64_CHECK)
        if check:
            return check["bound"][0] + (check["jump"][-1] & 0xF in _X86_ABOVE_OR_NOT)
    if machine == "arm64":
        check = _search(window, code, _ARM64_CHECK)
        if check:
            return (check["bound"][0] >> 2) + (check["jump"][0] & 0xF in _ARM_HIGHER_OR_NOT)
    return 0


def _bound_types(window: Window, sections: Sections) -> tuple[str, ...]:
    """Return the C++ types that have run-time type information, and a string that could be their name in Python."""
    words: set[bytes] = set()
    types: set[tuple[str, ...]] = set()
    for chunk in _chunks(window, sections.strings + sections.type_names):
        words.update(_WORD.findall(b"\0" + chunk))
        for name in _MICROSOFT_TYPE.findall(chunk):
            types.add(tuple(reversed(name.decode().split("@")[:-1])))
    python_names: set[str] = set()
    for word in map(bytes.decode, words):
        parts = _itanium_parts(word)
        if parts:
            types.add(parts)
        else:
            python_names.update(_unprefixed(word))
    return tuple(sorted("::".join(parts) for parts in types if parts[-1] in python_names))[:_MOST_TYPES]


def _unprefixed(word: str) -> Iterator[str]:
    """Yield a Python name, and what is left of it without each prefix that a binding may have added."""
    yield word
    yield word.removeprefix("Py")
    while "_" in word:
        word = word.partition("_")[2]
        yield word


def _itanium_parts(word: str) -> tuple[str, ...]:
    """Return the scopes and the name of a mangled class that is no template. For any other word, return nothing."""
    is_nested = word.startswith("N") and word.endswith("E")
    rest = word[1:-1] if is_nested else word
    parts = []
    while rest:
        length = _ITANIUM_PART.match(rest)
        if length is None:
            return ()
        end = length.end() + int(length[0])
        if end > len(rest):
            return ()
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return tuple(parts) if is_nested == (len(parts) > 1) else ()
