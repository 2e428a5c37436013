"""What a binary's constant strings tell of the partners that it was built against, and of the libraries within it."""

import re
from typing import NamedTuple

from libclash.model.platforms import Version

ARRAY_PACKAGE = "numpy"
ARRAY_TITLE = "NumPy"
ARRAY_CAPSULE = b"_ARRAY_API\0"
"""The attribute through which all C code reaches NumPy."""
ARRAY_CORE_1 = b"numpy.core"
ARRAY_CORE_2 = b"numpy._core"
"""Only code that is ready for NumPy 2 knows this name."""
ARRAY_IMPORT_CHECK = b"module compiled against ABI version"
"""A message of `import_array`. pybind11 and rust-numpy do without it, and reach NumPy only at the first array."""
BOOST_MODULE_START = ("5boost6python6detail11init_module", "init_module@detail@python@boost")
"""The function through which a Boost.Python module starts, as Itanium's and Microsoft's compilers spell it."""
ARRAY_CYTHON_TYPE = b"flatiter\0"
ARRAY_CYTHON_MARKS = (b"size changed, may indicate binary incompatibility", b"numpy.core.umath failed to import")
"""With these three, a module has `cimport numpy` from NumPy 1. It checks the size of `dtype` as it starts.

Before Cython 3 it need not call `import_array`, and then it does not name the capsule.
"""
ARRAY_AUTOMATIC_IMPORT = b"auto-generated because you didn't call"
"""Cython 3 calls `import_array` for a module that does not, and before it checks any size."""
ARRAY_API_RELEASE = re.compile(rb"C-API version 0x%x \(NumPy (\d)\.(\d{1,2})\)")
ARRAY_ABI_BREAK = (2, 0)
ARRAY_API_RELEASES: dict[int, Version] = {
    0x0A: (1, 10),
    0x0B: (1, 13),
    0x0C: (1, 14),
    0x0D: (1, 16),
    0x0E: (1, 20),
    0x0F: (1, 22),
    0x10: (1, 23),
    0x11: (1, 25),
    0x12: (2, 0),
    0x13: (2, 1),
    0x14: (2, 3),
}
"""The first release with each version of the C API, as numpyconfig.h lists them."""

TYPE_REGISTRY_PREFIX = b"__pybind11_internals_v"
"""Modules with the same key share one registry of C++ types."""
TYPE_REGISTRATION = b'" is already registered!'
"""Only a module that registers a class holds this message."""

_FIRST_REGISTRY_OF_PYBIND11_3 = 7

MAKES_MODULE = "PyImport_AddModule"
COMMON_MODULES = {"pybind11_abseil.status": "StatusCode"}
"""Modules that a library of bindings makes at run time within whichever extension comes first, each with a class in it.

A later extension defines the class again, unless it finds the same C++ type in its own registry.
"""

C_API_TABLE = b"__pyx_capi__"
"""The attribute through which one extension takes C functions from a Cython module."""


class VersionString(NamedTuple):
    library: str
    marker: bytes
    """A string that only the library's own code holds."""
    version: re.Pattern[bytes]
    """Its groups are the numbers that must be equal for two copies to agree on their structures."""


VERSION_STRINGS = (
    VersionString(
        "libxml2", b"Extra content at the end of the document", re.compile(rb"\0(2)([01]\d)[012]\d(?:-GIT[\w.-]*)?\0")
    ),
    VersionString("GEOS", b"-CAPI-1.", re.compile(rb"\0(3)\.(\d{1,2})\.\w{1,8}-CAPI-1\.")),
    VersionString("HDF5", b"HDF5 library version: ", re.compile(rb"HDF5 library version: (\d)\.(\d{1,2})\.")),
    VersionString("OpenSSL", b"OPENSSLDIR: ", re.compile(rb"OpenSSL (\d)\.(\d{1,2})\.\d{1,2}[a-z]{0,2} +\d")),
    VersionString("zlib", b" Mark Adler ", re.compile(rb"flate (1)\.(\d)[\w.-]{0,20} Copyright")),
)


class PluginHost(NamedTuple):
    """A library that loads plugins from wherever the process's environment says."""

    title: str
    core: re.Pattern[str]
    """The name of its main file. Copies take each other's plugins if they have the same first group."""
    variables: tuple[str, ...]
    plugin_folder: str


PLUGIN_HOSTS = (
    PluginHost(
        "Qt",
        re.compile(r"(?:lib)?(Qt\d?)Core(?:[-.]|$)"),
        ("QT_QPA_PLATFORM_PLUGIN_PATH", "QT_PLUGIN_PATH"),
        "platforms",
    ),
)

SELF_CONTAINED = frozenset({"libquadmath", "libgfortran", "libgcc_s", "libgomp", "libz", "libbz2", "liblzma"})
"""Libraries whose callers do not hand its objects to each other, so that each may have a copy of its own."""

HANDED_OVER = frozenset({"libxml2", "GEOS", "HDF5"})
"""Libraries whose objects extensions pass to each other through their C APIs."""


def plugin_host_of(path: str) -> tuple[PluginHost, str] | None:
    """Return the toolkit whose main file this is, with its generation."""
    name = path.rpartition("/")[2]
    for host in PLUGIN_HOSTS:
        core = host.core.match(name)
        if core:
            return host, core[1]
    return None


def module_local_flag(registry_key: str) -> int:
    """Return the bit for `module_local` in pybind11's `type_record`. Release 3 dropped the flag before it."""
    version = re.search(r"_v(\d+)", registry_key)
    return 0x08 if version and int(version[1]) >= _FIRST_REGISTRY_OF_PYBIND11_3 else 0x10
