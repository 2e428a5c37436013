"""Which level of x86-64 an ELF file's code needs, and whether the file tests the processor itself.

Disassembling everything would take minutes for a large wheel. But a file that was compiled for a higher level has its
instructions throughout. So a sample of the code is searched for their encodings, and only the matches are disassembled.
"""

import functools
import itertools
import os
import re
import struct
import sys
import threading
from collections.abc import Iterator
from typing import Any

from libclash.knowledge import processors
from libclash.model.machine import CpuLevel
from libclash.packages.binaries.elf_layout import Elf
from libclash.packages.binaries.model import ProcessorUse
from libclash.packages.binaries.window import Window

_PT_NOTE = 4
_LARGEST_NOTES = 1 << 16
_ISA_NEEDED = 0xC0008002
_ISA_USED = 0xC0010002
_PROPERTY_NOTE = re.compile(rb"\x04\0\0\0(....)\x05\0\0\0GNU\0", re.DOTALL)

_PIECE = 16 << 10
_FIRST_SAMPLE = 128 << 10
_WIDER_SAMPLE = 16 << 20
_SEARCHED_FOR_A_TEST = 4 << 20
"""A baseline file with more code than this is taken to test the processor. Nearly all such files do."""
_MOST_MATCHES = 400
_RUN_UP = 256
"""Decoding that starts in the middle of an instruction falls into step with the real ones well within this."""
_LONGEST_INSTRUCTION = 15

_ENCODINGS = {
    # pshufb, blends, ptest, pmov, min, max, pmulld; round, blend, align, extract, insert; popcnt.
    CpuLevel.V2: [
        re.compile(rb"\x66\x0f(?:\x38[\x00\x10\x14\x15\x17\x20-\x25\x29-\x40]|\x3a[\x08-\x0f\x14-\x17\x20-\x22])"),
        re.compile(rb"\xf3[\x40-\x4d]?\x0f\xb8"),
    ],
    # VEX: vzeroupper, moves and arithmetic; broadcasts, FMA and BMI2's shifts.
    CpuLevel.V3: [
        re.compile(rb"\xc5(?:\xf8\x77|[\xf8-\xfe][\x10\x11\x28\x29\x57-\x59\x6e\x6f\x7f\xd6\xef\xfe])"),
        re.compile(rb"\xc4\xe2[\x41-\x7d\xc1-\xfb][\x18\x19\x58\x59\x98\x99\xa8\xa9\xb8\xb9\xf7]"),
    ],
    # EVEX, which only AVX-512 has.
    CpuLevel.V4: [re.compile(rb"\x62[\xf1-\xf3\xe1-\xe3\xd1\xd2][\x44-\x7f\xc4-\xff][\x08\x28\x48\x49\x58\xc9]")],
}
_PLAIN_SSE = re.compile(rb"[\x66\xf2\xf3]\x0f[\x10-\x17\x28-\x2f\x51-\x7f\xd0-\xfe]")
_CPUID = re.compile(rb"\x0f\xa2")
_LIKELY_CPUID = re.compile(rb"\x0f\xa2.[^\x00\xff]", re.DOTALL)
"""Leaves out the commonest chance match: the low half of a displacement."""

_decoding = threading.Lock()

Range = tuple[int, int]


def read(elf: Elf, code: Range, constants: list[Range], imports: list[str], *, may_guard: bool) -> ProcessorUse:
    """`may_guard` says that it may test the processor for another file, which it calls or which calls it."""
    window = elf.window
    notes = _noted_levels(elf)
    declared = notes.get(_ISA_NEEDED, CpuLevel.BASELINE)
    level, example = _level(window, code, notes.get(_ISA_USED))
    if level is CpuLevel.BASELINE:
        is_large = code[1] > _SEARCHED_FOR_A_TEST
        tests = may_guard and (is_large or any(map(_LIKELY_CPUID.search, window.chunks(*code))))
        return ProcessorUse(level, example, tests, declared)
    if _has_cpuid(window, code) or _asks_another(window, constants, imports):
        return ProcessorUse(level, example, True, declared)
    if level is not CpuLevel.V2 and _is_mostly_sse(window, code):
        return ProcessorUse(CpuLevel.BASELINE, "", False, declared)
    avx512 = _example(window, code, CpuLevel.V4, _WIDER_SAMPLE) if level is CpuLevel.V3 else ""
    return ProcessorUse(CpuLevel.V4 if avx512 else level, avx512 or example, False, declared)


