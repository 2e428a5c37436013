"""NVIDIA's CUDA: which code runs on which GPU and driver, and how its libraries and wheels are named.

See "Binary Compatibility" and "PTX Compatibility" in the CUDA C++ Programming Guide, and the PTX ISA's release notes.
"""

import re
from typing import NamedTuple

from libclash.model.platforms import Version

RUNTIME_LIBRARY = re.compile(r"libcudart(?:-[0-9a-f]+)?\.so\.(\d+)(?:\.(\d+))?.*|cudart64_(1\d|9)(\d)?(?:-\w+)?\.dll")
RUNTIME_MARKER = b"cudaErrorCudartUnloading\0"
"""Only the runtime's own code has the names of its errors, also where it is linked statically."""
RUNTIME = "cudart"
FIRST_WITH_MINOR_COMPATIBILITY = 11
"""From CUDA 11 on, a runtime works with any driver of its own major version."""
_GENERATION_SUFFIX = re.compile(r"(.+?)[-_](?:cu|cuda)(\d\d)[\dx]?")
_PTX_EXCEPTIONS: dict[Version, Version] = {
    (6, 0): (9, 0),
    (6, 1): (9, 1),
    (6, 2): (9, 2),
    (6, 3): (10, 0),
    (6, 4): (10, 1),
    (6, 5): (10, 2),
    (8, 6): (12, 7),
    (8, 7): (12, 8),
    (8, 8): (12, 9),
}


class FrontLibrary(NamedTuple):
    """A library that opens its parts by name at its first use, and cannot work without them."""

    title: str
    soname: re.Pattern[str]
    parts: re.Pattern[bytes]
    """Finds the parts' names among its strings. Where those have no version, the front's own major follows."""


FRONT_LIBRARIES = (
    FrontLibrary(
        "cuDNN",
        re.compile(r"libcudnn(?:-[0-9a-f]+)?\.so\.(\d+).*"),
        re.compile(rb"libcudnn_(?:(?:ops|cnn)_infer|graph|ops|cnn)\.so(?:\.\d+)?(?=\0)"),
    ),
    FrontLibrary(
        "NVRTC",
        re.compile(r"libnvrtc(?:-[0-9a-f]+)?\.so\.(\d+).*"),
        re.compile(rb"libnvrtc-builtins\.so\.\d+\.\d+"),
    ),
)


def front_library(soname: str | None) -> FrontLibrary | None:
    return next((front for front in FRONT_LIBRARIES if front.soname.fullmatch(soname or "")), None)


def release_of_ptx(isa: Version) -> Version:
    """Return the first CUDA whose driver compiles this version of PTX. 7.x came with 11.x, 8.x with 12.x, and so on."""
    return _PTX_EXCEPTIONS.get(isa, (isa[0] + 4, isa[1]) if isa >= (7, 0) else (8, 0))


def release_of_runtime(library: str) -> Version | None:
    """Return the CUDA release in the name of a runtime library. From 11 on, the name gives only the major."""
    name = RUNTIME_LIBRARY.fullmatch(library.lower())
    return (int(name[1] or name[3]), int(name[2] or name[4] or 0)) if name else None


def driver_for_runtime(release: Version) -> Version:
    return (release[0], 0) if release[0] >= FIRST_WITH_MINOR_COMPATIBILITY else release


def generation_of(package: str) -> tuple[str, int] | None:
    """Return ("nvidia-nccl", 12) for nvidia-nccl-cu12, and ("cupy", 11) for cupy-cuda11x."""
    name = _GENERATION_SUFFIX.fullmatch(package.lower())
    return (name[1], int(name[2])) if name else None
