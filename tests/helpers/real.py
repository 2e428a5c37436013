"""Real packages, environments and tools, fetched on first use and kept between runs."""

import asyncio
import contextlib
import functools
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import filelock
import rattler
import uv

from libclash.installs.resolve import conda
from libclash.model.platforms import host_platform

CACHE = Path(os.environ.get("LIBCLASH_TEST_CACHE", Path.home() / ".cache" / "libclash-tests"))
MKL_NUMPY = ("python=3.11", "numpy", "libblas * *mkl")


@contextlib.contextmanager
def once(kind, *key):
    """Yield a folder and whether it still has to be filled. Test processes take turns."""
    folder = CACHE / kind / hashlib.sha256(repr(key).encode()).hexdigest()[:12]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_suffix(".lock")):
        done = folder.with_suffix(".done")
        if not done.exists():
            shutil.rmtree(folder, ignore_errors=True)
        yield folder, not done.exists()
        done.touch()


def _install_conda(specs, prefix):
    records = conda.solve(specs, (), host_platform())
    asyncio.run(rattler.install(records, prefix, cache_dir=CACHE / "pkgs", show_progress=False))
    return prefix


def conda_prefix(*specs, pip=(), at=None):
    """A conda-forge prefix, with `pip` packages on top. Shared and read-only, unless it is made `at` a path."""
    with contextlib.nullcontext((at, True)) if at else once("conda", specs, pip) as (prefix, empty):
        if empty:
            _install_conda(specs, prefix)
            pip_install(prefix, *pip)
    return prefix


def venv(*requirements, at=None):
    """A venv of this Python. Shared and read-only, unless it is made `at` a path."""
    with contextlib.nullcontext((at, True)) if at else once("venv", requirements, sys.base_prefix) as (prefix, empty):
        if empty:
            subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
            pip_install(prefix, *requirements)
    return prefix


def pip_install(prefix, *requirements):
    if requirements:
        command = [uv.find_uv_bin(), "pip", "install", "--quiet", "--python", prefix / "bin/python"]
        subprocess.run([*command, "--cache-dir", CACHE / "uv", *requirements], check=True)


def wheel(file_name, python="3.11"):
    """The wheel of exactly this name, from the package index."""
    name, version, *_, platforms = file_name.removesuffix(".whl").split("-")
    with once("wheels", file_name) as (folder, empty):
        if empty:
            command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
            command += [f"--platform={tag}" for tag in platforms.split(".")]
            subprocess.run([*command, "--python-version", python, "-d", folder, f"{name}=={version}"], check=True)
        assert (folder / file_name).exists()
    return folder / file_name


_TOOL_PACKAGES = {"ld64.lld": "lld", "lld-link": "lld", "ld.lld": "lld"}


@functools.cache
def tool(name, package=None):
    """A program from PATH, or else from its conda-forge package."""
    package = package or _TOOL_PACKAGES.get(name, "llvm-tools" if name.startswith("llvm-") else name)
    return shutil.which(name) or str(conda_prefix(package) / "bin" / name)
