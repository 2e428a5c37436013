"""The symbols of a Mach-O slice: the export trie, the symbol table, and both encodings of what dyld binds."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from libclash.packages.binaries.macho_layout import LC, MachO
from libclash.packages.binaries.model import MalformedError, Trait
from libclash.packages.binaries.window import StringTable

FLAT_ORDINALS = (0xFE, 0xFF)
"""Dynamic lookup, and the main program."""
MH_TWOLEVEL = 0x80
_EXPORT_REEXPORT = 0x8
_MUTABLE_DATA = (Trait.DATA | Trait.MUTABLE).value
_MUTABLE_SECTIONS = (b"__data", b"__bss", b"__common")
_THREAD_LOCAL = Trait.DATA | Trait.THREAD_LOCAL | Trait.MUTABLE
_TRAITS_BY_FLAGS = bytes([0, _THREAD_LOCAL, 0, 0, Trait.WEAK, Trait.WEAK | _THREAD_LOCAL, Trait.WEAK, Trait.WEAK])
"""By an export's low flags: two bits of kind, where 1 is thread-local, and one bit for a weak definition."""
_N_WEAK_REF = 0x40
_N_WEAK_DEF = 0x80
_BINDS = 1
_WEAK_BINDS = 2
_LAZY_BINDS = 3
_EXPORTS = 4
"""Positions among the tables of LC_DYLD_INFO."""
_FIXUP_IMPORTS = {1: ("<I", 0xFF, 9), 2: ("<I4x", 0xFF, 9), 3: ("<Q8x", 0xFFFF, 32)}
"""By format: an import's layout, the mask of its library ordinal, and the shift to its name's offset."""
_SPECIAL_ORDINALS = 15
"""So many of the highest ordinals of chained fixups stand for negative ones."""
_FLAT_LOOKUP_ORDINAL = -2
_WEAK_LOOKUP_ORDINAL = -3
_BIND_SET_SYMBOL = 0x40
_BIND_NON_WEAK_DEFINITION = 0x8
_BIND_OPERANDS = {0x20: 1, 0x60: 1, 0x70: 1, 0x80: 1, 0xA0: 1, 0xC0: 2}
"""How many numbers follow each bind opcode."""
_MOST_NAME_BYTES = 256 << 20


@dataclass
class Symbols:
    exports: list[str] = field(default_factory=list)
    export_traits: bytearray = field(default_factory=bytearray)
    reexports: dict[str, tuple[int, str]] = field(default_factory=dict)
    weak_lookups: list[str] = field(default_factory=list)
    lazy_imports: list[str] = field(default_factory=list)
    imports: defaultdict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The imports that must be found, by library ordinal."""


@dataclass
class _Binds:
    """What dyld looks up for a file. It takes these from the fixups, so the symbol table may list more."""

    every: set[str]
    weak: list[str]
    only_lazy: list[str] = field(default_factory=list)
    only_weak: set[str] = field(default_factory=set)
    """Looked up among all weak definitions, and never in one library."""
    flat: set[str] = field(default_factory=set)
    """Looked up in every file, if this one has a flat namespace."""


def read(macho: MachO) -> Symbols:
    symbols = Symbols()
    trie = _dyld_info(macho, _EXPORTS)
    if trie is None:
        trie = _link_edit_data(macho, LC.DYLD_EXPORTS_TRIE)
    if trie:
        _walk_trie(trie, symbols, _mutable_offsets(macho))
    binds = _opcode_binds(macho) or _chained_binds(macho)
    _read_symbol_table(macho, symbols, binds, with_exports=trie is None)
    if binds:
        symbols.weak_lookups = binds.weak
        symbols.lazy_imports = binds.only_lazy
        if not macho.flags & MH_TWOLEVEL:
            _mark_own_lookups(symbols, binds)
    return symbols


def _opcode_binds(macho: MachO) -> _Binds | None:
    """Opcodes bind a weak symbol to its library first, and may then override that."""
    weak_table = _dyld_info(macho, _WEAK_BINDS)
    if weak_table is None:
        return None
    weak = list(_bound_names(weak_table))
    eager = set(_bound_names(_dyld_info(macho, _BINDS) or b""))
    lazy = dict.fromkeys(_bound_names(_dyld_info(macho, _LAZY_BINDS) or b""))
    return _Binds(
        every=eager.union(lazy, weak),
        weak=weak,
        only_lazy=[name for name in lazy if name not in eager],
        flat=eager.union(lazy),
    )


def _chained_binds(macho: MachO) -> _Binds | None:
    """Chained fixups are never lazy, and do not bind a weak symbol to its library first."""
    fixups = _link_edit_data(macho, LC.DYLD_CHAINED_FIXUPS)
    if fixups is None:
        return None
    imports = list(_fixup_imports(fixups))
    weak = [name for name, ordinal in imports if ordinal == _WEAK_LOOKUP_ORDINAL]
    return _Binds(
        every={name for name, _ in imports},
        weak=weak,
        only_weak=set(weak),
        flat={name for name, ordinal in imports if ordinal == _FLAT_LOOKUP_ORDINAL},
    )


def _mutable_offsets(macho: MachO) -> range:
    """Return the span of the variables, counted from the file's header as the trie counts. They lie together."""
    variables = [section for section in macho.sections if section.name in _MUTABLE_SECTIONS]
    if not variables:
        return range(0)
    header = next((segment.address for segment in macho.segments if segment.name == b"__TEXT"), 0)
    start = min(section.address for section in variables)
    end = max(section.address + section.size for section in variables)
    return range(start - header, end - header)


