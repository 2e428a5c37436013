"""The GPU code that nvcc embeds in ELF and PE files. NVIDIA does not publish the format: tests hold this to cuobjdump.

A section holds one fat binary for each source file. Each is a header and then entries, which are machine code or PTX
for one GPU. Only the headers are read.
"""

import re
import struct
from collections.abc import Iterator

from libclash.knowledge import cuda
from libclash.model.machine import Gpu
from libclash.model.platforms import Version
from libclash.packages.binaries.model import CudaUse, GpuCode, Reach
from libclash.packages.binaries.window import Window

_MAGIC = b"\x50\xed\x55\xba\x01\x00"
_HEADER = struct.Struct("<6xHQ")
_ENTRY = struct.Struct("<H2xIQI4xHHI8xQ8xQ")
_PTX = 1
_MACHINE_CODE = 2
_ONE_ARCHITECTURE = 1 << 20
_ONE_FAMILY = 1 << 21
_LONGEST_PADDING = 4096
_LARGEST_STUB = 4096
_SMALLEST_WITH_CODE = 1792
_MOST_ENTRIES = 200_000
# cudaRuntimeGetVersion on x86-64: it tests its argument, stores 1000 * major + 10 * minor there, and returns 0.
_STORES_ITS_VERSION = re.compile(rb"\x48\x85[\xff\xc9]\x74.\xc7[\x07\x01](..)\0\0[\x31\x33]\xc0\xc3", re.DOTALL)

Ranges = list[tuple[int, int]]


def read(window: Window, sections: Ranges, code: Ranges, *, holds_runtime: bool) -> CudaUse | None:
    """Return None for a file that has neither GPU code nor the CUDA runtime."""
    sizes: dict[GpuCode, int] = {}
    for offset, size in sections[:4]:
        for count, (target, entry_size) in enumerate(_entries(window.part(offset, size))):
            if count > _MOST_ENTRIES:
                break
            sizes[target] = sizes.get(target, 0) + entry_size
    runtime = _runtime_release(window, code) if holds_runtime else None
    return CudaUse(tuple(sizes), sum(sizes.values()), runtime) if sizes or runtime else None


def _entries(section: Window) -> Iterator[tuple[GpuCode, int]]:
    """Yield what each entry is for, with its size. The loader does not read these, so damage only ends the list."""
    position = 0
    while position + _HEADER.size <= section.size:
        ahead = section.read(position, min(_LONGEST_PADDING, section.size - position))
        padding = ahead.find(_MAGIC)
        if padding < 0 or padding + _HEADER.size > len(ahead):
            position += max(len(ahead) - _HEADER.size, _HEADER.size)
            continue
        header_size, size = _HEADER.unpack_from(ahead, padding)
        position += padding + max(header_size, _HEADER.size)
        end = min(position + size, section.size)
        yield from _entries_between(section, position, end)
        position = end


def _entries_between(section: Window, position: int, end: int) -> Iterator[tuple[GpuCode, int]]:
    while position + _ENTRY.size <= end:
        kind, header_size, size, compressed, minor, major, arch, flags, inflated = section.unpack(
            _ENTRY.format, position
        )
        payload = position + header_size
        if header_size < _ENTRY.size or payload + size > end:
            return
        position = payload + size
        if kind == _MACHINE_CODE and _is_stub(section.part(payload, size), inflated if compressed else None):
            continue
        if kind in (_PTX, _MACHINE_CODE):
            reach = Reach.EXACT if flags & _ONE_ARCHITECTURE else Reach.FAMILY if flags & _ONE_FAMILY else Reach.USUAL
            yield GpuCode(Gpu(*divmod(arch, 10)), reach, (major, minor) if kind == _PTX else None), size


def _is_stub(cubin: Window, inflated_size: int | None) -> bool:
    """Linking with nvcc adds a cubin without any code, for its default GPU if the link names none."""
    if inflated_size is not None:
        return inflated_size < _SMALLEST_WITH_CODE
    return cubin.size <= _LARGEST_STUB and b".text." not in cubin.read(0, cubin.size)


def _runtime_release(window: Window, code: Ranges) -> Version | None:
    for offset, size in code[:4]:
        for chunk in window.chunks(offset, size, overlap=16):
            for match in _STORES_ITS_VERSION.finditer(chunk):
                major, rest = divmod(int.from_bytes(match[1], "little"), 1000)
                if 9 <= major < 30 and rest % 10 == 0 and rest < 200:
                    return major, rest // 10
    return None


def parts_opened(window: Window, soname: str | None, constants: Ranges) -> tuple[str, ...]:
    """Return the libraries that a file is known to open by name."""
    front = cuda.front_library(soname)
    own_name = front.soname.fullmatch(soname or "") if front else None
    if front is None or own_name is None:
        return ()
    chunks = (chunk for offset, size in constants[:8] for chunk in window.chunks(offset, size, overlap=64))
    names = (name.decode() for chunk in chunks for name in front.parts.findall(chunk))
    return tuple(dict.fromkeys(f"{name}.{own_name[1]}" if name.endswith(".so") else name for name in names))
