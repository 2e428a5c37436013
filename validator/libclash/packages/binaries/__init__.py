"""Bytes -> Binary, for every format on every host. The readers are our own, for speed; LIEF only rewrites ELF."""

import re
import struct
from typing import IO

from libclash.packages.binaries import elf, elf_layout, macho, macho_layout, pe
from libclash.packages.binaries.model import MalformedError, Native
from libclash.packages.binaries.window import Window

HEAD_SIZE = 8
_METALLIB = b"MTLB"
_EXTENSION_NAME = re.compile(r"\.(pyd|abi3\.so|cpython-[\w-]+\.so)$")


def looks_native(head: bytes) -> bool:
    """Whether a file's first HEAD_SIZE bytes are those of a native format."""
    if head.startswith(macho_layout.FAT_MAGIC):
        return 0 < int.from_bytes(head[4:8], "big") <= macho_layout.MOST_SLICES
    return head.startswith((elf_layout.MAGIC, pe.MAGIC, _METALLIB, *macho_layout.THIN_MAGIC))


def parse(stream: IO[bytes], size: int) -> Native | None:
    """Describe a file that `looks_native`. Return None if no loader would ever load it."""
    try:
        return _parse(Window(stream, 0, size))
    except MalformedError as error:
        return Native(error=str(error))
    except (struct.error, IndexError, ValueError):
        return Native(error="a table is cut short or points outside itself")


def _parse(window: Window) -> Native | None:
    head = window.read(0, min(window.size, HEAD_SIZE))
    if head.startswith(_METALLIB):
        return Native(metallib_os=window.unpack("<HB", 12))
    if head.startswith(elf_layout.MAGIC):
        found = [elf.parse(window)]
    elif head.startswith(pe.MAGIC):
        found = [pe.parse(window)]
    else:
        found = list(macho.parse(window))
    slices = tuple(filter(None, found))
    return Native(slices) if slices else None


def not_native(name: str, start: bytes) -> Native | None:
    """Judge a file that does not look native: that is a defect if Python would take it for an extension module."""
    if _EXTENSION_NAME.search(name) and not looks_native(start):
        return Native(error="it is not a native library" if start else "it is empty")
    return None
