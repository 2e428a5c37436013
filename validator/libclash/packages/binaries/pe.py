"""PE images: imports, exports and versions. See Microsoft's "PE Format"."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from libclash.knowledge import cuda
from libclash.model.platforms import OS, Version
from libclash.packages.binaries import fat_binaries, partners, strings
from libclash.packages.binaries.model import Binary, Dependency, MalformedError, Names, Role, has_module_init
from libclash.packages.binaries.window import StringTable, Window

MAGIC = b"MZ"
EXPORTS = 0
IMPORTS = 1
RESOURCES = 2
CERTIFICATES = 4
DELAY_IMPORTS = 13
CLR = 14
"""Positions among the data directories."""
_MACHINES = {0x14C: "x86", 0x8664: "x86_64", 0xAA64: "arm64", 0x1C4: "armv7l"}
_IS_DLL = 0x2000
_PE32_PLUS = 0x20B
_FIXED_FILE_INFO = b"\xbd\x04\xef\xfe"
_MOST_IMPORTS = 1 << 18


class Section(NamedTuple):
    name: bytes
    memory_size: int
    address: int
    size: int
    offset: int


class _Exports(NamedTuple):
    own_name: str | None
    symbols: list[str]
    forwards: dict[str, tuple[str, str]]


class Pe:
    """The headers of one image."""

    def __init__(self, window: Window, header_at: int) -> None:
        self.window = window
        machine, section_count, optional_size, self.characteristics = window.unpack("<HH12xHH", header_at + 4)
        self.machine = _MACHINES.get(machine, f"machine {machine}")
        self.optional_at = header_at + 24
        magic, major, minor = window.unpack("<HBB", self.optional_at)
        self.wide = magic == _PE32_PLUS
        self.linker_version = major, minor
        self.thunk = struct.Struct("<Q" if self.wide else "<I")
        """The layout of one imported symbol."""
        self.by_ordinal = 1 << (8 * self.thunk.size - 1)
        """The bit of an imported symbol that says that it is a number and not a name."""
        self.directories_at = self.optional_at + (112 if self.wide else 96)
        (count,) = window.unpack("<I", self.directories_at - 4)
        self.directories = [*window.table("<II", self.directories_at, min(count, 16)), *[(0, 0)] * 16]
        self.sections_at = self.optional_at + optional_size
        if section_count > 1024:
            raise MalformedError(f"the header claims {section_count} sections")
        self.sections = [Section(*row) for row in window.table("<8s4I16x", self.sections_at, section_count)]
        for section in self.sections:
            window.require(section.offset, section.size, "a section")
        self._imports_left = _MOST_IMPORTS

    def offset_of(self, address: int) -> int:
        for section in self.sections:
            if 0 <= address - section.address < section.size:
                return address - section.address + section.offset
        raise MalformedError(f"address {address:#x} is in no section")

    def string(self, address: int) -> str:
        return self.window.string(self.offset_of(address))[:4096]

    def rows(self, layout: str, address: int) -> Iterator[tuple[int, ...]]:
        """Yield the rows of a table that ends with a row of zeros. Address 0 means that there is no table."""
        if not address:
            return
        at = self.offset_of(address)
        while True:
            row = self.window.unpack(layout, at)
            if not any(row):
                return
            self._imports_left -= 1
            if self._imports_left < 0:
                raise MalformedError("the import tables have no end")
            yield row
            at += struct.calcsize(layout)


def header_offset(window: Window) -> int | None:
    """Return where the PE header is, or None for another file that happens to start with MZ."""
    if window.size < 64:
        return None
    at: int = window.unpack("<I", 60)[0]
    return at if at + 4 <= window.size and window.read(at, 4) == b"PE\0\0" else None


def parse(window: Window) -> Binary | None:
    """Return None for what has no native code to load: .NET assemblies."""
    header_at = header_offset(window)
    if header_at is None:
        return None
    pe = Pe(window, header_at)
    if pe.directories[CLR][0] and not pe.directories[EXPORTS][0]:
        return None
    exports = _exports(pe)
    is_extension = has_module_init(exports.symbols)
    sections = _sections(pe, is_extension=is_extension)
    found = strings.scan(window, sections.strings, extension=is_extension)
    holds_runtime = cuda.RUNTIME in found.runtime_markers
    return Binary(
        OS.WINDOWS,
        pe.machine,
        Role.LIBRARY if pe.characteristics & _IS_DLL else Role.PROGRAM,
        exports.own_name,
        tuple(_dependencies(pe)),
        exports=Names(exports.symbols),
        forwards=exports.forwards,
        runtime_markers=found.runtime_markers,
        is_extension=is_extension,
        python_modules=found.python_modules,
        partners=partners.read(window, pe.machine, sections),
        cuda=fat_binaries.read(window, _ranges(pe, b".nv_fatb"), sections.code, holds_runtime=holds_runtime),
        linker_version=pe.linker_version,
        file_version=_file_version(pe),
    )


def _sections(pe: Pe, *, is_extension: bool) -> partners.Sections:
    constants = _ranges(pe, b".rdata")
    variables = _ranges(pe, b".data")
    code = _ranges(pe, b".text")
    if is_extension:
        # MSVC can put the string literals of C among the variables.
        return partners.Sections(constants + variables, [], code)
    return partners.Sections(constants, variables, code)


def _ranges(pe: Pe, name: bytes) -> partners.Ranges:
    return [(section.offset, section.size) for section in pe.sections if section.name.startswith(name)]


def _dependencies(pe: Pe) -> Iterator[Dependency]:
    for lookup, name, addresses in pe.rows("<I8xII", pe.directories[IMPORTS][0]):
        yield Dependency(pe.string(name), Names(_imported(pe, lookup or addresses)))
    for uses_relative_addresses, name, lookup in pe.rows("<II8xI12x", pe.directories[DELAY_IMPORTS][0]):
        if uses_relative_addresses & 1:
            yield Dependency(pe.string(name), Names(_imported(pe, lookup)), weak=True)


def _imported(pe: Pe, table: int) -> Iterator[str]:
    for (entry,) in pe.rows(pe.thunk.format, table):
        if entry & pe.by_ordinal:
            yield f"#{entry & 0xFFFF}"
        else:
            yield pe.string(entry + 2)  # The name follows a hint of two bytes.


def _exports(pe: Pe) -> _Exports:
    start, size = pe.directories[EXPORTS]
    if not start:
        return _Exports(None, [], {})
    window = pe.window
    at = pe.offset_of(start)
    name, base, count, name_count, addresses_at, names_at, indexes_at = window.unpack("<12x7I", at)
    inline = StringTable(window.read(at, min(size, window.size - at)) + b"\0")

    def text(address: int) -> str:
        return inline.path(address - start) if 0 <= address - start < size else pe.string(address)

    def column(layout: str, address: int, rows: int) -> list[int]:
        if rows > 1 << 17:
            raise MalformedError(f"the export table claims {rows} entries")
        if not rows:
            return []
        return [value for (value,) in window.table(layout, pe.offset_of(address), rows)]

    addresses = column("<I", addresses_at, count)
    named = zip(column("<I", names_at, name_count), column("<H", indexes_at, name_count), strict=True)
    exported = {text(address): addresses[index] for address, index in named}
    exported |= {f"#{base + index}": address for index, address in enumerate(addresses) if address}
    forwards = {}
    for symbol, address in exported.items():
        # An address within the export directory is that of a forwarder's text, such as `other.symbol`.
        if 0 <= address - start < size:
            library, _, target = text(address).rpartition(".")
            if not library.lower().endswith(".dll"):
                library += ".dll"
            forwards[symbol] = library, target
    return _Exports(pe.string(name) if name else None, list(exported), forwards)


def _file_version(pe: Pe) -> Version | None:
    address, size = pe.directories[RESOURCES]
    if not address or not size:
        return None
    start = pe.offset_of(address)
    resources = pe.window.read(start, min(size, 1 << 20, pe.window.size - start))
    at = resources.find(_FIXED_FILE_INFO)
    if at < 0 or at + 16 > len(resources):
        return None
    minor, major, _, build = struct.unpack_from("<4H", resources, at + 8)
    return major, minor, build