def _noted_levels(elf: Elf) -> dict[int, CpuLevel]:
    """Return the levels that the GNU property note gives. The linker keeps `used` only if every object had it."""
    levels = {}
    for segment in [segment for segment in elf.segments if segment.type == _PT_NOTE][:8]:
        if segment.file_size > _LARGEST_NOTES or segment.offset + segment.file_size > elf.window.size:
            continue
        notes = elf.window.read(segment.offset, segment.file_size)
        header = _PROPERTY_NOTE.search(notes)
        properties = notes[header.end() :][: int.from_bytes(header[1], "little")] if header else b""
        while len(properties) >= 12:
            kind, size, bits = struct.unpack_from("<3I", properties)
            if kind in (_ISA_NEEDED, _ISA_USED) and bits & 0xF:
                levels[kind] = list(CpuLevel)[(bits & 0xF).bit_length() - 1]
            properties = properties[8 + size + -size % 8 :]
    return levels


def _level(window: Window, code: Range, noted: CpuLevel | None) -> tuple[CpuLevel, str]:
    """Return the level that a first look shows, with one of its instructions."""
    if noted is CpuLevel.BASELINE:
        return noted, ""
    if noted:
        return noted, _example(window, code, noted, _FIRST_SAMPLE)
    # AVX-512 comes with AVX, except in a few lines of assembly.
    levels = (CpuLevel.V4, CpuLevel.V3, CpuLevel.V2) if code[1] <= _PIECE else (CpuLevel.V3, CpuLevel.V2)
    for level in levels:
        example = _example(window, code, level, _FIRST_SAMPLE)
        if example:
            return level, example
    return CpuLevel.BASELINE, ""


def _is_mostly_sse(window: Window, code: Range) -> bool:
    """A compiler that may use AVX writes no plain SSE. So a few AVX functions in such a file are there to be chosen."""
    pieces = [piece for _, piece in _sample(window, code, _FIRST_SAMPLE)]
    encodings = _ENCODINGS[CpuLevel.V3] + _ENCODINGS[CpuLevel.V4]
    avx = sum(len(encoding.findall(piece)) for piece in pieces for encoding in encodings)
    return sum(len(_PLAIN_SSE.findall(piece)) for piece in pieces) > avx


def _example(window: Window, code: Range, level: CpuLevel, sample_size: int) -> str:
    """Return an instruction of a level from a sample of the code, or "" if there is none."""
    matches = (
        start + match.start()
        for start, piece in _sample(window, code, sample_size)
        for encoding in _ENCODINGS[level]
        for match in encoding.finditer(piece)
    )
    instructions = (_instruction_at(window, code, offset) for offset in itertools.islice(matches, _MOST_MATCHES))
    return next(filter(None, instructions), "")


def _sample(window: Window, code: Range, sample_size: int) -> Iterator[tuple[int, bytes]]:
    """Yield evenly spread pieces of the code, each with its offset. Neighbours overlap, so that no match is cut."""
    start, size = code
    step = max(_PIECE, size * _PIECE // sample_size)
    for offset in range(start, start + size, step):
        yield offset, window.read(offset, min(_PIECE + 4, start + size - offset))


def _has_cpuid(window: Window, code: Range) -> bool:
    """Past the limit on matches the answer is yes, which raises no alarm."""
    pieces = _sample(window, code, code[1] or 1)
    matches = (start + match.start() for start, piece in pieces for match in _CPUID.finditer(piece))
    return any(count > _MOST_MATCHES or _instruction_at(window, code, offset) for count, offset in enumerate(matches))


def _asks_another(window: Window, constants: list[Range], imports: list[str]) -> bool:
    if any(map(processors.ASKING_SYMBOL.search, imports)):
        return True
    chunks = (chunk for offset, size in constants[:8] for chunk in window.chunks(offset, size, overlap=32))
    return any(text in chunk for chunk in chunks for text in processors.ASKING_STRINGS)


def _instruction_at(window: Window, code: Range, offset: int) -> str:
    """Return the instruction that starts at an offset, or "" if those bytes lie within another or are data."""
    start = max(code[0], offset - _RUN_UP)
    data = window.read(start, min(offset + _LONGEST_INSTRUCTION, sum(code)) - start)
    # An attempt that starts out of step can meet bytes that are no instruction. The next starts a byte later.
    for skipped in range(min(_LONGEST_INSTRUCTION, offset - start + 1)):
        with _decoding:
            decoded = list(_decoder().disasm_lite(data[skipped:], start + skipped))
        for address, size, mnemonic, operands in decoded:
            if address + size > offset:
                return f"{mnemonic} {operands}".strip() if address == offset else ""
    return ""


@functools.cache
def _decoder() -> Any:
    # conda-forge's capstone looks for its library in the active environment, and libclash's own need not be active.
    active = os.environ.get("CONDA_PREFIX")
    os.environ["CONDA_PREFIX"] = sys.prefix
    try:
        import capstone  # Slow to import, and most packages have no match to confirm.
    finally:
        if active is None:
            os.environ.pop("CONDA_PREFIX", None)
        else:
            os.environ["CONDA_PREFIX"] = active
    return capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
