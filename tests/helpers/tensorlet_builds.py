"""Builds of native/, and ways to run Python against one.

tensorlet is never imported into the test process: a build may need a sanitizer loaded first, or may crash.
"""

import os
import subprocess
import sys
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from helpers import real

ROOT = Path(__file__).parents[2]
FAKE_METAL = ROOT / "tests/tensorlet/fake_metal"
SANITIZE = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all", "-O1", "-g1")


def run(*command, environment=None, cwd=None):
    """The output of a command that must succeed."""
    done = subprocess.run(
        [str(word) for word in command],
        env=os.environ | (environment or {}),
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1200,
    )
    assert done.returncode == 0, f"exit {done.returncode}:\n{done.stdout[-8000:]}"
    return done.stdout


@dataclass
class Build:
    site: Path
    environment: dict = field(default_factory=dict)

    @property
    def extension(self):
        return self.site / "tensorlet/_core.abi3.so"

    def python(self, *arguments, **variables):
        environment = {"PYTHONPATH": str(self.site), "OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive"}
        return run(sys.executable, *arguments, environment=environment | self.environment | variables)


def build(folder, **defines):
    """Make the wheel through its own backend, and unpack it."""
    tools = real.venv("scikit-build-core", "build", "cmake", "ninja") / "bin"
    command = [tools / "python", "-m", "build", "--wheel", "--no-isolation", "-o", folder, ROOT / "native"]
    command += [f"-Ccmake.define.{name}={value}" for name, value in defines.items()]
    run(*command, "-Cinstall.strip=false", environment={"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"})
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return Build(folder / "site")


def build_sanitized(folder):
    """Under AddressSanitizer and UBSan, with a stand-in for Metal that runs the shipped kernels on the CPU."""
    stand_in = folder / "libfake_metal.so"
    site = build(
        folder,
        CMAKE_C_COMPILER="gcc",
        CMAKE_C_FLAGS_RELEASE=" ".join((*SANITIZE, "-Werror")),
        TENSORLET_METAL_STAND_IN=stand_in,
    ).site
    command = ["g++", "-std=c++17", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-Wno-attributes", *SANITIZE]
    run(*command, "-I", FAKE_METAL, "-I", site / "tensorlet", *FAKE_METAL.glob("*.cpp"), "-o", stand_in)
    environment = {
        "LD_PRELOAD": run("gcc", "-print-file-name=libasan.so").strip(),
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",  # Python itself leaks at exit.
        "FAKE_METAL": str(stand_in),
    }
    return Build(site, environment)
