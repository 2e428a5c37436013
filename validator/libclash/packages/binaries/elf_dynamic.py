"""What an ELF file's dynamic segment leads to: names, symbol versions, symbols and relocations."""

import array
import struct
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from libclash.packages.binaries.elf_layout import MOST_ENTRIES, PF_W, PT_GNU_RELRO, PT_TLS, Elf, ElfSection, Tag
from libclash.packages.binaries.model import MalformedError, Trait
from libclash.packages.binaries.window import StringTable

_SHT_DYNSYM = 11
_STB_LOCAL = 0
_STB_WEAK = 2
_STB_GNU_UNIQUE = 10
_STT_OBJECT = 1
_STT_COMMON = 5
_STT_TLS = 6
_STV_PROTECTED = 3
_BINDING_TRAITS = {_STB_WEAK: Trait.WEAK, _STB_GNU_UNIQUE: Trait.UNIQUE}
_TYPE_TRAITS = {_STT_OBJECT: Trait.DATA, _STT_COMMON: Trait.DATA, _STT_TLS: Trait.DATA | Trait.THREAD_LOCAL}
_TRAITS_BY_INFO = bytes(_BINDING_TRAITS.get(info >> 4, 0) | _TYPE_TRAITS.get(info & 0xF, 0) for info in range(256))
_DATA = Trait.DATA.value
_THREAD_LOCAL = Trait.THREAD_LOCAL.value
_MUTABLE = Trait.MUTABLE.value
_LOOKED_UP = Trait.LOOKED_UP.value
_DF_BIND_NOW = 0x8
_DF_STATIC_TLS = 0x10
_DF_1_NOW = 0x1
_VER_FLG_BASE = 1
_VER_FLG_WEAK = 2
_VERSYM_HIDDEN = 0x8000
_NO_VERSION = 1
_OLDEST_VERSION = 2
_INITIAL_EXEC_RELOCATION = {"x86_64": 18, "arm64": 1030}
_DESCRIPTOR_RELOCATION = {"x86_64": 36, "arm64": 1031}
_WIDE_RELOCATION_SIZE = 24


@dataclass
class ElfSymbols:
    exports: list[str] = field(default_factory=list)
    export_traits: bytearray = field(default_factory=bytearray)
    data_sizes: bytearray = field(default_factory=bytearray)
    small_values: dict[str, int] = field(default_factory=dict)
    unversioned: list[str] = field(default_factory=list)
    imports: list[str] = field(default_factory=list)
    weak_imports: list[str] = field(default_factory=list)
    lazy_imports: list[str] = field(default_factory=list)

    def add_export(self, name: str, traits: int, size: int) -> None:
        self.exports.append(name)
        self.export_traits.append(traits)
        if traits & _DATA:
            self.data_sizes += (size & 0xFFFFFFFF).to_bytes(4, "little")

    def add_value(self, name: str, value: int) -> None:
        if value:
            self.small_values[name] = value


