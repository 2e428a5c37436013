"""What Python asks of an extension module, and what its C API can do."""

import re

SYMBOL = re.compile(r"_?Py[A-Z_]")
"""How the names of the C API begin."""

INIT_PREFIXES = ("PyInit_", "PyModExport_", "_cffi_pypyinit_")
"""With a module's name, the function that starts it. The second came in Python 3.15, and the third is PyPy's."""

MODULE_REGISTRATION = frozenset(
    {"PyImport_AddModule", "PyImport_AddModuleObject", "PyImport_AddModuleRef", "PyImport_GetModuleDict"}
    | {"PyImport_Import", "PySys_GetObject"}
)
"""The functions through which C code can reach sys.modules."""
IMPORT_BY_C_STRING = "PyImport_ImportModule"
"""Nearly every extension calls this. It leads to sys.modules only with the string below."""
SYS_MODULES = "sys.modules"
SYS_MODULES_MARKER = b"modules"
IMPORT_CAPSULE = "PyCapsule_Import"

FREE_THREADED_ONLY = frozenset(
    {"_Py_DecRefShared", "_Py_MergeZeroLocalRefcount", "_Py_DecRefSharedDebug", "PyUnstable_Module_SetGIL"}
)
"""Only a build for free-threaded Python calls these."""
DEALLOCATES_INLINE = "_Py_Dealloc"
"""With the GIL, Py_DECREF calls this."""

MYPYC_SUFFIX = "__mypyc"
CYTHON = "cython"
CYTHON_MARKER = b"cython_runtime\0"

_ADDED_OR_REMOVED = """
    _bootlocale _colorize _dummy_thread _hmac _interpchannels _interpqueues _interpreters _ios_support _opcode_metadata
    _pydatetime _pyrepl _remote_debugging _sha2 _sha256 _sha512 _suggestions _sysconfig _types _typing _wmi _zstd
    __main__ aifc annotationlib asynchat asyncore audioop binhex cgi cgitb chunk compression crypt distutils
    dummy_threading formatter graphlib imghdr imp lib2to3 mailcap msilib nis nntplib ossaudiodev parser pipes profiling
    smtpd sndhdr spwd sunau symbol telnetlib test tomllib uu xdrlib zoneinfo
"""
STANDARD_IN_SOME_VERSION = frozenset(_ADDED_OR_REMOVED.split())
"""Standard modules that the Python which runs libclash may not know, since they came or went."""

DLL_NAME = re.compile(r"python3(\d{0,2})(t?)(?:_d)?\.dll")
SHARED_LIBRARY_NAME = re.compile(r"(?:libpython|Python\.framework/Versions/)3\.(\d{1,2})(t?)")
"""Both have the minor version and the free-threading flag as their groups."""

INLINE_IN_HEADERS = frozenset(
    {"Py_XDECREF", "Py_TYPE", "Py_XINCREF", "Py_INCREF", "Py_DECREF", "Py_REFCNT", "Py_SIZE", "Py_IS_TYPE"}
)
"""The headers define these inline, so that a file may hold a copy of its own. They are not calls into Python."""


def is_python_library(name: str) -> bool:
    return bool(DLL_NAME.fullmatch(name.lower()) or SHARED_LIBRARY_NAME.search(name))
