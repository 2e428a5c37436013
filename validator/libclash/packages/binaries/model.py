"""What a loader needs to know of a binary, as plain values."""

import enum
import functools
import itertools
import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from libclash.model.machine import CpuLevel, Gpu
from libclash.model.platforms import OS, PLATFORMS, Platform, Version

PLATFORM_MACOS = 1
"""Mach-O's number for macOS, as against iOS and its like."""


class MalformedError(ValueError):
    """The bytes break the rules of their format."""


class Role(enum.Enum):
    LIBRARY = enum.auto()
    PROGRAM = enum.auto()


class Signature(enum.Enum):
    ABSENT = enum.auto()
    AD_HOC = enum.auto()
    CERTIFICATE = enum.auto()
    STALE = enum.auto()


class Flaw(enum.Enum):
    """Something in a Mach-O header that newer versions of dyld refuse."""

    DUPLICATE_DYLIB = enum.auto()
    NO_DYLIB = enum.auto()
    NO_UUID = enum.auto()
    DUPLICATE_SEGMENT = enum.auto()
    TEXT_PERMISSIONS = enum.auto()
    DATA_PERMISSIONS = enum.auto()
    DATA_CONST_NOT_READ_ONLY = enum.auto()


class Trait(enum.IntFlag):
    """How a symbol is defined: its binding, its visibility and its type. A plain exported function has none."""

    WEAK = 1
    UNIQUE = 2
    """STB_GNU_UNIQUE: one definition serves the whole process, whatever the scopes."""
    PROTECTED = 4
    """The file's own references never bind elsewhere."""
    DATA = 8
    THREAD_LOCAL = 16
    MUTABLE = 32
    """Data that stays writable once the file is loaded."""
    LOOKED_UP = 64
    """The file's own references go through the loader, so another file's definition can answer them."""


class Names:
    """Symbol names, kept as one string until they are used: most never are, and a string is quick to store."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.joined = "\0".join(names)

    @classmethod
    def from_joined(cls, joined: str) -> "Names":
        return cls([joined])

    def __bool__(self) -> bool:
        return bool(self.joined)

    def __iter__(self) -> Iterator[str]:
        """Yield the names in their order."""
        return iter(self.joined.split("\0") if self.joined else ())

    @functools.cached_property
    def set(self) -> frozenset[str]:
        return frozenset(self)


NO_NAMES = Names()


@dataclass(frozen=True)
class Dependency:
    name: str
    symbols: Names = NO_NAMES
    """What must come from this very library (Mach-O two-level imports, PE imports). A PE ordinal is `#7`."""
    versions: tuple[str, ...] = ()
    """The ELF symbol versions that it must define."""
    weak: bool = False
    """The load goes on without it: a weak dylib, or a delay-loaded DLL."""
    reexported: bool = False
    compatibility: Version = ()


@dataclass(frozen=True)
class Alignment:
    """Of the worst of an ELF file's loadable segments."""

    actual: int
    """The largest page size at which its address and its offset agree."""
    declared: int
    is_as_declared: bool


@dataclass(frozen=True)
class ArrayApi:
    """How a file uses NumPy's C API."""

    knows_second_abi: bool
    is_checked: bool
    """It refuses a NumPy that does not fit, by `import_array` or by Cython's check of sizes."""
    oldest_release: Version | None
    """The first NumPy with the C API that it needs, where that can be read."""
    checks_sizes_first: bool = False
    """Cython's check comes before `import_array`, so it refuses with a ValueError and not an ImportError."""


@dataclass(frozen=True)
class TypeRegistry:
    """How a file uses pybind11's registry of C++ classes. Classes are spelled `space::Name`."""

    key: str
    """Files share a registry if they have the same key."""
    known_types: Names
    """The classes for which it has run-time type information."""
    shared_types: Names
    """The classes that it seems to register for all modules to see."""
    plain_names: Names
    """Its strings that could name a top-level module."""


@dataclass(frozen=True)
class Partners:
    """What ties a file to other packages, beyond its symbols."""

    array_api: ArrayApi | None = None
    type_registry: TypeRegistry | None = None
    uses_c_api_table: bool = False
    """It offers C functions to other extensions, or takes theirs, in the manner of Cython."""
    library_versions: Mapping[str, Version] = field(default_factory=dict)
    """The well-known libraries whose code it holds."""


@dataclass(frozen=True)
class ProcessorUse:
    """What an x86-64 file's code asks of the processor."""

    level: CpuLevel
    """The highest that was seen in its code."""
    example: str
    """An instruction of that level, if one was disassembled."""
    tests_processor: bool
    declared: CpuLevel
    """The level that its ELF note says it needs. glibc refuses the file on a lower one."""


class Reach(enum.StrEnum):
    """Which later GPUs some code runs on. The value is nvcc's suffix, as in sm_90a."""

    USUAL = ""
    FAMILY = "f"
    EXACT = "a"


@dataclass(frozen=True)
class GpuCode:
    gpu: Gpu
    reach: Reach
    ptx_version: Version | None
    """None for machine code."""

    def suits(self, gpu: Gpu) -> bool:
        """Machine code runs within its major version. The driver compiles PTX for any later GPU."""
        if self.reach is Reach.EXACT:
            return gpu == self.gpu
        crosses_majors = self.ptx_version is not None and self.reach is Reach.USUAL
        return gpu >= self.gpu and (crosses_majors or gpu.major == self.gpu.major)

    def __str__(self) -> str:
        name = f"{self.gpu}{self.reach}"
        return name.replace("sm_", "compute_") if self.ptx_version else name


@dataclass(frozen=True)
class CudaUse:
    codes: tuple[GpuCode, ...]
    size: int
    """Of all its GPU code, in bytes."""
    runtime: Version | None
    """The release of the CUDA runtime whose code it holds, where that can be read."""


