"""The changes to an ELF file that move nothing: flags and tags are patched where they lie."""

import re
import struct
from pathlib import Path

from libclash.packages.binaries.edits import EditError, Edits
from libclash.packages.binaries.elf_layout import PF_W, PF_X, PT_DYNAMIC, PT_GNU_STACK, Elf, Tag
from libclash.packages.binaries.window import Window

_PT_NULL = 0
_PT_NOTE = 4
_PF_R = 4

# What GCC emits to build a nested function's trampoline on the stack: on x86-64 a move of the bytes of
# `jmp *%r11; nop`, and on arm64 the template `ldr; ldr; br x17`.
_TRAMPOLINES = {
    "x86_64": re.compile(rb"\x49\xff\xe3\x90"),
    "arm64": re.compile(rb"\x00\x00\x58.\x00\x00\x58\x20\x02\x1f\xd6", re.DOTALL),
}


def patch(path: Path, edits: Edits) -> None:
    """Make the changes that move nothing, on a scratch copy."""
    with path.open("r+b") as stream:
        file = Elf(Window(stream, 0, path.stat().st_size))
        if edits.runpath_to_rpath:
            _runpath_to_rpath(file)
        if edits.clear_executable_stack:
            _clear_executable_stack(file)


def _write(file: Elf, offset: int, layout: str, *values: int) -> None:
    file.window.write(offset, struct.pack(file.order + layout, *values))


def _runpath_to_rpath(file: Elf) -> None:
    """An RPATH beside a RUNPATH was ignored, so it takes the RUNPATH's value too."""
    entries = file.dynamic_entries()
    segment = file.segment(PT_DYNAMIC)
    runpath = dict(entries).get(Tag.RUNPATH)
    if segment is None or runpath is None:
        return
    for index, (tag, _) in enumerate(entries):
        if tag in (Tag.RPATH, Tag.RUNPATH):
            _write(file, segment.offset + index * 2 * file.word_size, 2 * file.word, Tag.RPATH, runpath)


def _clear_executable_stack(file: Elf) -> None:
    if file.machine not in _TRAMPOLINES:
        raise EditError(f"there is no test for whether {file.machine} code needs its executable stack")
    for load in (load for load in file.loads if not load.flags & PF_W):
        if any(map(_TRAMPOLINES[file.machine].search, file.window.chunks(load.offset, load.file_size, overlap=16))):
            raise EditError("it builds trampolines for nested functions, so it needs its executable stack")
    # The loader does not read notes, so one can make way for a header that is absent.
    header = file.segment(PT_GNU_STACK) or file.segment(_PT_NULL) or file.segment(_PT_NOTE)
    if header is None:
        raise EditError("it has no PT_GNU_STACK header and no room for one; link it with -z noexecstack")
    if header.type == PT_GNU_STACK:
        _write(file, header.header_offset + (4 if file.wide else 24), "I", header.flags & ~PF_X)
    elif file.wide:
        _write(file, header.header_offset, "II6Q", PT_GNU_STACK, _PF_R | PF_W, 0, 0, 0, 0, 0, 16)
    else:
        _write(file, header.header_offset, "8I", PT_GNU_STACK, 0, 0, 0, 0, 0, _PF_R | PF_W, 16)
