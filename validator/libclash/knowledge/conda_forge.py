"""What is known of conda-forge's own conventions."""

import re

from libclash.knowledge import systems

_TOOLCHAIN_RUNTIMES = re.compile(
    r"lib(gcc|stdcxx|gfortran|cxx|gomp|flang|winpthread)(-ng|\d*)|_openmp_mutex|llvm-openmp|intel-openmp"
    r"|vc|vc14_runtime|vcomp14|vs20\d\d_runtime|ucrt|m2w64-gcc-libs.*"
)
"""A compiler's run_exports add these to every package that it builds, and pin them."""

COMPILERS = re.compile(r"(gcc|gxx|gfortran|clang|clangxx|binutils)(_impl)?_[\w-]+")

INTERPRETERS = frozenset({"python", "python_abi", "cpython", "pypy", "r-base", "perl", "ruby", "nodejs", "openjdk"})
"""A package needs these to run its modules, whether or not it links to them."""

# Parts of glibc that a wheel may not count on, and OpenGL, which came with the driver until conda-forge packaged it.
_ALSO_THE_SYSTEMS = re.compile(r"lib(crypt|thread_db)\.so\.1|lib(GL|EGL|GLX|OpenGL|GLESv2|GLdispatch)\.so\.\d")


def is_left_to_the_system(name: str) -> bool:
    """Whether a Linux library comes from outside a conda environment: the C library's own files, and drivers."""
    return any(pattern.fullmatch(name) for pattern in (systems.GLIBC, systems.DRIVERS, _ALSO_THE_SYSTEMS))


def is_toolchain_runtime(package_name: str) -> bool:
    return bool(_TOOLCHAIN_RUNTIMES.fullmatch(package_name))
