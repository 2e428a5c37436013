"""The checks that dyld makes of a header before it maps the file. See `valid` in dyld's mach_o/Header.cpp."""

from collections.abc import Iterator

from libclash.packages.binaries.macho_layout import DYLIB_COMMANDS, LC, MachO
from libclash.packages.binaries.model import Flaw

_READ_WRITE = 0x3
_READ_EXECUTE = 0x5
_SG_READ_ONLY = 0x10


def find(macho: MachO) -> Iterator[Flaw]:
    linked = [command.text() for command in macho.find(*DYLIB_COMMANDS) if command.kind != LC.LAZY_LOAD_DYLIB]
    if not linked:
        yield Flaw.NO_DYLIB
    if len(set(linked)) < len(linked):
        yield Flaw.DUPLICATE_DYLIB
    if not macho.find(LC.UUID):
        yield Flaw.NO_UUID
    if len({segment.name for segment in macho.segments}) < len(macho.segments):
        yield Flaw.DUPLICATE_SEGMENT
    for command in macho.find(LC.SEGMENT_64):
        padded_name, permissions, flags = command.fields("16s36xI4xI")
        name = padded_name.rstrip(b"\0")
        if name == b"__TEXT" and permissions != _READ_EXECUTE:
            yield Flaw.TEXT_PERMISSIONS
        if name in (b"__DATA", b"__DATA_CONST") and permissions != _READ_WRITE:
            yield Flaw.DATA_PERMISSIONS
        if name == b"__DATA_CONST" and not flags & _SG_READ_ONLY and not _is_for_the_shared_cache(macho):
            yield Flaw.DATA_CONST_NOT_READ_ONLY


def _is_for_the_shared_cache(macho: MachO) -> bool:
    split_info = macho.first("4xI", LC.SEGMENT_SPLIT_INFO)
    return bool(macho.find(LC.ID_DYLIB)) and split_info is not None and split_info[0] > 0
