"""Renaming the DLLs that a PE image imports. No section moves: a longer name goes in a section's padding."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path

from libclash.binaries.edits import CERTIFICATE_LOST, EditError, Edits
from libclash.binaries.pe import CERTIFICATES, DELAY_IMPORTS, EXPORTS, IMPORTS, Pe, header_offset
from libclash.binaries.window import Window

_BOUND_IMPORTS = 11
_SECTION_HEADER_SIZE = 40
_READABLE, _DISCARDABLE = 0x40000000, 0x02000000


def edit(path: Path, edits: Edits) -> None:
    """Change a scratch copy."""
    with path.open("r+b") as stream:
        window = Window(stream, 0, path.stat().st_size)
        image = Pe(window, header_offset(window) or 0)
        if image.directories[CERTIFICATES][1]:
            if not edits.drop_certificate:
                raise EditError(CERTIFICATE_LOST)
            _drop_certificate(image)
        for field_at, address, tables in list(_descriptors(image)):
            old = image.string(address)
            for table in tables if old in edits.ordinals else ():
                _renumber(image, table, edits.ordinals[old])
            if new := edits.renames.get(old):
                if len(new.encode()) <= len(old.encode()):
                    _write(image, image.offset_of(address), new.encode().ljust(len(old.encode()), b"\0"))
                else:
                    _write(image, field_at, struct.pack("<I", _place(image, new.encode() + b"\0")))
        if image.directories[_BOUND_IMPORTS][1]:  # Addresses worked out ahead for the old DLL.
            _write(image, image.directories_at + 8 * _BOUND_IMPORTS, bytes(8))
        _renew_checksum(image)


def _write(image: Pe, offset: int, data: bytes) -> None:
    image.window.stream.seek(offset)
    image.window.stream.write(data)


def exported_names(data: bytes) -> dict[str, int]:
    """The ordinal of each name that a DLL exports."""
    window = Window(io.BytesIO(data), 0, len(data))
    image = Pe(window, header_offset(window) or 0)
    start = image.directories[EXPORTS][0]
    base, count, names_at, indexes_at = window.unpack("<16xI4xI4xII", image.offset_of(start)) if start else (0,) * 4
    if not count:
        return {}
    names = window.table("<I", image.offset_of(names_at), count)
    indexes = window.table("<H", image.offset_of(indexes_at), count)
    return {image.string(name): base + index for (name,), (index,) in zip(names, indexes, strict=True)}


def _renumber(image: Pe, table: int, ordinals: dict[int, int]) -> None:
    word = struct.Struct("<Q" if image.wide else "<I")
    by_ordinal = 1 << 8 * word.size - 1
    for index, (entry,) in enumerate(list(image.rows(word.format, table))):
        if entry - by_ordinal in ordinals:
            _write(
                image, image.offset_of(table) + index * word.size, word.pack(by_ordinal + ordinals[entry - by_ordinal])
            )


def _descriptors(image: Pe) -> Iterator[tuple[int, int, set[int]]]:
    """For each imported DLL: where the pointer to its name lies, that pointer, and its tables of symbols."""
    for directory, words, field in ((IMPORTS, 5, 3), (DELAY_IMPORTS, 8, 1)):
        table = image.directories[directory][0]
        for index, row in enumerate(image.rows(f"<{words}I", table)):
            if directory == IMPORTS or row[0] & 1:
                tables = {row[0], row[4]} if directory == IMPORTS else {row[4]}
                yield image.offset_of(table) + 4 * (index * words + field), row[field], tables


def _place(image: Pe, text: bytes) -> int:
    """Write after the end of a section's content, extend the section over it, and return the address."""
    most = 0
    for index, section in sorted(enumerate(image.sections), key=lambda one: not one[1].name.startswith(b".rdata")):
        header_at = image.sections_at + index * _SECTION_HEADER_SIZE
        (flags,) = image.window.unpack("<I", header_at + 36)
        spare = section.size - section.memory_size if flags & (_READABLE | _DISCARDABLE) == _READABLE else 0
        if section.memory_size and spare >= len(text):
            _write(image, section.offset + section.memory_size, text)
            _write(image, header_at + 8, struct.pack("<I", section.memory_size + len(text)))
            image.sections[index] = section._replace(memory_size=section.memory_size + len(text))
            return section.address + section.memory_size
        most = max(most, spare)
    raise EditError(f"its sections have at most {most} spare bytes and the new name needs {len(text)}")


def _drop_certificate(image: Pe) -> None:
    offset, size = image.directories[CERTIFICATES]
    _write(image, image.directories_at + 8 * CERTIFICATES, bytes(8))
    if offset + size == image.window.size:
        image.window.size = image.window.stream.truncate(offset)


def _renew_checksum(image: Pe) -> None:
    """The sum of the 16-bit words with carries added back is the file, as one number, modulo 0xFFFF."""
    window, at = image.window, image.optional_at + 64
    if window.unpack("<I", at)[0]:
        _write(image, at, bytes(4))
        total = sum(int.from_bytes(chunk, "little") % 0xFFFF for chunk in window.chunks(0, window.size)) % 0xFFFF
        _write(image, at, struct.pack("<I", ((total or 0xFFFF) + window.size) & 0xFFFFFFFF))
