"""Symbol names as people read them."""

import functools
from collections.abc import Callable


def demangle(symbol: str) -> str:
    """Return a C++ or Rust symbol as its source spells it, and any other unchanged. An ELF `@VERSION` is kept."""
    if not symbol.startswith(("_Z", "_R", "?")):
        return symbol
    try:
        return _demangler()(symbol) or symbol
    except ValueError:
        return symbol


@functools.cache
def _demangler() -> Callable[[str], str | None]:
    try:
        import pycxxfilt  # Slow to import, and most runs print no symbol.
    except ImportError:  # The conda package does not require it.
        return by_cxx_runtime
    return pycxxfilt.demangle


def by_cxx_runtime(symbol: str) -> str | None:
    """Demangle with this machine's C++ library, which knows neither Microsoft's names nor Rust's new ones."""
    import ctypes

    name, at, version = symbol.partition("@")
    for library in ("libstdc++.so.6", "libc++.1.dylib"):
        try:
            function = ctypes.CDLL(library)["__cxa_demangle"]
        except (OSError, AttributeError):
            continue
        function.restype = ctypes.c_void_p
        address = function(name.encode(), None, None, None)
        if address:
            text = ctypes.string_at(address).decode(errors="replace")
            ctypes.CDLL(None).free(ctypes.c_void_p(address))
            return text + at + version
    return None
