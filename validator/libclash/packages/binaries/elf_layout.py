"""The headers, segments and sections of an ELF file. See elf(5)."""

import enum
import struct
from collections.abc import Iterator
from typing import NamedTuple

from libclash.packages.binaries.model import MalformedError
from libclash.packages.binaries.window import Window

MAGIC = b"\x7fELF"
PT_LOAD = 1
PT_DYNAMIC = 2
PT_INTERP = 3
PT_TLS = 7
PT_GNU_RELRO = 0x6474E552
PT_GNU_STACK = 0x6474E551
PF_X = 1
PF_W = 2
MOST_ENTRIES = 1 << 15
"""A bound on each table that only a terminator ends."""
_MOST_LOADS = 256
_MACHINES = {
    3: "x86",
    21: "ppc64",
    22: "s390x",
    40: "armv7l",
    62: "x86_64",
    183: "arm64",
    243: "riscv64",
    258: "loongarch64",
}


class Tag(enum.IntEnum):
    NEEDED = 1
    PLTRELSZ = 2
    HASH = 4
    STRTAB = 5
    SYMTAB = 6
    RELA = 7
    RELASZ = 8
    STRSZ = 10
    SONAME = 14
    RPATH = 15
    SYMBOLIC = 16
    REL = 17
    RELSZ = 18
    PLTREL = 20
    JMPREL = 23
    BIND_NOW = 24
    RUNPATH = 29
    FLAGS = 30
    GNU_HASH = 0x6FFFFEF5
    VERSYM = 0x6FFFFFF0
    RELACOUNT = 0x6FFFFFF9
    FLAGS_1 = 0x6FFFFFFB
    VERDEF = 0x6FFFFFFC
    VERNEED = 0x6FFFFFFE


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    alignment: int
    header_offset: int


class ElfSection(NamedTuple):
    name: bytes
    type: int
    offset: int
    size: int


class Elf:
    """The headers of one file."""

    def __init__(self, window: Window) -> None:
        self.window = window
        bits, byte_order, _, self.abi = window.read(4, 4)
        if bits not in (1, 2) or byte_order not in (1, 2):
            raise MalformedError("the ELF class or byte order is unknown")
        self.wide = bits == 2
        self.order = "<" if byte_order == 1 else ">"
        self.word = "Q" if self.wide else "I"
        """The `struct` code of an address."""
        self.word_size = 8 if self.wide else 4
        header = window.unpack(f"{self.order}HHI3{self.word}I6H", 16)
        self.type, machine, _, _, self._segments_at, self._sections_at = header[:6]
        self._segment_count, _, self._section_count, self._names_section = header[9:]
        self.machine = _MACHINES.get(machine, f"machine {machine}")
        if self.machine == "ppc64" and self.order == "<":
            self.machine = "ppc64le"
        self.segments = list(self._read_segments())
        self.loads = [segment for segment in self.segments if segment.type == PT_LOAD][:_MOST_LOADS]

    def _read_segments(self) -> Iterator[Segment]:
        layout = self.order + ("II6Q" if self.wide else "8I")
        for index, row in enumerate(self.window.table(layout, self._segments_at, self._segment_count)):
            if self.wide:
                kind, flags, offset, address, _, file_size, memory_size, alignment = row
            else:
                kind, offset, address, _, file_size, memory_size, flags, alignment = row
            header_offset = self._segments_at + index * struct.calcsize(layout)
            yield Segment(kind, flags, offset, address, file_size, memory_size, alignment, header_offset)

    def segment(self, kind: int) -> Segment | None:
        return next((segment for segment in self.segments if segment.type == kind), None)

    def offset_of(self, address: int) -> int:
        for segment in self.loads:
            if 0 <= address - segment.address < segment.file_size:
                return address - segment.address + segment.offset
        raise MalformedError(f"address {address:#x} is in no loaded segment")

    def dynamic_entries(self) -> list[tuple[int, int]]:
        """Return each tag of the dynamic segment with its value."""
        segment = self.segment(PT_DYNAMIC)
        if segment is None:
            return []
        count = min(segment.file_size // (2 * self.word_size), MOST_ENTRIES)
        entries = []
        for tag, value in self.window.table(self.order + 2 * self.word, segment.offset, count):
            if not tag:
                break
            entries.append((tag, value))
        return entries

    def is_whole(self) -> bool:
        """Whether the file holds all of its segments and its table of sections, which linkers put at the very end."""
        section_header_size = 64 if self.wide else 40
        ends = [segment.offset + segment.file_size for segment in self.segments]
        ends.append(self._sections_at + self._section_count * section_header_size)
        return max(ends) <= self.window.size

    def sections(self) -> list[ElfSection]:
        """Return the sections that lie within the file. The loader ignores sections, so broken ones count as absent."""
        layout = f"{self.order}II{2 * self.word_size}x2{self.word}{8 + 2 * self.word_size}x"
        try:
            rows = list(self.window.table(layout, self._sections_at, self._section_count))
            _, _, names_at, names_size = rows[self._names_section]
            names = self.window.read(names_at, names_size)
        except (MalformedError, IndexError):
            return []
        return [
            ElfSection(names[name_at : name_at + 16].partition(b"\0")[0], kind, offset, size)
            for name_at, kind, offset, size in rows
            if offset + size <= self.window.size
        ]
