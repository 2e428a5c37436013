"""Small projects and recipes around one OpenMP extension, `spin`."""

import os
from pathlib import Path

from helpers import real
from helpers.packages import SPIN_SOURCE

REPOSITORY = Path(__file__).parents[2]
_PROJECT = '[build-system]\nrequires = ["{}"]\nbuild-backend = "{}"\n[project]\nname = "spin"\nversion = "1.0"\n'
_SOURCES = {"spin.c": SPIN_SOURCE, "spin/__init__.py": "from ._spin import work\n"}

BACKENDS = {
    "setuptools": _SOURCES
    | {
        "pyproject.toml": _PROJECT.format("setuptools", "setuptools.build_meta"),
        "setup.py": """
from setuptools import Extension, setup
spin = Extension("spin._spin", ["spin.c"], extra_compile_args=["-fopenmp"], extra_link_args=["-fopenmp"])
setup(packages=["spin"], ext_modules=[spin])
""",
    },
    "cmake": _SOURCES
    | {
        "pyproject.toml": _PROJECT.format("scikit-build-core", "scikit_build_core.build"),
        "CMakeLists.txt": """
cmake_minimum_required(VERSION 3.20)
project(spin C)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(OpenMP REQUIRED)
python_add_library(_spin MODULE spin.c WITH_SOABI)
target_link_libraries(_spin PRIVATE OpenMP::OpenMP_C)
install(TARGETS _spin DESTINATION spin)
""",
    },
    "meson": _SOURCES
    | {
        "pyproject.toml": _PROJECT.format("meson-python", "mesonpy"),
        "meson.build": """
project('spin', 'c')
python = import('python').find_installation(pure: false)
python.extension_module('_spin', 'spin.c', dependencies: dependency('openmp'), install: true, subdir: 'spin')
python.install_sources('spin/__init__.py', subdir: 'spin')
""",
    },
}
PURE = {"pyproject.toml": _PROJECT.format("flit-core", "flit_core.buildapi") + 'description = "x"\n', "spin.py": ""}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def builders():
    """The folder of conda-build, rattler-build and conda-smithy."""
    return real.conda_prefix("conda-build", "conda-smithy") / "bin"


def with_builders():
    return {"PATH": f"{builders()}{os.pathsep}{os.environ['PATH']}"}
