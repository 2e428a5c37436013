"""Symbol names as people read them."""


def demangle(symbol: str) -> str:
    """Return a C++ or Rust symbol as its source spells it, and any other unchanged. An ELF `@VERSION` is kept."""
    if not symbol.startswith(("_Z", "_R", "?")):
        return symbol
    import pycxxfilt  # Slow to import, and most runs print no symbol.

    try:
        return pycxxfilt.demangle(symbol) or symbol
    except ValueError:
        return symbol
