"""The classes that a file binds with pybind11's `module_local`. Where neither sign shows, a class counts as shared.

If the compiler kept the constructor that binds a class as a function, its symbol tells, unless that was stripped.
If it inlined the constructor, the code fills in a record on the stack: the address of the class's type information,
and a few instructions away a byte of flags. That is read in x86-64 ELF files.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from libclash.knowledge import partners
from libclash.packages.binaries import type_names
from libclash.packages.binaries.elf_layout import PF_X, Elf, Segment
from libclash.packages.binaries.model import MalformedError, Names, Partners
from libclash.packages.binaries.window import Window

_CONSTRUCTOR = re.compile(rb"8pybind11(?:6class_|5enum_)I(\w{3,300}?)EC[124]IJ\w{0,100}?NS_12module_localE")
"""Of `class_<...>` or `enum_<...>`, with `module_local` among its arguments. The group starts with the bound class."""
_LONGEST_CONSTRUCTOR = 512
_SET_FLAGS = (
    # `orb $flags, offset(%rsp)`, or the same with %rbp.
    re.compile(rb"\x80(?:\x8c\x24....|\x4c\x24.|\x8d....|\x4d.)([\x08-\x3f])", re.DOTALL),
    # `or $flags, %eax`.
    re.compile(rb"\x83\xc8([\x08-\x3f])"),
    # `or $flags, %ax`. pybind11 3 sets the kind of holder, which is in the next byte, along with them.
    re.compile(rb"\x66\x0d([\x08-\x3f])[\x01-\x04]"),
)
_TAKE_ADDRESS = re.compile(rb"[\x48\x4c]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....)", re.DOTALL)
"""`lea distance(%rip), register`."""
_REACH = 192
"""How many bytes can lie between the two instructions."""
_PIECE = 1 << 20
_NAME_POINTER = 8
"""Where a `std::type_info` holds the address of its name."""


def without(found: Partners, local: Iterable[str]) -> Partners:
    """Take classes out of those that a file shares. They are only looked for if it shares some."""
    registry = found.type_registry
    if registry is None or not registry.shared_types:
        return found
    shared = Names(sorted(registry.shared_types.set.difference(local)))
    return replace(found, type_registry=replace(registry, shared_types=shared))


def in_symbols(window: Window, offset: int, size: int) -> Iterator[str]:
    """Yield the module-local classes that a table of symbol names tells of."""
    if offset + size > window.size:
        # No loader reads the names of private symbols, so a file can be sound without them.
        return
    for chunk in window.chunks(offset, size, overlap=_LONGEST_CONSTRUCTOR):
        for arguments in _CONSTRUCTOR.findall(chunk):
            parts, _ = type_names.leading_class(arguments.decode())
            yield "::".join(parts)


def in_code(elf: Elf, registry_key: str) -> Iterator[str]:
    """Yield the module-local classes that the machine code tells of."""
    if elf.machine != "x86_64":
        return
    flag = partners.module_local_flag(registry_key)
    for load in elf.loads:
        if load.flags & PF_X:
            yield from _flagged_classes(elf, load, flag)


def _flagged_classes(elf: Elf, load: Segment, flag: int) -> Iterator[str]:
    for start in range(0, load.file_size, _PIECE):
        code = elf.window.read(load.offset + start, min(_PIECE + 2 * _REACH, load.file_size - start))
        for setting in (found for pattern in _SET_FLAGS for found in pattern.finditer(code)):
            if setting[1][0] & flag:
                yield _nearest_class(elf, code, setting.start(), load.address + start)


def _nearest_class(elf: Elf, code: bytes, position: int, code_address: int) -> str:
    """Return the class whose type information is taken nearest to a position in the code, or an empty string."""
    takings = _TAKE_ADDRESS.finditer(code, max(0, position - _REACH), position + _REACH)
    for taking in sorted(takings, key=lambda taking: abs(taking.start() - position)):
        distance = int.from_bytes(taking[1], "little", signed=True)
        name = _class_at(elf, code_address + taking.end() + distance)
        if name:
            return name
    return ""


def _class_at(elf: Elf, address: int) -> str:
    """Return the class whose type information lies at an address. Most addresses hold something else."""
    try:
        (name_address,) = elf.window.unpack("<Q", elf.offset_of(address + _NAME_POINTER))
        mangled = elf.window.string(elf.offset_of(name_address))
    except MalformedError:
        return ""
    return "::".join(type_names.itanium_parts(mangled))
