"""Two copies of one library in a process, from its image list or from frame addresses alone.

Within one process, any of these shows two: two entries in the image list, two load addresses, one function at two
addresses, or frames of an OpenMP runtime further apart than one copy spans. Addresses of different runs are never
compared. Sleeping workers count as evidence of a second copy, but OpenMP is blamed only when the fault is inside it.
"""

import posixpath
import re
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from libclash.commands.triage.libraries import is_openmp, library_name, openmp_family
from libclash.commands.triage.model import Crash, Frame, LoadedImage, file_name
from libclash.knowledge import runtimes

_MIB = 1 << 20
# More than the code of one copy spans. Only libraries known to be small can be judged by their spread.
_LARGEST_SPAN = {runtimes.LLVM.key: _MIB, runtimes.GNU.key: _MIB, runtimes.INTEL.key: 3 * _MIB}
_SMALLEST_LIBRARY = 1 << 16
_PAGE = 1 << 12
_REPEATS_IN_ONE_LIBRARY = re.compile(
    r"omp_outlined|_omp_fn|anonymous|lambda|\$_|OUTLINED|unnamed|\.cold|operator|block"
)

_PYTHON_LIBRARY = re.compile(r"libpython3\.|Python$")
_PYTHON_BINARY = re.compile(r"(?:lib)?python", re.IGNORECASE)
_RUNS_PYTHON = re.compile(r"_?(?:PyEval_EvalFrame|PyImport_LoadDynamic|imp_create_dynamic)")

Placed = TypeVar("Placed", Frame, LoadedImage)


def of_openmp(crash: Crash) -> tuple[str, ...]:
    """Return the lines that show two OpenMP runtimes, or none. Sleeping threads can show the split too."""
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
    """Return the lines that show one stack running through two copies of a shared library, or none."""
    if not module.startswith(("lib", "Qt")):
        return ()  # Extension modules of unrelated packages often share a name.
    frames = [frame for frame in stack if frame.module == module]
    # A large library has many local functions of one name, but those do not lie whole pages apart.
    return _by_file(frames) or _by_function(frames, lambda distance: distance >= _MIB and distance % _PAGE == 0)


def of_python(stack: list[Frame]) -> tuple[str, ...]:
    """Return the lines that show a fault in a libpython while another binary runs the interpreter, or none."""
    # A launcher only calls Py_Main, so it is the evaluation loop or the importer that marks the running interpreter.
    running = next((frame for frame in stack if frame.module and _RUNS_PYTHON.match(frame.symbol)), None)
    if running is None:
        return ()
    for frame in stack[:4]:
        if _PYTHON_LIBRARY.match(frame.module) and _PYTHON_BINARY.match(running.module):
            return _differing([frame, running], lambda frame: frame.module) or _by_file([frame, running])
    return ()


def listed_twice(module: str, images: list[LoadedImage]) -> tuple[str, ...]:
    """Return the two entries of the image list that are copies of a shared library, or none."""
    if not module.startswith(("lib", "Qt")):
        return ()
    same_name = [image for image in images if file_name(image.path) == module]
    return _differing(same_name, lambda image: _normal(image.path))


def under_two_names(frames: list[Frame]) -> tuple[Frame, ...]:
    """Return two frames in files of one library whose names differ in a hash or a version, or none."""
    first: dict[str, Frame] = {}
    for frame in frames:
        if frame.module.startswith("lib"):
            other = first.setdefault(library_name(frame.module), frame)
            if _are_two_files(other.module, frame.module):
                return other, frame
    return ()


def listed_under_two_names(module: str, images: list[LoadedImage]) -> bool:
    names = (file_name(image.path) for image in images)
    same_library = (name for name in names if library_name(name) == library_name(module))
    return module.startswith("lib") and any(_are_two_files(name, module) for name in same_library)


def _are_two_files(first: str, second: str) -> bool:
    """libz.so.1 and libz.so.1.3 are a link and its target, and so are libz.1.dylib and libz.1.3.dylib."""
    shorter, longer = sorted((first.removesuffix(".dylib"), second.removesuffix(".dylib")), key=len)
    return not f"{longer}.".startswith(f"{shorter}.")


def _normal(path: str) -> str:
    return posixpath.normpath(path) if path else ""


def _differing(items: Iterable[Placed], key: Callable[[Placed], Hashable]) -> tuple[str, ...]:
    """Return the lines of the first two items whose keys are known and differ, or none."""
    line_by_key: dict[Hashable, str] = {}
    for item in items:
        value = key(item)
        if value in (None, ""):
            continue
        line_by_key.setdefault(value, item.line)
        if len(line_by_key) == 2:
            return tuple(line_by_key.values())
    return ()


def _by_file(frames: list[Frame]) -> tuple[str, ...]:
    return _differing(frames, _load_page) or _differing(frames, lambda frame: _normal(frame.path))


def _load_page(frame: Frame) -> int | None:
    """Return the page at which the frame's module was loaded: AddressSanitizer's offsets are off by a few bytes."""
    if frame.address is None or not frame.base:
        return frame.base
    return round(frame.base / _PAGE)


def _by_function(frames: list[Frame], apart: Callable[[int], bool]) -> tuple[str, ...]:
    """Return two lines that show one function at two addresses, or none."""
    first: dict[str, tuple[int, str]] = {}
    for frame in frames:
        if frame.start is not None:
            start, line = first.setdefault(frame.symbol, (frame.start, frame.line))
            if apart(abs(start - frame.start)) and not _REPEATS_IN_ONE_LIBRARY.search(frame.symbol):
                return line, frame.line
    return ()


def _by_spread(frames: list[Frame]) -> tuple[str, ...]:
    """Return two lines whose addresses lie further apart than one copy of the runtime spans, or none."""
    placed = [(frame.address, frame) for frame in frames if frame.address and frame.base is None and frame.module]
    if not placed:
        return ()
    first_address, first_frame = placed[0]
    family = openmp_family(first_frame.module)
    if family is None or family.key not in _LARGEST_SPAN:
        return ()
    low = high = first_address
    for address, frame in placed:
        low = min(low, address)
        high = max(high, address)
        if high - low > _LARGEST_SPAN[family.key]:
            return first_frame.line, frame.line
    return ()
