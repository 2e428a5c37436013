"""ELF, read as the dynamic loader reads it: through the program headers. See elf(5)."""

import enum
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from libclash.binaries import strings
from libclash.binaries.model import Binary, Dependency, MalformedError, Names, Role, Trait
from libclash.binaries.window import StringTable, Window
from libclash.platforms import OS

MAGIC = b"\x7fELF"
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_TLS, PT_GNU_STACK = 1, 2, 3, 7, 0x6474E551
PF_X, PF_W = 1, 2
_ET_EXEC, _ET_DYN = 2, 3
_SHT_DYNSYM = 11
_STB_LOCAL, _STB_WEAK, _STB_GNU_UNIQUE = 0, 2, 10
_STT_OBJECT, _STT_COMMON, _STT_TLS = 1, 5, 6
_STV_PROTECTED = 3
_BINDING_TRAITS = {_STB_WEAK: Trait.WEAK, _STB_GNU_UNIQUE: Trait.UNIQUE}
_TYPE_TRAITS = {_STT_OBJECT: Trait.DATA, _STT_COMMON: Trait.DATA, _STT_TLS: Trait.DATA | Trait.THREAD_LOCAL}
_TRAITS_BY_INFO = bytes(_BINDING_TRAITS.get(info >> 4, 0) | _TYPE_TRAITS.get(info & 0xF, 0) for info in range(256))
_DF_SYMBOLIC = 0x2
_DF_STATIC_TLS, _DF_1_PIE = 0x10, 0x8000000
_VER_FLG_BASE, _VER_FLG_WEAK, _VERSYM_HIDDEN = 1, 2, 0x8000
_OLDEST_VERSION = 2
_LINUX_ABIS = (0, 3)
_OTHER_SYSTEMS = (b".note.openbsd", b".note.netbsd", b".note.android", b".SUNW_")
"""These leave the ABI field at 0, as Linux does, and only their sections tell."""
_MACHINES = {3: "x86", 21: "ppc64", 22: "s390x", 40: "armv7l", 62: "x86_64", 183: "arm64", 243: "riscv64"}
_MACHINES |= {258: "loongarch64"}
_INITIAL_EXEC_RELOCATION = {"x86_64": 18, "arm64": 1030}
_MOST_ENTRIES = 1 << 15


class Tag(enum.IntEnum):
    NEEDED = 1
    HASH = 4
    STRTAB = 5
    SYMTAB = 6
    RELA = 7
    RELASZ = 8
    STRSZ = 10
    SONAME = 14
    RPATH = 15
    SYMBOLIC = 16
    RUNPATH = 29
    FLAGS = 30
    GNU_HASH = 0x6FFFFEF5
    VERSYM = 0x6FFFFFF0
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
    header_offset: int


