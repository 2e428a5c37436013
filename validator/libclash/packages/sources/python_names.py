"""Telling the Python from the name of an extension module, a DLL or a folder."""

import re

from libclash.model.pythons import Implementation, Interpreter

_IN_FILE_NAME = re.compile(r"(\.cpython-|\.cp|\.pypy|^python)3(\d{1,2})(t?)[dm]*(?:-.*\.(?:so|pyd)|\.dll)$")
_IN_SITE_PACKAGES = re.compile(r"(python|pypy)3\.(\d{1,2})(t?)")


def python_of_file(file_name: str) -> Interpreter | None:
    """Return the Python in a name such as `_core.cpython-313t-darwin.so` or `python311.dll`."""
    return _interpreter(_IN_FILE_NAME.search(file_name))


def python_of_site_packages(folder: str) -> Interpreter | None:
    """Return the Python in a path such as `lib/python3.11/site-packages`."""
    return _interpreter(_IN_SITE_PACKAGES.search(folder))


def _interpreter(match: re.Match[str] | None) -> Interpreter | None:
    if match is None:
        return None
    kind, minor, threading = match.groups()
    implementation = Implementation.PYPY if "pypy" in kind else Implementation.CPYTHON
    return Interpreter((3, int(minor)), implementation, free_threaded=bool(threading))
