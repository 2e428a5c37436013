"""Runtimes that a process should hold once, and how to recognise them."""

import enum
import functools
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from libclash.knowledge import systems


class RuntimeKind(enum.StrEnum):
    OPENMP = "OpenMP"
    BLAS = "BLAS"


@dataclass(frozen=True)
class Family:
    key: str
    title: str
    kind: RuntimeKind
    file_name: re.Pattern[str]
    conda_package: str
    exclusive: bool = False
    """A second exclusive runtime aborts or crashes the process once both have started."""


LLVM = Family(
    "llvm", "LLVM OpenMP", RuntimeKind.OPENMP, re.compile(r"(lib)?omp(5|140d?)?([-.]|$)"), "llvm-openmp", True
)
INTEL = Family("intel", "Intel OpenMP", RuntimeKind.OPENMP, re.compile(r"libiomp5(md)?([-.]|$)"), "intel-openmp", True)
GNU = Family("gnu", "GNU OpenMP", RuntimeKind.OPENMP, re.compile(r"libgomp([-.]|$)"), "libgomp")
MSVC = Family("msvc", "Microsoft OpenMP", RuntimeKind.OPENMP, re.compile(r"vcomp\d+d?([-.]|$)"), "vcomp14")
OPENBLAS = Family("openblas", "OpenBLAS", RuntimeKind.BLAS, re.compile(r"(lib)?(scipy_)?openblas"), "libopenblas")
MKL = Family("mkl", "MKL", RuntimeKind.BLAS, re.compile(r"(lib)?mkl_rt([-.]|$)"), "mkl")
BLIS = Family("blis", "BLIS", RuntimeKind.BLAS, re.compile(r"(lib)?blis([-.]|$)"), "blis")
FAMILIES = (LLVM, INTEL, GNU, MSVC, OPENBLAS, MKL, BLIS)

# Other packages whose job is to ship a runtime.
RUNTIME_PROVIDERS = frozenset(
    {family.conda_package for family in FAMILIES}
    | {"_openmp_mutex", "openmp", "libgcc", "libgcc-ng", "vc14_runtime", "vs2015_runtime", "openblas", "libblas"}
    | {"libcblas", "liblapack", "liblapacke", "libopenblas-ilp64", "m2w64-gcc-libs", "intel-cmplr-lib-rt"}
)

# Strings that only a runtime's own code holds, so that they betray a statically linked copy too.
MARKERS = {b"__KMP_REGISTERED_LIB_": LLVM.key, b"\nlibgomp: \0": GNU.key}

OPENMP_ENTRY = re.compile(r"_?(__kmpc_|GOMP_|omp_|kmp_|_vcomp_)")
_OPENMP_FORK = ("__kmpc_fork_call", "GOMP_parallel", "GOMP_parallel_start", "_vcomp_fork")

# Weak definitions through which a worker sleeps, wakes or takes tasks. Bound to another copy, they use its tables.
THREAD_CONTROL = re.compile(r"__kmp_(atomic_)?(suspend|resume|execute_tasks|mwait)")

# Libraries that C code opens with RTLD_GLOBAL as soon as their opener is first used, by the opener's stem.
_OPENED_FROM_C = {
    "libmkl_rt": ("libmkl_core", "libiomp5", "libmkl_intel_thread", "libmkl_intel_lp64"),
    "mkl_rt": ("mkl_core", "mkl_intel_thread"),
}

# The environment variable that hides a clash.
MASKING_VARIABLE = "KMP_DUPLICATE_LIB_OK"

_HASH_OR_VERSION = re.compile(r"([-.][0-9a-f]{8,32})+(?=\.|$)|\.(so|dylib|dll|pyd|cpython-|cp3|abi3|pypy|\d).*")


@functools.lru_cache(maxsize=1 << 14)
def stem(path: str) -> str:
    """Return a library's name without folder, version, ABI tag or the hash that a wheel repairer adds."""
    return _HASH_OR_VERSION.sub("", path.replace("\\", "/").rpartition("/")[2].lower())


def is_hashed(path: str) -> bool:
    """Whether a wheel repairer has added a hash to the file's name."""
    return bool(re.search(r"[-.][0-9a-f]{8,32}\.", path))


@functools.lru_cache(maxsize=1 << 14)
def family_by_name(path: str) -> Family | None:
    name = path.rpartition("/")[2].lower()
    return next((family for family in FAMILIES if family.file_name.match(name)), None)


def family_by_content(
    path: str, markers: Collection[str], defines: Callable[[str], bool], *, is_extension: bool
) -> Family | None:
    """Return the runtime whose code a file holds, whatever it is called. A mere forwarder holds none.

    `markers` are the keys of the families whose MARKERS it has, and `defines` tells whether it defines a symbol.
    """
    named = family_by_name(path)
    marked = next((family for family in FAMILIES if family.key in markers), None)
    if marked:
        # LLVM's and Intel's runtimes share their code and its marker, so only the name tells them apart.
        return named if named and named.exclusive and marked.exclusive else marked
    if named is None or is_extension:
        return None
    if named.kind is RuntimeKind.BLAS or any(map(defines, _OPENMP_FORK)):
        return named
    return None


def opens_libraries(opener: str) -> bool:
    return stem(opener) in _OPENED_FROM_C


def opened_by(opener: str, neighbours: Collection[str]) -> Iterator[str]:
    """Yield the file names, among those of its own folder, that a library's C code opens."""
    for wanted in _OPENED_FROM_C.get(stem(opener), ()):
        versions = [name for name in neighbours if stem(name) == wanted and not name.endswith(".a")]
        if versions:
            yield max(versions)


def is_left_to_a_package_manager(path: str) -> bool:
    """Whether a path is that of Homebrew's or MacPorts' OpenMP, which some wheels ask for on purpose."""
    return path.startswith(systems.MACOS_PACKAGE_MANAGERS) and family_by_name(path) is LLVM


def is_static(path: str, own_name: str | None) -> bool:
    """For a file that holds a runtime: whether it is some other library, with the runtime linked in."""
    return not family_by_name(path) and not family_by_name(own_name or "")