class Elf:
    """The headers of one file."""

    def __init__(self, window: Window) -> None:
        self.window = window
        bits, byte_order, _, self.abi = window.read(4, 4)
        if bits not in (1, 2) or byte_order not in (1, 2):
            raise MalformedError("the ELF class or byte order is unknown")
        self.wide, self.order = bits == 2, "<" if byte_order == 1 else ">"
        self.word = "Q" if self.wide else "I"
        header = window.unpack(f"{self.order}HHI3{self.word}I6H", 16)
        self.type, machine, _, _, self._segments_at, self._sections_at = header[:6]
        self._segment_count, _, self._section_count, self._names_section = header[9:]
        self.machine = _MACHINES.get(machine, f"machine {machine}")
        if self.machine == "ppc64" and byte_order == 1:
            self.machine = "ppc64le"
        self.segments = list(self._read_segments())
        self.loads = [segment for segment in self.segments if segment.type == PT_LOAD][:256]

    def _read_segments(self) -> Iterator[Segment]:
        layout = self.order + ("II6Q" if self.wide else "8I")
        for index, row in enumerate(self.window.table(layout, self._segments_at, self._segment_count)):
            kind, flags, offset, address, file_size, memory_size = (
                row[i] for i in ((0, 1, 2, 3, 5, 6) if self.wide else (0, 6, 1, 2, 4, 5))
            )
            at = self._segments_at + index * struct.calcsize(layout)
            yield Segment(kind, flags, offset, address, file_size, memory_size, at)

    def segment(self, kind: int) -> Segment | None:
        return next((segment for segment in self.segments if segment.type == kind), None)

    def offset_of(self, address: int) -> int:
        for segment in self.loads:
            if 0 <= address - segment.address < segment.file_size:
                return address - segment.address + segment.offset
        raise MalformedError(f"address {address:#x} is in no loaded segment")

    def dynamic_entries(self) -> list[tuple[int, int]]:
        segment, entries = self.segment(PT_DYNAMIC), []
        count = min(segment.file_size // (16 if self.wide else 8), _MOST_ENTRIES) if segment else 0
        for tag, value in self.window.table(self.order + 2 * self.word, segment.offset if segment else 0, count):
            if not tag:
                break
            entries.append((tag, value))
        return entries

    def sections(self) -> list[tuple[bytes, int, int, int]]:
        """Name, type, offset and size. The loader ignores sections, so broken ones count as absent."""
        try:
            layout = f"{self.order}II4{self.word}II2{self.word}"
            rows = list(self.window.table(layout, self._sections_at, self._section_count))
            names = self.window.read(*rows[self._names_section][4:6])
        except (MalformedError, IndexError):
            return []
        inside = (row for row in rows if row[4] + row[5] <= self.window.size)
        return [(names[row[0] : row[0] + 16].partition(b"\0")[0], row[1], row[4], row[5]) for row in inside]


@dataclass
class _Symbols:
    exports: list[str] = field(default_factory=list)
    export_traits: bytearray = field(default_factory=bytearray)
    unversioned: list[str] = field(default_factory=list)
    imports: list[str] = field(default_factory=list)
    weak_imports: list[str] = field(default_factory=list)


class _Dynamic:
    def __init__(self, elf: Elf) -> None:
        self.elf, self.window = elf, elf.window
        self.entries = elf.dynamic_entries()
        self.tags = dict(self.entries)
        if Tag.STRTAB not in self.tags:
            raise MalformedError("the dynamic section has no string table")
        self.strings = StringTable(self.window.read(self.at(Tag.STRTAB), self.tags.get(Tag.STRSZ, 0)))
        self.version_names: dict[int, str] = {}
        self._entries_left = _MOST_ENTRIES
        self.defined_versions = frozenset(self._read_definitions())
        self.needed_versions = dict(self._read_needs())

    def at(self, tag: Tag) -> int:
        return self.elf.offset_of(self.tags[tag])

    def paths(self, tag: Tag) -> tuple[str, ...] | None:
        return tuple(self.strings.path(self.tags[tag]).split(":")) if tag in self.tags else None

    def _chain(self, offset: int, layout: str) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Follow a list whose entries each end with the distance to the next."""
        while True:
            self._entries_left -= 1
            if self._entries_left < 0:
                raise MalformedError("the symbol version tables have no end")
            entry = self.window.unpack(self.elf.order + layout, offset)
            yield offset, entry
            if not entry[-1]:
                return
            offset += entry[-1]

    def _read_definitions(self) -> Iterator[str]:
        chain = self._chain(self.at(Tag.VERDEF), "4H3I") if Tag.VERDEF in self.tags else ()
        for offset, (_, flags, index, _, _, first, _) in chain:
            name = self.strings.symbol(*self.window.unpack(self.elf.order + "I", offset + first))
            if not flags & _VER_FLG_BASE:
                self.version_names[index] = name
            yield name

    def _read_needs(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        chain = self._chain(self.at(Tag.VERNEED), "2H3I") if Tag.VERNEED in self.tags else ()
        for offset, (_, _, library, first, _) in chain:
            required = []
            for _, (_, flags, index, name, _) in self._chain(offset + first, "I2H2I"):
                version = self.version_names[index & ~_VERSYM_HIDDEN] = self.strings.symbol(name)
                if not flags & _VER_FLG_WEAK:
                    required.append(version)
            yield self.strings.path(library), tuple(required)

    def symbol_count(self, sections: list[tuple[bytes, int, int, int]]) -> int:
        order, wide = self.elf.order, self.elf.wide
        for _, kind, offset, size in sections:
            if kind == _SHT_DYNSYM and offset == self.at(Tag.SYMTAB):
                return size // (24 if wide else 16)
        if Tag.GNU_HASH not in self.tags:
            return self.window.unpack(order + "II", self.at(Tag.HASH))[1] if Tag.HASH in self.tags else 0
        bucket_count, first_hashed, bloom_words, _ = self.window.unpack(order + "4I", self.at(Tag.GNU_HASH))
        buckets_at = self.at(Tag.GNU_HASH) + 16 + bloom_words * (8 if wide else 4)
        last: int = max(self.window.table(order + "I", buckets_at, bucket_count), default=(0,))[0]
        if last < first_hashed:
            return int(first_hashed)
        chain_at = buckets_at + 4 * (bucket_count + last - first_hashed)
        chain = self.window.table(order + "I", chain_at, min(_MOST_ENTRIES, (self.window.size - chain_at) // 4))
        return last + 1 + next((index for index, (value,) in enumerate(chain) if value & 1), 0)

    def symbols(self, count: int) -> _Symbols:
        found = _Symbols()
        if not count:
            return found
        order = self.elf.order
        rows = self.window.table(order + ("IBBH16x" if self.elf.wide else "I8xBBH"), self.at(Tag.SYMTAB), count)
        versioned = Tag.VERSYM in self.tags
        indexes = self.window.table(order + "H", self.at(Tag.VERSYM), count) if versioned else [(1,)] * count
        name_at = self.strings.symbol
        suffixes = {index: "@" + name[:128] for index, name in self.version_names.items()}
        for (name_offset, info, other, section), (index,) in zip(rows, indexes, strict=True):
            binding = info >> 4
            if binding == _STB_LOCAL:
                continue
            name = name_at(name_offset)
            suffix = suffixes.get(index & ~_VERSYM_HIDDEN, "")
            if not section:
                lookups = found.weak_imports if binding == _STB_WEAK else found.imports
                lookups.append(name + suffix)
                continue
            traits = _TRAITS_BY_INFO[info]
            if other & 3 == _STV_PROTECTED:
                traits |= Trait.PROTECTED.value
            # glibc answers a request without a version with the oldest one, even if that is hidden.
            if not index & _VERSYM_HIDDEN or index == _VERSYM_HIDDEN | _OLDEST_VERSION:
                found.exports.append(name)
                found.export_traits.append(traits)
            if suffix:
                found.exports.append(name + suffix)
                found.export_traits.append(traits)
            elif self.defined_versions:
                found.unversioned.append(name)
        return found

    def static_tls(self) -> int:
        segment = self.elf.segment(PT_TLS)
        if segment is None:
            return 0
        relocation = _INITIAL_EXEC_RELOCATION.get(self.elf.machine)
        if relocation is None or Tag.RELA not in self.tags or self.elf.order != "<" or not self.elf.wide:
            return segment.memory_size if self.tags.get(Tag.FLAGS, 0) & _DF_STATIC_TLS else 0
        # The flag is not enough: arm64 linkers omit it, and it is also set for another library's variables.
        table = self.window.read(self.at(Tag.RELA), self.tags.get(Tag.RELASZ, 0) // 24 * 24)
        wanted, at = struct.pack("<I", relocation), 0
        while (at := table.find(wanted, at + 1)) >= 0:
            if at % 24 == 8 and self._defines(*struct.unpack_from("<I", table, at + 4)):
                return segment.memory_size
        return 0

    def _defines(self, symbol: int) -> bool:
        return not symbol or bool(self.window.unpack("<H", self.at(Tag.SYMTAB) + 24 * symbol + 6)[0])


def parse(window: Window) -> Binary | None:
    """Return None for what the Linux loader never loads: objects, debug files, static programs, other ABIs."""
    elf = Elf(window)
    if elf.type not in (_ET_EXEC, _ET_DYN) or elf.abi not in _LINUX_ABIS:
        return None
    if not elf.loads:
        raise MalformedError("it has no loadable segment")
    dynamic_segment = elf.segment(PT_DYNAMIC)
    if dynamic_segment is None or not dynamic_segment.file_size:
        return None
    for segment in elf.loads:
        window.require(segment.offset, segment.file_size, "a segment")
    sections = elf.sections()
    if any(title.startswith(_OTHER_SYSTEMS) for title, *_ in sections):
        return None
    dynamic = _Dynamic(elf)
    symbols = dynamic.symbols(dynamic.symbol_count(sections) if Tag.SYMTAB in dynamic.tags else 0)
    needed = [dynamic.strings.path(value) for tag, value in dynamic.entries if tag == Tag.NEEDED]
    name = dynamic.strings.path(dynamic.tags[Tag.SONAME]) if Tag.SONAME in dynamic.tags else None
    extension = any(symbol.startswith("PyInit_") for symbol in symbols.exports)
    program = elf.type == _ET_EXEC or dynamic.tags.get(Tag.FLAGS_1, 0) & _DF_1_PIE
    constants = [(offset, size) for title, _, offset, size in sections if title == b".rodata"]
    constants = constants or [(load.offset, load.file_size) for load in elf.loads if not load.flags & PF_W]
    found = strings.scan(window, constants, extension=extension)
    stack = elf.segment(PT_GNU_STACK)
    return Binary(
        OS.LINUX,
        elf.machine,
        Role.PROGRAM if program or (elf.segment(PT_INTERP) and not name and not extension) else Role.LIBRARY,
        name,
        tuple(Dependency(library, versions=dynamic.needed_versions.get(library, ())) for library in needed),
        rpaths=dynamic.paths(Tag.RPATH) or (),
        runpaths=dynamic.paths(Tag.RUNPATH),
        exports=Names(symbols.exports),
        export_traits=bytes(symbols.export_traits),
        unversioned=Names(symbols.unversioned),
        imports=Names(symbols.imports),
        weak_imports=Names(symbols.weak_imports),
        symbolic=Tag.SYMBOLIC in dynamic.tags or bool(dynamic.tags.get(Tag.FLAGS, 0) & _DF_SYMBOLIC),
        versions=dynamic.defined_versions,
        runtime_markers=found.runtime_markers,
        is_extension=extension,
        python_modules=found.python_modules,
        # Without the header, x86 gives an executable stack.
        executable_stack=bool(stack.flags & PF_X) if stack else elf.machine in ("x86", "x86_64"),
        static_tls=dynamic.static_tls(),
    )
