"""Two copies of one library in a process, from its image list or from frame addresses alone."""

import posixpath
import re
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from libclash.crashes.libraries import is_openmp, openmp_family
from libclash.crashes.model import Crash, Frame, Image
from libclash.knowledge import runtimes

_MIB = 1 << 20
# More than the code of one copy spans. Only libraries known to be small can be judged by their spread.
_LARGEST_SPAN = {runtimes.LLVM.key: _MIB, runtimes.GNU.key: _MIB, runtimes.INTEL.key: 3 * _MIB}
_SMALLEST_LIBRARY = 1 << 16
_PAGE = 1 << 12
_REPEATS_IN_ONE_LIBRARY = re.compile(
    r"omp_outlined|_omp_fn|anonymous|lambda|\$_|OUTLINED|unnamed|\.cold|operator|block"
)

Placed = TypeVar("Placed", Frame, Image)


def of_openmp(crash: Crash) -> tuple[str, ...]:
    """The lines that show two OpenMP runtimes, or none. Sleeping threads count: they can show the split too."""
    threads = sorted(crash.threads, key=lambda thread: not thread.crashed)
    frames = [frame for thread in threads for frame in thread.frames if is_openmp(frame)]
    images = [image for image in crash.images if openmp_family(image.path)]
    return (
        _differing(images, lambda image: image.start or _normal(image.path))
        or _differing(frames, lambda frame: frame.module)
        or _by_file(frames)
        or _by_function(frames, lambda distance: distance >= _SMALLEST_LIBRARY)
        or _by_spread(frames)
    )


def of_library(module: str, stack: list[Frame]) -> tuple[str, ...]:
    """The lines that show one stack running through two copies of a shared library, or none."""
    if not module.startswith(("lib", "Qt")):
        return ()  # Extension modules of unrelated packages often share a name.
    frames = [frame for frame in stack if frame.module == module]
    # A large library has many local functions of one name, but those do not lie whole pages apart.
    return _by_file(frames) or _by_function(frames, lambda distance: distance >= _MIB and distance % _PAGE == 0)


def _normal(path: str) -> str:
    return posixpath.normpath(path) if path else ""


def _differing(items: Iterable[Placed], key: Callable[[Placed], Hashable]) -> tuple[str, ...]:
    first: dict[Hashable, str] = {}
    for item in items:
        if (value := key(item)) not in (None, ""):
            first.setdefault(value, item.line)
            if len(first) == 2:
                return tuple(first.values())
    return ()


def _by_file(frames: list[Frame]) -> tuple[str, ...]:
    # AddressSanitizer rounds addresses and offsets differently.
    bases = _differing(frames, lambda it: it.base if it.address is None or not it.base else round(it.base / _PAGE))
    return bases or _differing(frames, lambda frame: _normal(frame.path))


def _by_function(frames: list[Frame], apart: Callable[[int], bool]) -> tuple[str, ...]:
    first: dict[str, tuple[int, str]] = {}
    for frame in frames:
        if frame.start is not None:
            start, line = first.setdefault(frame.symbol, (frame.start, frame.line))
            if apart(abs(start - frame.start)) and not _REPEATS_IN_ONE_LIBRARY.search(frame.symbol):
                return line, frame.line
    return ()


def _by_spread(frames: list[Frame]) -> tuple[str, ...]:
    placed = [(frame.address, frame) for frame in frames if frame.address and frame.base is None and frame.module]
    if not placed or not (family := openmp_family(placed[0][1].module)) or family.key not in _LARGEST_SPAN:
        return ()
    low = high = placed[0][0]
    for address, frame in placed:
        low, high = min(low, address), max(high, address)
        if high - low > _LARGEST_SPAN[family.key]:
            return placed[0][1].line, frame.line
    return ()
