"""What a binary was built against, and which libraries it holds, as far as its constants and its code tell."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from libclash.knowledge import partners
from libclash.model.platforms import Version
from libclash.packages.binaries import type_names
from libclash.packages.binaries.model import ArrayApi, Names, Partners, TypeRegistry
from libclash.packages.binaries.window import Window

Ranges = list[tuple[int, int]]
"""Parts of a file, each as its offset and size."""

_OVERLAP = 256
_MOST_RANGES = 8
_FIRST_MARKERS = (
    partners.ARRAY_CAPSULE,
    partners.ARRAY_CYTHON_TYPE,
    partners.TYPE_REGISTRY_PREFIX,
    partners.C_API_TABLE,
    *(known.marker for known in partners.VERSION_STRINGS),
)
_REGISTRY_KEY = re.compile(re.escape(partners.TYPE_REGISTRY_PREFIX) + rb"\w{1,120}")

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
    is_checked = array_api is not None and array_api.is_checked
    if not is_checked and partners.ARRAY_CYTHON_TYPE in markers and _has_the_first_dtype(window, sections.strings):
        array_api = ArrayApi(knows_second_abi=False, is_checked=True, oldest_release=None)
    if array_api and not array_api.knows_second_abi and partners.ARRAY_CYTHON_TYPE in markers:
        calls_import_first = _holds(window, sections.strings, partners.ARRAY_AUTOMATIC_IMPORT)
        array_api = replace(array_api, checks_sizes_first=not calls_import_first)
    registry = None
    if partners.TYPE_REGISTRY_PREFIX in markers:
        registry = _type_registry(window, sections)
    return Partners(
        array_api=array_api,
        type_registry=registry,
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


def _has_the_first_dtype(window: Window, strings: Ranges) -> bool:
    has_the_marks = all(_holds(window, strings, mark) for mark in partners.ARRAY_CYTHON_MARKS)
    return has_the_marks and not _holds(window, strings, partners.ARRAY_CORE_2)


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


def _type_registry(window: Window, sections: Sections) -> TypeRegistry | None:
    key = _search(window, sections.strings, _REGISTRY_KEY)
    if key is None:
        return None
    names = type_names.read(_chunks(window, sections.strings + sections.type_names))
    registers_classes = _holds(window, sections.strings, partners.TYPE_REGISTRATION)
    return TypeRegistry(
        key[0].decode(),
        known_types=Names(names.classes),
        shared_types=Names(names.bound_classes if registers_classes else ()),
        plain_names=Names(names.lower_case_words),
    )
