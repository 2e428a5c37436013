"""The slices, load commands and sections of a Mach-O file. See <mach-o/loader.h> and <mach-o/fat.h>."""

import enum
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from libclash.packages.binaries.model import MalformedError
from libclash.packages.binaries.window import Window

THIN_MAGIC = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe")
FAT_MAGIC = (b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")
MOST_SLICES = 30
"""Java class files share the fat magic, and have their version, 45 or more, where the slice count is."""
_MACHINES = {7: "x86", 12: "armv7l", 0x1000007: "x86_64", 0x100000C: "arm64"}
_ARM64E = 2


class LC(enum.IntEnum):
    SEGMENT = 0x1
    SYMTAB = 0x2
    DYSYMTAB = 0xB
    LOAD_DYLIB = 0xC
    ID_DYLIB = 0xD
    SEGMENT_64 = 0x19
    UUID = 0x1B
    CODE_SIGNATURE = 0x1D
    SEGMENT_SPLIT_INFO = 0x1E
    LAZY_LOAD_DYLIB = 0x20
    DYLD_INFO = 0x22
    VERSION_MIN_MACOSX = 0x24
    BUILD_VERSION = 0x32
    LOAD_WEAK_DYLIB = 0x80000018
    RPATH = 0x8000001C
    REEXPORT_DYLIB = 0x8000001F
    DYLD_INFO_ONLY = 0x80000022
    LOAD_UPWARD_DYLIB = 0x80000023
    DYLD_EXPORTS_TRIE = 0x80000033
    DYLD_CHAINED_FIXUPS = 0x80000034


DYLIB_COMMANDS = (LC.LOAD_DYLIB, LC.LOAD_WEAK_DYLIB, LC.REEXPORT_DYLIB, LC.LOAD_UPWARD_DYLIB, LC.LAZY_LOAD_DYLIB)
_SEGMENT_LAYOUTS: dict[int, tuple[str, str]] = {
    LC.SEGMENT: ("16s4I8xI4x", "<16s16xIII24x"),
    LC.SEGMENT_64: ("16s4Q8xI4x", "<16s16xQQI28x"),
}
"""The `struct` layouts of a segment command and of each section in it."""


class Command(NamedTuple):
    kind: int
    data: bytes
    """The whole command, with its kind and size."""

    def fields(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack_from("<" + layout, self.data, 8)

    def text(self) -> str:
        """Return the string of a dylib or rpath command."""
        return self.data[self.fields("I")[0] :].partition(b"\0")[0].decode("utf-8", "replace")


class Region(NamedTuple):
    """A segment or a section."""

    name: bytes
    address: int
    offset: int
    size: int


def slices(window: Window) -> list[Window]:
    """Return each slice of a fat file, or the whole of a thin one."""
    magic = window.read(0, 4)
    if magic not in FAT_MAGIC:
        return [window]
    layout = ">8xII4x" if magic == FAT_MAGIC[0] else ">8xQQ8x"
    return [window.part(offset, size) for offset, size in window.table(layout, 8, *window.unpack(">I", 4))]


class MachO:
    """The header of one slice."""

    def __init__(self, window: Window) -> None:
        self.window = window
        magic, cpu, subtype, self.file_type, count, self.commands_size, self.flags = window.unpack("<4s6I", 0)
        self.wide = magic == THIN_MAGIC[0]
        self.header_size = 32 if self.wide else 28
        self.machine = _MACHINES.get(cpu, f"machine {cpu}")
        if self.machine == "arm64" and subtype & 0xFFFFFF == _ARM64E:
            self.machine = "arm64e"
        if self.commands_size > 16 << 20:
            raise MalformedError(f"the load commands claim {self.commands_size} bytes")
        self.commands = list(_split(window.read(self.header_size, self.commands_size), count))
        self.segments: list[Region] = []
        self.sections: list[Region] = []
        for command in self.find(LC.SEGMENT, LC.SEGMENT_64):
            self._add_segment(command)

    def _add_segment(self, command: Command) -> None:
        layout, section_layout = _SEGMENT_LAYOUTS[command.kind]
        name, address, _, offset, size, count = command.fields(layout)
        self.segments.append(Region(name.rstrip(b"\0"), address, offset, size))
        table = command.data[8 + struct.calcsize("<" + layout) :][: count * struct.calcsize(section_layout)]
        for name, address, size, offset in struct.iter_unpack(section_layout, table):
            self.sections.append(Region(name.rstrip(b"\0"), address, offset, size))

    def find(self, *kinds: int) -> list[Command]:
        return [command for command in self.commands if command.kind in kinds]

    def first(self, layout: str, *kinds: int) -> tuple[Any, ...] | None:
        """Return the fields of the first command of these kinds."""
        return next((command.fields(layout) for command in self.find(*kinds)), None)

    def offset_of(self, address: int) -> int:
        for segment in self.segments[:64]:
            if 0 <= address - segment.address < segment.size:
                return address - segment.address + segment.offset
        raise MalformedError(f"address {address:#x} is in no segment")


def _split(data: bytes, count: int) -> Iterator[Command]:
    offset = 0
    for _ in range(count):
        if offset + 8 > len(data):
            raise MalformedError(f"the header claims {count} load commands, which do not fit in {len(data)} bytes")
        kind, size = struct.unpack_from("<II", data, offset)
        if size < 8 or offset + size > len(data):
            raise MalformedError(f"a load command claims {size} bytes")
        yield Command(kind, data[offset : offset + size])
        offset += size
