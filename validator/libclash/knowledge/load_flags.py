"""The flags of dlopen and LoadLibraryEx, with each system's own numbers."""

from typing import NamedTuple

from libclash.model.platforms import OS


class DlopenFlags(NamedTuple):
    """Named as in <dlfcn.h>. A flag that a system lacks is 0."""

    RTLD_LAZY: int = 0
    RTLD_NOW: int = 0
    RTLD_LOCAL: int = 0
    RTLD_GLOBAL: int = 0
    RTLD_NOLOAD: int = 0
    RTLD_NODELETE: int = 0
    RTLD_DEEPBIND: int = 0


LINUX = DlopenFlags(RTLD_LAZY=1, RTLD_NOW=2, RTLD_NOLOAD=4, RTLD_DEEPBIND=8, RTLD_GLOBAL=0x100, RTLD_NODELETE=0x1000)
MACOS = DlopenFlags(RTLD_LAZY=1, RTLD_NOW=2, RTLD_LOCAL=4, RTLD_GLOBAL=8, RTLD_NOLOAD=0x10, RTLD_NODELETE=0x80)
DLOPEN = {OS.LINUX: LINUX, OS.MACOS: MACOS, OS.WINDOWS: DlopenFlags()}

STANDARD_SEARCH = 0
LOAD_WITH_ALTERED_SEARCH_PATH = 0x8
SEARCH_DLL_LOAD_DIR = 0x100
SEARCH_APPLICATION_DIR = 0x200
SEARCH_USER_DIRS = 0x400
SEARCH_DEFAULT_DIRS = 0x1000
ANY_SEARCH_FLAG = 0x1F00
_PYTHONS_SEARCH = SEARCH_DEFAULT_DIRS | SEARCH_DLL_LOAD_DIR


def of_import(system: OS) -> int:
    """Return the flags with which Python opens an extension module, until `sys.setdlopenflags` changes them."""
    return _PYTHONS_SEARCH if system is OS.WINDOWS else DLOPEN[system].RTLD_NOW


def of_ctypes(system: OS, mode: int | None = None, winmode: int | None = None) -> int:
    """Return the flags with which `ctypes.CDLL` opens a library, given its arguments."""
    if system is OS.WINDOWS:
        return _PYTHONS_SEARCH if winmode is None else winmode
    if mode is None:
        mode = DLOPEN[system].RTLD_LOCAL
    return mode | DLOPEN[system].RTLD_NOW