class Dynamic:
    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._window = elf.window
        self._entries = elf.dynamic_entries()
        self._tags = dict(self._entries)
        if Tag.STRTAB not in self._tags:
            raise MalformedError("the dynamic section has no string table")
        self._strings = StringTable(self._table(Tag.STRTAB, Tag.STRSZ))
        self._symbol_size = 24 if elf.wide else 16
        self._version_names: dict[int, str] = {}
        self._entries_left = MOST_ENTRIES
        self.defined_versions = frozenset(self._read_definitions())
        self.needed_versions = dict(self._read_needs())

    def has(self, tag: Tag) -> bool:
        return tag in self._tags

    def has_flag(self, tag: Tag, flag: int) -> bool:
        return bool(self._tags.get(tag, 0) & flag)

    def text(self, tag: Tag) -> str | None:
        return self._strings.path(self._tags[tag]) if tag in self._tags else None

    def paths(self, tag: Tag) -> tuple[str, ...] | None:
        text = self.text(tag)
        return None if text is None else tuple(text.split(":"))

    def needed(self) -> list[str]:
        return [self._strings.path(value) for tag, value in self._entries if tag == Tag.NEEDED]

    def _at(self, tag: Tag) -> int:
        """Return the offset in the file of the table that a tag points to."""
        return self._elf.offset_of(self._tags[tag])

    def _table(self, tag: Tag, size_tag: Tag) -> bytes:
        return self._window.read(self._at(tag), self._tags.get(size_tag, 0))

    def _chain(self, offset: int, layout: str) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Yield the offset and fields of each entry of a list whose entries end with the distance to the next."""
        while True:
            self._entries_left -= 1
            if self._entries_left < 0:
                raise MalformedError("the symbol version tables have no end")
            entry = self._window.unpack(self._elf.order + layout, offset)
            yield offset, entry
            if not entry[-1]:
                return
            offset += entry[-1]

    def _read_definitions(self) -> Iterator[str]:
        if Tag.VERDEF not in self._tags:
            return
        for offset, (flags, index, first_name, _) in self._chain(self._at(Tag.VERDEF), "2xHH6xII"):
            (name_at,) = self._window.unpack(self._elf.order + "I", offset + first_name)
            name = self._strings.symbol(name_at)
            if not flags & _VER_FLG_BASE:
                self._version_names[index] = name
            yield name

    def _read_needs(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Yield each library with the versions that it must define."""
        if Tag.VERNEED not in self._tags:
            return
        for offset, (library_at, first_version, _) in self._chain(self._at(Tag.VERNEED), "4x3I"):
            required = []
            for _, (flags, index, name_at, _) in self._chain(offset + first_version, "4x2H2I"):
                version = self._strings.symbol(name_at)
                self._version_names[index & ~_VERSYM_HIDDEN] = version
                if not flags & _VER_FLG_WEAK:
                    required.append(version)
            yield self._strings.path(library_at), tuple(required)

    def _symbol_count(self, sections: list[ElfSection]) -> int:
        """Return the number of dynamic symbols, from the section header or else from a hash table. No tag gives it."""
        if Tag.SYMTAB not in self._tags:
            return 0
        for section in sections:
            if section.type == _SHT_DYNSYM and section.offset == self._at(Tag.SYMTAB):
                return section.size // self._symbol_size
        if Tag.GNU_HASH in self._tags:
            return self._count_by_gnu_hash()
        if Tag.HASH in self._tags:
            (chain_length,) = self._window.unpack(self._elf.order + "4xI", self._at(Tag.HASH))
            return int(chain_length)
        return 0

    def _count_by_gnu_hash(self) -> int:
        """The last symbol ends the chain that starts at the highest bucket."""
        word = self._elf.order + "I"
        start = self._at(Tag.GNU_HASH)
        bucket_count, first_hashed, bloom_words = self._window.unpack(self._elf.order + "3I4x", start)
        buckets_at = start + 16 + bloom_words * self._elf.word_size
        (last_chain,) = max(self._window.table(word, buckets_at, bucket_count), default=(0,))
        if last_chain < first_hashed:
            return int(first_hashed)
        chain_at = buckets_at + 4 * (bucket_count + last_chain - first_hashed)
        chain = self._window.table(word, chain_at, min(MOST_ENTRIES, (self._window.size - chain_at) // 4))
        last_in_chain = next((index for index, (value,) in enumerate(chain) if value & 1), 0)
        return int(last_chain) + last_in_chain + 1

    def _version_indexes(self, count: int) -> Iterable[tuple[int]]:
        if Tag.VERSYM not in self._tags:
            return [(_NO_VERSION,)] * count
        return self._window.table(self._elf.order + "H", self._at(Tag.VERSYM), count)

    def symbols(self, sections: list[ElfSection]) -> ElfSymbols:
        found = ElfSymbols()
        count = self._symbol_count(sections)
        if not count:
            return found
        rows = self._symbol_rows(count)
        relocated = self._relocated_symbols()
        writable = self._writable_addresses()
        name_at = self._strings.symbol
        suffixes = {index: "@" + name[:128] for index, name in self._version_names.items()}
        lazy = self._lazily_bound()
        entries = zip(rows, self._version_indexes(count), strict=True)
        for position, ((name_offset, info, other, section, address, size), (index,)) in enumerate(entries):
            binding = info >> 4
            if binding == _STB_LOCAL:
                continue
            name = name_at(name_offset)
            suffix = suffixes.get(index & ~_VERSYM_HIDDEN, "")
            if not section:
                lookups = found.weak_imports if binding == _STB_WEAK else found.imports
                lookups.append(name + suffix)
                if position in lazy:
                    found.lazy_imports.append(name + suffix)
                continue
            traits = _TRAITS_BY_INFO[info]
            if other & 3 == _STV_PROTECTED:
                traits |= Trait.PROTECTED.value
            if traits & _DATA and (traits & _THREAD_LOCAL or any(address in part for part in writable)):
                traits |= _MUTABLE
            if binding == _STB_GNU_UNIQUE and size < self._elf.word_size and not traits & _THREAD_LOCAL:
                found.add_value(name, self._value_at(address, size))
            # The file asks for its own definition by its full name, with the version if it has one.
            asked_for = traits | _LOOKED_UP if position in relocated and other & 3 != _STV_PROTECTED else traits
            # glibc answers a request without a version with the oldest one, even if that is hidden.
            if not index & _VERSYM_HIDDEN or index == _VERSYM_HIDDEN | _OLDEST_VERSION:
                found.add_export(name, traits if suffix else asked_for, size)
            if suffix:
                found.add_export(name + suffix, asked_for, size)
            elif self.defined_versions:
                found.unversioned.append(name)
        return found

    def _value_at(self, address: int, size: int) -> int:
        """Return a variable's first value. One that takes no room in the file starts as zero."""
        for load in self._elf.loads:
            if load.address <= address <= load.address + load.file_size - size:
                return int.from_bytes(self._window.read(load.offset + address - load.address, size), "little")
        return 0

    def _symbol_rows(self, count: int) -> Iterable[tuple[int, ...]]:
        """Return each symbol's name, info, visibility, section, address and size."""
        if self._elf.wide:
            return self._window.table(self._elf.order + "IBBHQQ", self._at(Tag.SYMTAB), count)
        rows = self._window.table(self._elf.order + "IIIBBH", self._at(Tag.SYMTAB), count)
        return ((name, info, other, section, address, size) for name, address, size, info, other, section in rows)

    def _writable_addresses(self) -> list[range]:
        """Return what stays writable after relocation. Linkers put the part that does not at a segment's start."""
        frozen = self._elf.segment(PT_GNU_RELRO)
        parts = []
        for load in self._elf.loads:
            part = range(load.address, load.address + load.memory_size)
            if frozen and frozen.address in part:
                part = range(frozen.address + frozen.memory_size, part.stop)
            if load.flags & PF_W:
                parts.append(part)
        return parts

    def _relocated_symbols(self) -> set[int]:
        """Return the positions of the symbols that relocations name. A table can have millions of rows: no loop."""
        plt_words = 3 if self._tags.get(Tag.PLTREL) == Tag.RELA else 2
        tables = ((Tag.RELA, Tag.RELASZ, 3), (Tag.REL, Tag.RELSZ, 2), (Tag.JMPREL, Tag.PLTRELSZ, plt_words))
        infos: set[int] = set()
        for tag, size_tag, row_words in tables:
            row_size = row_words * self._elf.word_size
            # Relative relocations come first, and name no symbol.
            skipped = self._tags.get(Tag.RELACOUNT, 0) if tag == Tag.RELA else 0
            count = self._tags.get(size_tag, 0) // row_size - skipped
            if tag not in self._tags or count <= 0:
                continue
            table = self._window.read(self._at(tag) + skipped * row_size, count * row_size)
            words = array.array(self._elf.word, table)
            if (self._elf.order == "<") != (sys.byteorder == "little"):
                words.byteswap()
            infos.update(words[1::row_words])
        type_bits = 32 if self._elf.wide else 8
        return {info >> type_bits for info in infos}

    def _lazily_bound(self) -> set[int]:
        """Return the positions of the symbols that are called through the PLT, unless the file binds all at once."""
        binds_now = self.has_flag(Tag.FLAGS, _DF_BIND_NOW) or self.has_flag(Tag.FLAGS_1, _DF_1_NOW)
        if binds_now or Tag.BIND_NOW in self._tags or Tag.JMPREL not in self._tags:
            return set()
        word_size = self._elf.word_size
        addend_size = word_size if self._tags.get(Tag.PLTREL) == Tag.RELA else 0
        layout = f"{self._elf.order}{word_size}x{self._elf.word}{addend_size}x"
        count = self._tags.get(Tag.PLTRELSZ, 0) // struct.calcsize(layout)
        if not count:
            return set()
        type_bits = 32 if self._elf.wide else 8
        return {info >> type_bits for (info,) in self._window.table(layout, self._at(Tag.JMPREL), count)}

    def descriptor_tls(self) -> int:
        """Return the size of the file's thread-local storage if it reaches that through descriptors, else 0."""
        segment = self._elf.segment(PT_TLS)
        relocation = _DESCRIPTOR_RELOCATION.get(self._elf.machine)
        if segment is None or relocation is None or self._elf.order != "<" or not self._elf.wide:
            return 0
        # GNU ld puts these relocations with those of the PLT, and lld with the others.
        for tag, size_tag in ((Tag.JMPREL, Tag.PLTRELSZ), (Tag.RELA, Tag.RELASZ)):
            if self._tags.get(size_tag) and tag in self._tags:
                table = self._table(tag, size_tag)
                if self._relocates_own_symbol(table, relocation):
                    return segment.memory_size
        return 0

    def static_tls(self) -> int:
        """Return the size of the file's thread-local storage if it reaches that by the initial-exec model, else 0."""
        segment = self._elf.segment(PT_TLS)
        if segment is None:
            return 0
        relocation = _INITIAL_EXEC_RELOCATION.get(self._elf.machine)
        if relocation and Tag.RELA in self._tags and self._elf.order == "<" and self._elf.wide:
            # The flag is not enough: arm64 linkers omit it, and it is also set for another library's variables.
            is_static = self._relocates_own_symbol(self._table(Tag.RELA, Tag.RELASZ), relocation)
        else:
            is_static = self.has_flag(Tag.FLAGS, _DF_STATIC_TLS)
        return segment.memory_size if is_static else 0

    def _relocates_own_symbol(self, table: bytes, relocation: int) -> bool:
        """Search the bytes for a type of relocation, since a table can have millions of rows."""
        wanted = struct.pack("<I", relocation)
        at = table.find(wanted)
        while 0 <= at <= len(table) - 8:
            if at % _WIDE_RELOCATION_SIZE == 8 and self._defines(*struct.unpack_from("<I", table, at + 4)):
                return True
            at = table.find(wanted, at + 1)
        return False

    def _defines(self, symbol: int) -> bool:
        """Whether the symbol of this index is the file's own. Index 0 stands for the file itself."""
        if not symbol:
            return True
        if Tag.SYMTAB not in self._tags:
            return False
        (section,) = self._window.unpack("<6xH", self._at(Tag.SYMTAB) + self._symbol_size * symbol)
        return bool(section)
