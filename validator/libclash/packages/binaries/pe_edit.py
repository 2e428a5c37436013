"""Renaming the DLLs that a PE image imports. No section moves: a longer name goes in a section's padding."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from libclash.packages.binaries.edits import CERTIFICATE_LOST, EditError, Edits
from libclash.packages.binaries.pe import CERTIFICATES, DELAY_IMPORTS, EXPORTS, IMPORTS, Pe, header_offset
from libclash.packages.binaries.window import Window

_BOUND_IMPORTS = 11
_SECTION_HEADER_SIZE = 40
_READABLE = 0x40000000
_DISCARDABLE = 0x02000000


class _Descriptor(NamedTuple):
    """The entry of one imported DLL."""

    name_pointer_at: int
    name_address: int
    symbol_tables: set[int]


def edit(path: Path, edits: Edits) -> None:
    """Change a scratch copy."""
    with path.open("r+b") as stream:
        window = Window(stream, 0, path.stat().st_size)
        image = Pe(window, header_offset(window) or 0)
        if image.directories[CERTIFICATES][1]:
            if not edits.drop_certificate:
                raise EditError(CERTIFICATE_LOST)
            _drop_certificate(image)
        for descriptor in list(_descriptors(image)):
            old = image.string(descriptor.name_address)
            if old in edits.ordinals:
                for table in descriptor.symbol_tables:
                    _renumber(image, table, edits.ordinals[old])
            if old in edits.renames:
                _rename(image, descriptor, old.encode(), edits.renames[old].encode())
        if image.directories[_BOUND_IMPORTS][1]:  # Addresses worked out ahead for the old DLL.
            image.window.write(image.directories_at + 8 * _BOUND_IMPORTS, bytes(8))
        _renew_checksum(image)


def _rename(image: Pe, descriptor: _Descriptor, old: bytes, new: bytes) -> None:
    if len(new) <= len(old):
        image.window.write(image.offset_of(descriptor.name_address), new.ljust(len(old), b"\0"))
    else:
        image.window.write(descriptor.name_pointer_at, struct.pack("<I", _place(image, new + b"\0")))


def exported_names(data: bytes) -> dict[str, int]:
    """Return the ordinal of each name that a DLL exports."""
    window = Window(io.BytesIO(data), 0, len(data))
    image = Pe(window, header_offset(window) or 0)
    start = image.directories[EXPORTS][0]
    if not start:
        return {}
    base, count, names_at, indexes_at = window.unpack("<16xI4xI4xII", image.offset_of(start))
    if not count:
        return {}
    names = window.table("<I", image.offset_of(names_at), count)
    indexes = window.table("<H", image.offset_of(indexes_at), count)
    return {image.string(name): base + index for (name,), (index,) in zip(names, indexes, strict=True)}


def _renumber(image: Pe, table: int, ordinals: dict[int, int]) -> None:
    for index, (entry,) in enumerate(list(image.rows(image.thunk.format, table))):
        ordinal = entry - image.by_ordinal
        if ordinal in ordinals:
            entry_at = image.offset_of(table) + index * image.thunk.size
            image.window.write(entry_at, image.thunk.pack(image.by_ordinal + ordinals[ordinal]))


def _descriptors(image: Pe) -> Iterator[_Descriptor]:
    table, _ = image.directories[IMPORTS]
    for index, (lookup, _, _, name, addresses) in enumerate(image.rows("<5I", table)):
        yield _Descriptor(image.offset_of(table) + 20 * index + 12, name, {lookup, addresses})
    table, _ = image.directories[DELAY_IMPORTS]
    for index, (uses_relative_addresses, name, _, _, lookup, *_) in enumerate(image.rows("<8I", table)):
        if uses_relative_addresses & 1:
            yield _Descriptor(image.offset_of(table) + 32 * index + 4, name, {lookup})


def _place(image: Pe, text: bytes) -> int:
    """Write after the end of a section's content, extend the section over it, and return the address."""
    most = 0
    constants_first = sorted(enumerate(image.sections), key=lambda entry: not entry[1].name.startswith(b".rdata"))
    for index, section in constants_first:
        header_at = image.sections_at + index * _SECTION_HEADER_SIZE
        (flags,) = image.window.unpack("<I", header_at + 36)
        spare = section.size - section.memory_size if flags & (_READABLE | _DISCARDABLE) == _READABLE else 0
        if section.memory_size and spare >= len(text):
            image.window.write(section.offset + section.memory_size, text)
            image.window.write(header_at + 8, struct.pack("<I", section.memory_size + len(text)))
            image.sections[index] = section._replace(memory_size=section.memory_size + len(text))
            return section.address + section.memory_size
        most = max(most, spare)
    raise EditError(f"its sections have at most {most} spare bytes and the new name needs {len(text)}")


def _drop_certificate(image: Pe) -> None:
    offset, size = image.directories[CERTIFICATES]
    image.window.write(image.directories_at + 8 * CERTIFICATES, bytes(8))
    if offset + size == image.window.size:
        image.window.size = image.window.stream.truncate(offset)


def _renew_checksum(image: Pe) -> None:
    """The sum of the 16-bit words with carries added back is the file, as one number, modulo 0xFFFF."""
    window = image.window
    at = image.optional_at + 64
    if window.unpack("<I", at)[0]:
        image.window.write(at, bytes(4))
        total = sum(int.from_bytes(chunk, "little") % 0xFFFF for chunk in window.chunks(0, window.size)) % 0xFFFF
        image.window.write(at, struct.pack("<I", ((total or 0xFFFF) + window.size) & 0xFFFFFFFF))
