"""The symbols of Linux's C libraries, for judging a machine whose own cannot be read."""

import functools
import re
from pathlib import Path

_RESERVED = re.compile(r"_[_A-Z]|_(dl|nss|nl|obstack|pthread|thread_db|rtld|libc|sys|res)_")
"""Names that belong to the C library, the compiler's runtime or the C++ library."""
_FLOAT_TYPE = re.compile(r"f(32|64|128)x?(?=_r$|_l$|$)")
_IN_PYTHON = re.compile(r"(in|de)flate|(un)?compress|crc32|adler32|gz[a-z]|zlib|zError|get_crc_table|XML_|crypt")
"""Some distributions link Python to zlib, expat and libcrypt, which then answer every extension."""


def listed_name(symbol: str) -> str | None:
    """Return the name under which c_library_symbols.txt lists a symbol, or None for a reserved one."""
    if _RESERVED.match(symbol):
        return None
    return _FLOAT_TYPE.sub("", symbol)


def may_define(symbol: str) -> bool:
    """Whether glibc, musl, the C++ runtime or what Python links to can define a symbol without a version."""
    name = listed_name(symbol)
    return name is None or name in _listed() or bool(_IN_PYTHON.match(symbol))


@functools.cache
def _listed() -> frozenset[str]:
    """The exports of glibc 2.36 and musl 1.2.3, and what musl has added since.

    A file that was linked to a later glibc asks for its additions by version, so they need no place here.
    """
    return frozenset(Path(__file__).with_name("c_library_symbols.txt").read_text(encoding="ascii").split())
