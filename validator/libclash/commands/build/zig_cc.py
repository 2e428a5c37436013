"""A script that stands in for Apple's clang: zig_cc.py ZIG TARGET PREFIX HEADER_PATH cc|c++ ARGUMENT..."""

import os
import sys
from collections.abc import Sequence

_OPENMP = ("-fopenmp", "-fopenmp=libomp", "-lomp", "-lgomp")
_DROPPED_WITH_VALUE = ("-arch", "-isysroot")
# The target is in the triple, zig's linker does not know the rest, and this machine's folders are the wrong ones.
_DROPPED = ("-mmacosx-version-min=", "-Wl,-search_paths_first", "-I/usr/include", "-L/usr/lib", "-L/usr/local/lib")
_NOT_LINKING = ("-c", "-E", "-S", "-M", "-MM", "--version", "-dumpversion", "-dumpmachine", "-fsyntax-only")


def translate(arguments: Sequence[str], prefix: str) -> list[str]:
    """Return the arguments for Apple's clang as zig takes them."""
    kept: list[str] = []
    words = iter(arguments)
    for word in words:
        if word in _DROPPED_WITH_VALUE:
            next(words, None)
        elif word in _OPENMP:
            if kept and kept[-1] in ("-Xclang", "-Xpreprocessor"):
                kept.pop()
        elif word in ("-bundle", "-dynamiclib"):
            kept.append("-shared")
        elif not word.startswith(_DROPPED):
            kept.append(word)
    linking = not any(word in _NOT_LINKING for word in arguments) and list(arguments) != ["-v"]
    if any(word in _OPENMP for word in arguments):
        kept += ["-Xclang", "-fopenmp"]
        if linking:
            kept.append(f"{prefix}/lib/libomp.dylib")
    if linking:
        kept.append("-Wl,-headerpad_max_install_names")
    return kept


def main() -> None:
    zig, target, prefix, header_path, driver, *arguments = sys.argv[1:]
    # Without -O, zig turns on a sanitizer that traps.
    fixed = ["-target", target, "-fno-sanitize=undefined", "-idirafter", f"{prefix}/include"]
    fixed += [f"-I{folder}" for folder in header_path.split(os.pathsep) if os.path.isdir(folder)]
    os.execv(zig, [zig, driver, *fixed, *translate(arguments, prefix)])


if __name__ == "__main__":
    main()
