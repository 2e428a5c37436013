"""Stacks whose shape shows a clash, although no loader or runtime names one."""

import itertools
import re
from dataclasses import dataclass

from libclash.commands.triage import copies
from libclash.commands.triage.libraries import is_openmp, is_system, package_of
from libclash.commands.triage.model import Crash, Frame, Signal, file_name
from libclash.knowledge import runtimes

_NEAR_THE_FAULT = 16
_GNU_CXX = re.compile(r"libstdc\+\+")
_LLVM_CXX = re.compile(r"libc\+\+")
_PRINTS_OR_PARSES = re.compile(r"_M_insert|_M_extract|operator(?:<<|>>)|std::endl|std::__detail::_(?:Scanner|Compiler)")
# No stream or regular expression of `char` has a use for these facets.
_FOREIGN_FACET = re.compile(r"codecvt\w*<(?:char16_t|char32_t|char8_t)|__codecvt_utf|std::(?:__cxx11::)?messages<")
_PART_OF_LIBSTDCXX = re.compile(r"(?:std::|_ZNK?St\d+)(?:locale|ios_base|random_device|filesystem)")
_ARRAY_CASTER = re.compile(r"pybind11.*(?:Eigen|eigen|array|npy_api|dtype)")
_MSVCP_VERSION = re.compile(r"msvcp140\.dll, \w+: 14\.(\d+)\.", re.IGNORECASE)
_MSVCP_WITH_NEW_MUTEX = 40


@dataclass(frozen=True)
class Clash:
    cause: str
    summary: str
    lines: tuple[str, ...]
    library: str | None = None


def find(crash: Crash, stack: list[Frame]) -> Clash | None:
    top = stack[:_NEAR_THE_FAULT]
    return (
        _stale_msvcp(crash, top[0])
        or _two_cxx_runtimes(top)
        or _wrong_facet(top)
        or _emptied_numpy_slot(top)
        or _two_names(top)
        or _captured_call(top)
    )


def _calls(stack: list[Frame]) -> list[tuple[Frame, Frame]]:
    """Return each caller with its callee, where the call goes from one known file into another."""
    pairs = ((caller, callee) for callee, caller in itertools.pairwise(stack))
    return [(caller, callee) for caller, callee in pairs if caller.module and callee.module not in ("", caller.module)]


def _stale_msvcp(crash: Crash, top: Frame) -> Clash | None:
    """Code from MSVC 14.40 on crashes in an older msvcp140.dll as soon as it locks a std::mutex."""
    if top.module.lower() != "msvcp140.dll" or crash.signal is not Signal.MEMORY:
        return None
    version = _MSVCP_VERSION.search(crash.headline)
    if version:
        if int(version[1]) >= _MSVCP_WITH_NEW_MUTEX:
            return None
        summary = "The C++ runtime that was loaded is older than 14.40, and crashes on the std::mutex of newer code."
        return Clash("shadowed-library", summary, (), top.module)
    if not any(re.search(r"address 0x0+\b", note) for note in crash.notes):
        return None
    for image in crash.images:
        if file_name(image.path).lower() == "msvcp140.dll" and "\\windows\\" not in image.path.lower():
            summary = "A private copy of the C++ runtime was loaded first, and faults as an outdated one does."
            return Clash("shadowed-library", summary, (image.line,), top.module)
    return None


def _two_cxx_runtimes(stack: list[Frame]) -> Clash | None:
    for caller, callee in _calls(stack):
        lines = (callee.line, caller.line)
        is_from_gnu = _GNU_CXX.match(caller.module)
        is_gnu_into_llvm = is_from_gnu and _LLVM_CXX.match(callee.module)
        is_llvm_into_gnu = _LLVM_CXX.match(caller.module) and _GNU_CXX.match(callee.module)
        # Apple's own libstdc++ is built on libc++abi.
        if (is_gnu_into_llvm or is_llvm_into_gnu) and "libstdc++.6.0.9" not in caller.module + callee.module:
            return Clash("split-cxx-runtime", "GNU's C++ runtime and LLVM's call into each other.", lines)
        if is_from_gnu and _PART_OF_LIBSTDCXX.match(callee.symbol):
            summary = "libstdc++ called a function of its own, and another file's copy of it answered."
            return Clash("split-cxx-runtime", summary, lines, callee.module)
    return None


def _wrong_facet(stack: list[Frame]) -> Clash | None:
    for callee, caller in itertools.pairwise(stack):
        if _FOREIGN_FACET.search(callee.symbol) and _PRINTS_OR_PARSES.search(caller.symbol):
            summary = (
                "A stream called the wrong facet of its locale: two copies of libstdc++ have numbered the facets. "
                "The library on the stack may be only the victim."
            )
            return Clash("split-cxx-runtime", summary, (callee.line, caller.line))
    return None


def _emptied_numpy_slot(stack: list[Frame]) -> Clash | None:
    if stack[0].address != 0 or len(stack) < 2 or not _ARRAY_CASTER.search(stack[1].symbol):
        return None
    summary = (
        "pybind11's array code called address 0. Before 2.12 it uses an entry of NumPy's C API that NumPy 2 emptied."
    )
    return Clash("abi-mismatch", summary, (stack[1].line,), stack[1].module or None)


def _two_names(stack: list[Frame]) -> Clash | None:
    own = [frame for frame in stack if frame.module and not is_system(frame) and not is_openmp(frame)]
    both = copies.under_two_names(own)
    if not both:
        return None
    cause = "duplicate-runtime" if runtimes.family_by_name(both[0].module) else "duplicate-library"
    summary = "The crashed thread runs through two copies of one library, under different names."
    return Clash(cause, summary, tuple(frame.line for frame in both), both[0].module)


def _captured_call(stack: list[Frame]) -> Clash | None:
    """Nothing outside a wheel links to the libraries that its repairer renamed."""
    for caller, callee in _calls(stack):
        is_the_systems = caller.path.removeprefix("target:").startswith(("/usr/lib", "/lib"))
        if not is_the_systems or package_of(caller) or is_system(caller) or is_openmp(caller):
            continue
        is_c_function = callee.symbol.isidentifier()
        if runtimes.is_hashed(callee.module) and package_of(callee) and is_c_function:
            summary = "A system library's call landed in a wheel's private copy of another library."
            return Clash("interposed-symbol", summary, (callee.line, caller.line), callee.module)
    return None
