"""What is known of conda-forge's own conventions."""

import re

TOOLCHAIN_RUNTIMES = re.compile(
    r"lib(gcc|stdcxx|gfortran|cxx|gomp|flang|winpthread)(-ng|\d*)|_openmp_mutex|llvm-openmp|intel-openmp"
    r"|vc|vc14_runtime|vcomp14|vs20\d\d_runtime|ucrt|m2w64-gcc-libs.*"
)
"""A compiler's run_exports add these to every package that it builds, and pin them."""

INTERPRETERS = frozenset({"python", "python_abi", "cpython", "pypy", "r-base", "perl", "ruby", "nodejs", "openjdk"})
"""A package needs these to run its modules, whether or not it links to them."""

LEFT_TO_THE_SYSTEM = re.compile(r"lib(GL|EGL|GLX|OpenGL|GLESv2|GLdispatch)\.so\.\d")
"""Beside the C library and the drivers: OpenGL, which came with the graphics driver until conda-forge packaged it."""