def _mark_own_lookups(symbols: Symbols, binds: _Binds) -> None:
    """A file with a flat namespace asks dyld even for its own definitions."""
    for position, name in enumerate(symbols.exports):
        if name in binds.flat:
            symbols.export_traits[position] |= Trait.LOOKED_UP


def _dyld_info(macho: MachO, table: int) -> bytes | None:
    """Return a table of LC_DYLD_INFO, or None for a file with chained fixups in its place."""
    place = macho.first(f"{8 * table}xII", LC.DYLD_INFO, LC.DYLD_INFO_ONLY)
    return macho.window.read(*place) if place else None


def _link_edit_data(macho: MachO, kind: LC) -> bytes | None:
    place = macho.first("II", kind)
    return macho.window.read(*place) if place else None


def _uleb(data: bytes, at: int) -> tuple[int, int]:
    """Return the ULEB128 number at an offset, and the offset after it."""
    byte = data[at]
    value = byte & 0x7F
    shift = 0
    while byte & 0x80:
        at += 1
        shift += 7
        if shift > 63:
            raise MalformedError("a number in the link-edit data has no end")
        byte = data[at]
        value |= (byte & 0x7F) << shift
    return value, at + 1


def _walk_trie(data: bytes, symbols: Symbols, mutable: range) -> None:
    """A node is the size of its export, that export if any, and then its children, each a label and an offset."""
    text = data.decode("latin-1")
    pending = [(0, "")]
    nodes_left = len(data) // 2
    bytes_left = min(_MOST_NAME_BYTES, 256 * len(data))
    while pending:
        at, name = pending.pop()
        nodes_left -= 1
        bytes_left -= len(name)
        if nodes_left < 0 or bytes_left < 0:
            raise MalformedError("the export trie has a loop")
        export_size, at = _uleb(data, at)
        if export_size:
            symbol = name.removeprefix("_")
            symbols.exports.append(symbol)
            if data[at] & _EXPORT_REEXPORT:
                _, ordinal_at = _uleb(data, at)
                ordinal, target_at = _uleb(data, ordinal_at)
                target = text[target_at : text.index("\0", target_at)].removeprefix("_")
                symbols.reexports[symbol] = ordinal, target or symbol
                symbols.export_traits.append(0)
            else:
                traits = _TRAITS_BY_FLAGS[data[at] & 7]
                offset, _ = _uleb(data, at + 1)
                symbols.export_traits.append(traits | _MUTABLE_DATA if offset in mutable else traits)
        child_count = data[at + export_size]
        at += export_size + 1
        for _ in range(child_count):
            end = text.index("\0", at)
            label = text[at:end]
            child, at = _uleb(data, end + 1)
            pending.append((child, name + label))


def _bound_names(data: bytes) -> Iterator[str]:
    """Yield the symbols that a table of bind opcodes looks up."""
    at = 0
    size = len(data)
    while at < size:
        byte = data[at]
        at += 1
        if byte & 0xF0 == _BIND_SET_SYMBOL:
            end = data.index(0, at)
            if not byte & _BIND_NON_WEAK_DEFINITION:
                yield data[at:end].decode("latin-1").removeprefix("_")
            at = end + 1
        elif byte & 0xF0 in _BIND_OPERANDS:
            for _ in range(_BIND_OPERANDS[byte & 0xF0]):
                while data[at] & 0x80:
                    at += 1
                at += 1


def _fixup_imports(data: bytes) -> Iterator[tuple[str, int]]:
    """Yield each import of chained fixups, with its library ordinal."""
    imports_at, names_at, count, import_format = struct.unpack_from("<8x4I", data)
    if import_format not in _FIXUP_IMPORTS:
        raise MalformedError(f"the chained-fixup import format {import_format} is unknown")
    layout, ordinal_mask, name_shift = _FIXUP_IMPORTS[import_format]
    names = StringTable(data[names_at:])
    for (entry,) in struct.iter_unpack(layout, data[imports_at : imports_at + count * struct.calcsize(layout)]):
        ordinal = entry & ordinal_mask
        if ordinal > ordinal_mask - _SPECIAL_ORDINALS:
            ordinal -= ordinal_mask + 1
        yield names.symbol(entry >> name_shift).removeprefix("_"), ordinal


def _read_symbol_table(macho: MachO, symbols: Symbols, binds: _Binds | None, *, with_exports: bool) -> None:
    table = macho.first("4I", LC.SYMTAB)
    ranges = macho.first("8x4I", LC.DYSYMTAB)
    if not table or not ranges:
        return
    table_at, _, names_at, names_size = table
    first_defined, defined_count, first_undefined, undefined_count = ranges
    names = StringTable(macho.window.read(names_at, names_size))
    layout = "<I2xH8x" if macho.wide else "<I2xH4x"

    def entries(first: int, count: int) -> Iterator[tuple[str, int]]:
        for name_at, description in macho.window.table(layout, table_at + first * struct.calcsize(layout), count):
            yield names.symbol(name_at).removeprefix("_"), description

    if with_exports:
        for name, description in entries(first_defined, defined_count):
            symbols.exports.append(name)
            symbols.export_traits.append(Trait.WEAK if description & _N_WEAK_DEF else 0)
    only_weak = binds.only_weak if binds else set()
    for name, description in entries(first_undefined, undefined_count):
        if description & _N_WEAK_REF:
            continue
        # A file without fixups has classic relocations, which bind through the symbol table.
        if binds and name not in binds.every:
            continue
        names_its_library = macho.flags & MH_TWOLEVEL and name not in only_weak
        ordinal = description >> 8 if names_its_library else FLAT_ORDINALS[0]
        symbols.imports[ordinal].append(name)
