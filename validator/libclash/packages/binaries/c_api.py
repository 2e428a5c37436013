"""What a binary uses of Python's C API, in any of the three formats."""

import functools

from libclash.knowledge import python_api
from libclash.packages.binaries.model import Binary


@functools.lru_cache(maxsize=4096)
def symbols_used(binary: Binary) -> frozenset[str]:
    """Return the symbols that it must find in Python. Where a format names the library, only Python's own counts."""
    names = list(binary.imports)
    for dependency in binary.dependencies:
        if python_api.is_python_library(dependency.name):
            names += dependency.symbols
    return frozenset(name.partition("@")[0] for name in names if python_api.SYMBOL.match(name))


def is_cython(binary: Binary) -> bool:
    return python_api.CYTHON in binary.runtime_markers


def can_reach_sys_modules(binary: Binary) -> bool:
    used = symbols_used(binary)
    if python_api.MODULE_REGISTRATION & used:
        return True
    return python_api.IMPORT_BY_C_STRING in used and python_api.SYS_MODULES in binary.runtime_markers