@dataclass(frozen=True, eq=False)
class Binary:
    """One loadable image. Mach-O symbols lose their leading underscore, so that C names agree across formats."""

    os: OS
    machine: str
    role: Role
    name: str | None = None
    """The install name, the SONAME or the DLL's own name."""
    dependencies: tuple[Dependency, ...] = ()
    rpaths: tuple[str, ...] = ()
    """LC_RPATH or DT_RPATH."""
    exports: Names = NO_NAMES
    """An ELF symbol with a version stands here as `name@VERSION`, and bare too if that version is its default."""
    export_traits: bytes = b""
    """A Trait for each of `exports`, in their order. Empty for PE, which has none."""
    imports: Names = NO_NAMES
    """What is looked up in every visible image: ELF imports (`name` or `name@VERSION`) and Mach-O flat lookups."""
    weak_imports: Names = NO_NAMES
    """ELF lookups that may stay unanswered."""
    lazy_imports: Names = NO_NAMES
    """The imported functions that RTLD_LAZY leaves unbound until they are called."""
    forwards: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """Exports that another library defines, as (library, symbol)."""
    runtime_markers: frozenset[str] = frozenset()
    is_extension: bool = False
    """It exports a Python module's init function."""
    python_modules: tuple[str, ...] = ()
    """Dotted names in an extension's strings: the modules that its C code may import."""
    partners: Partners = Partners()
    cuda: CudaUse | None = None

    # ELF
    data_sizes: bytes = b""
    """The size of each export with Trait.DATA, in their order, as little-endian numbers of four bytes."""
    small_values: Mapping[str, int] = field(default_factory=dict)
    """The first value of each GNU-unique variable that is too small to be a pointer, unless that is zero."""
    runpaths: tuple[str, ...] | None = None
    unversioned: Names = NO_NAMES
    """In a file with versions, the exports that have none and so answer a request for any."""
    versions: frozenset[str] = frozenset()
    symbolic: bool = False
    """DF_SYMBOLIC: the loader looks in the file itself first."""
    alignment: Alignment | None = None
    executable_stack: bool = False
    static_tls: int = 0
    """The bytes of its own thread-local storage that it reaches by the initial-exec model."""
    descriptor_tls: int = 0
    """The same for TLS descriptors, arm64's default, which glibc serves from the static reserve if they fit."""
    processor: ProcessorUse | None = None
    """Read for x86-64 only."""
    opened_by_name: tuple[str, ...] = ()
    """The libraries that its code is known to open at its first use."""

    # Mach-O
    minimum_os: Version | None = None
    sdk: Version | None = None
    apple_platform: int = PLATFORM_MACOS
    is_bundle: bool = False
    """MH_BUNDLE: it can be opened, but not linked to."""
    flaws: frozenset[Flaw] = frozenset()
    flat_namespace: bool = False
    answers_weak_lookups: bool = False
    """MH_WEAK_DEFINES: dyld searches only such files for a weak definition."""
    compatibility: Version = ()
    signature: Signature = Signature.ABSENT
    weak_lookups: Names = NO_NAMES
    objc_classes: tuple[str, ...] = ()
    metallibs: tuple[str, ...] = ()

    # PE
    linker_version: Version | None = None
    file_version: Version | None = None

    @property
    def is_library(self) -> bool:
        return self.role is Role.LIBRARY

    @property
    def is_for_other_apple_system(self) -> bool:
        return self.apple_platform != PLATFORM_MACOS

    @property
    def for_any_version(self) -> Names:
        """The ELF definitions that glibc takes for a request of any version."""
        return self.unversioned if self.versions else self.exports

    def exports_with(self, traits: Trait) -> Names:
        """Return the exports that have any of these traits."""
        mask = int(traits)
        has_trait = bytes(bool(own & mask) for own in range(256))
        chosen = self.export_traits.translate(has_trait)
        return Names(itertools.compress(self.exports, chosen)) if 1 in chosen else NO_NAMES

    @functools.cached_property
    def own_lookups(self) -> Names:
        """The definitions that the file itself asks the loader for, weak lookups aside."""
        return self.exports_with(Trait.LOOKED_UP)

    @functools.cached_property
    def unique_definitions(self) -> Names:
        return self.exports_with(Trait.UNIQUE)

    @functools.cached_property
    def mutable_data(self) -> Names:
        return self.exports_with(Trait.MUTABLE)

    @functools.cached_property
    def size_of_data(self) -> dict[str, int]:
        sizes = (size for (size,) in struct.iter_unpack("<I", self.data_sizes))
        return dict(zip(self.exports_with(Trait.DATA), sizes, strict=False))

    @functools.cached_property
    def weak_definitions(self) -> Names:
        return self.exports_with(Trait.WEAK)


@dataclass(frozen=True)
class Native:
    """A file whose first bytes say that it is native code."""

    slices: tuple[Binary, ...] = ()
    error: str | None = None
    metallib_os: Version | None = None

    def slice_for(self, system: OS, machine: str) -> Binary | None:
        for binary in self.slices:
            if binary.os is system and binary.machine == machine and not binary.is_for_other_apple_system:
                return binary
        return None

    def platforms(self) -> list[Platform]:
        """Return the platforms that it has code for, as far as the file alone tells."""
        found = []
        for binary in self.slices:
            musl = any(needed.name.startswith(("libc.musl", "ld-musl")) for needed in binary.dependencies)
            platform = Platform(binary.os, binary.machine, musl)
            if platform in PLATFORMS.values() and not binary.is_for_other_apple_system:
                found.append(platform)
        return found


def has_module_init(exports: Iterable[str]) -> bool:
    """Whether a file with these exports is a Python extension module."""
    return any(name.startswith("PyInit_") for name in exports)
