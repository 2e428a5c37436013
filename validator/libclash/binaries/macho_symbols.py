"""The symbols of a Mach-O slice: the export trie, the symbol table, and both encodings of weak lookups."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from libclash.binaries.macho_layout import LC, MachO
from libclash.binaries.model import MalformedError, Trait
from libclash.binaries.window import StringTable

FLAT_ORDINALS = (0xFE, 0xFF)
"""Dynamic lookup, and the main program."""
MH_TWOLEVEL = 0x80
_EXPORT_REEXPORT = 0x8
_THREAD_LOCAL = Trait.DATA | Trait.THREAD_LOCAL
_TRAITS_BY_FLAGS = bytes([0, _THREAD_LOCAL, 0, 0, Trait.WEAK, Trait.WEAK | _THREAD_LOCAL, Trait.WEAK, Trait.WEAK])
"""By an export's low flags: two bits of kind, where 1 is thread-local, and one bit for a weak definition."""
_N_WEAK_REF, _N_WEAK_DEF = 0x40, 0x80
_BIND_SET_SYMBOL, _BIND_NON_WEAK_DEFINITION = 0x40, 0x8
_BIND_OPERANDS = {0x20: 1, 0x60: 1, 0x70: 1, 0x80: 1, 0xA0: 1, 0xC0: 2}
_MOST_NAME_BYTES = 256 << 20


@dataclass
class Symbols:
    exports: list[str] = field(default_factory=list)
    export_traits: bytearray = field(default_factory=bytearray)
    reexports: dict[str, tuple[int, str]] = field(default_factory=dict)
    weak_lookups: list[str] = field(default_factory=list)
    imports: defaultdict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The imports that must be found, by library ordinal."""


def read(macho: MachO) -> Symbols:
    symbols, window = Symbols(), macho.window
    info = macho.first("16xII8xII", LC.DYLD_INFO, LC.DYLD_INFO_ONLY)
    trie = info[2:] if info else macho.first("II", LC.DYLD_EXPORTS_TRIE)
    if trie:
        _walk_trie(window.read(*trie), symbols)
    if info:
        symbols.weak_lookups = list(_weak_binds(window.read(*info[:2])))
    elif fixups := macho.first("II", LC.DYLD_CHAINED_FIXUPS):
        symbols.weak_lookups = list(_weak_fixups(window.read(*fixups)))
    _read_symbol_table(macho, symbols, with_exports=trie is None)
    return symbols


def _uleb(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        value |= (byte & 0x7F) << shift
        at += 1
        if byte < 0x80:
            return value, at
    raise MalformedError("a number in the link-edit data has no end")


def _walk_trie(data: bytes, symbols: Symbols) -> None:
    text, pending = data.decode("latin-1"), [(0, "")] if data else []
    nodes_left, bytes_left = len(data) // 2, min(_MOST_NAME_BYTES, 256 * len(data))
    while pending:
        at, name = pending.pop()
        nodes_left -= 1
        bytes_left -= len(name)
        if nodes_left < 0 or bytes_left < 0:
            raise MalformedError("the export trie has a loop")
        size, at = (data[at], at + 1) if data[at] < 0x80 else _uleb(data, at)
        if size:
            symbol = name.removeprefix("_")
            symbols.exports.append(symbol)
            if data[at] & _EXPORT_REEXPORT:
                ordinal, start = _uleb(data, _uleb(data, at)[1])
                symbols.reexports[symbol] = ordinal, text[start : text.index("\0", start)].removeprefix("_") or symbol
                symbols.export_traits.append(0)
            else:
                symbols.export_traits.append(_TRAITS_BY_FLAGS[data[at] & 7])
        at += size + 1
        for _ in range(data[at - 1]):
            end = text.index("\0", at)
            label, child, shift, at = text[at:end], 0, 0, end + 1
            while (byte := data[at]) & 0x80 and shift < 35:  # _uleb, inline: this loop is most of the parse.
                child, shift, at = child | (byte & 0x7F) << shift, shift + 7, at + 1
            pending.append((child | byte << shift, name + label))
            at += 1


def _weak_binds(data: bytes) -> Iterator[str]:
    at, size = 0, len(data)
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


def _weak_fixups(data: bytes) -> Iterator[str]:
    imports_at, names_at, count, import_format = struct.unpack_from("<8x4I", data)
    if import_format not in (1, 2, 3):
        raise MalformedError(f"the chained-fixup import format {import_format} is unknown")
    layout, ordinal_mask, name_shift = {1: ("<I", 0xFF, 9), 2: ("<I4x", 0xFF, 9), 3: ("<Q8x", 0xFFFF, 32)}[
        import_format
    ]
    names = StringTable(data[names_at:])
    for (entry,) in struct.iter_unpack(layout, data[imports_at : imports_at + count * struct.calcsize(layout)]):
        if entry & ordinal_mask == -3 & ordinal_mask:
            yield names.symbol(entry >> name_shift).removeprefix("_")


def _read_symbol_table(macho: MachO, symbols: Symbols, *, with_exports: bool) -> None:
    table, ranges = macho.first("4I", LC.SYMTAB), macho.first("8x4I", LC.DYSYMTAB)
    if not table or not ranges:
        return
    names = StringTable(macho.window.read(*table[2:]))
    layout = "<I2xH8x" if macho.wide else "<I2xH4x"

    def entries(first: int, count: int) -> Iterator[tuple[str, int]]:
        for name, description in macho.window.table(layout, table[0] + first * struct.calcsize(layout), count):
            yield names.symbol(name).removeprefix("_"), description

    for name, description in entries(*ranges[:2]) if with_exports else ():
        symbols.exports.append(name)
        symbols.export_traits.append(Trait.WEAK if description & _N_WEAK_DEF else 0)
    coalesced = set(symbols.weak_lookups)
    for name, description in entries(*ranges[2:]):
        if not description & _N_WEAK_REF:
            two_level = macho.flags & MH_TWOLEVEL and name not in coalesced
            symbols.imports[description >> 8 if two_level else FLAT_ORDINALS[0]].append(name)
