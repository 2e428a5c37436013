"""Wheels that are tagged for one platform, and yet hold no native code.

Some are pure Python under a needlessly narrow tag, so that alone is no fault. But most have lost their native code, so
they get less benefit of the doubt.
"""

import re

from libclash.engine.imports.usage import Usage, is_for_users
from libclash.packages.sources.package import Form, Package
from libclash.support import paths

_NATIVE_NAME = re.compile(r"\.(so|pyd|dll|dylib)(\.\d+)*$", re.IGNORECASE)
_NOTHING_TO_USE = re.compile(r"\.dist-info/|\.pyi$|(^|/)py\.typed$")
_OPENS_A_LIBRARY = re.compile(rb"\b(CDLL|cdll\.LoadLibrary|dlopen)\(")
_LOOKS_BESIDE_ITSELF = re.compile(rb"__file__|importlib[._]resources")
_COMPLAINS = re.compile(rb"(?i)(not|fail\w*|unable)\b.{0,40}\b(load|find)\b.{0,60}(lib|native|shared)")
_SMALLEST_PROGRAM = 1 << 20


def is_hollow(package: Package) -> bool:
    """It goes by names alone, because the files may still be being read."""
    return package.form is Form.WHEEL and bool(package.promises) and not any(map(_NATIVE_NAME.search, package.files))


def lacks_extensions(package: Package) -> bool:
    """Whether it is hollow under a tag that only extension modules call for, such as cp312-cp312 or abi3."""
    has_abi_tag = any(not pythons.any_threading for pythons in package.pythons)
    return has_abi_tag and is_hollow(package)


def holds_nothing(package: Package) -> bool:
    """A wheel that only brings its requirements is meant to be empty."""
    return lacks_extensions(package) and not package.requires and all(map(_NOTHING_TO_USE.search, package.files))


def module_wanting_a_library(package: Package, usage: Usage) -> str | None:
    """Return the file that opens a library, if the package looks for one beside itself, and complains without it."""
    if not is_hollow(package) or _may_hold_a_program(package):
        return None
    looking, complaining, opening = (
        list(filter(is_for_users, usage.sources_matching(package, pattern)))
        for pattern in (_LOOKS_BESIDE_ITSELF, _COMPLAINS, _OPENS_A_LIBRARY)
    )
    return opening[0] if looking and complaining and opening else None


def _may_hold_a_program(package: Package) -> bool:
    """A program is reason enough for the tag. A static one is not among the native files, so its size has to tell."""
    if next(package.natives(), None):
        return True
    candidates = (name for name in package.files.values() if "." not in paths.base_name(name))
    return any(package.store.facts(name).size >= _SMALLEST_PROGRAM for name in candidates)
