"""Real loaders other than this machine's own: musl, glibc for aarch64 under qemu, and Windows under Wine."""

import asyncio
import contextlib
import functools
import os
import shutil
import subprocess
import sys

import filelock
import rattler
import uv

from helpers import real
from libclash.installs.resolve import conda
from libclash.model.platforms import parse_platform

_SECONDS = 120
_MEMORY_LIMIT = ("prlimit", f"--data={4 << 30}")
_WHEEL_PLACES = {
    "linux-aarch64": ("aarch64-manylinux_2_28", "lib/python3.11/site-packages"),
    "win-64": ("x86_64-pc-windows-msvc", "Lib/site-packages"),
}
_NO_DOWNLOADS = "mscoree=;mshtml=;winemenubuilder.exe=d"
"""Without the first two, Wine offers to fetch Mono and Gecko."""


def debian_program(name, package):
    path = shutil.which(name)
    assert path, f"{name} is not installed: it is in the Debian package {package}"
    return path


def run(command, folder, env=None):
    return subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=_SECONDS,
    )


def foreign_prefix(platform, *specs, pip=()):
    """A conda-forge prefix with Python 3.11 for another platform, with `pip` packages on top. Shared and read-only."""
    with real.once("conda", platform, specs, pip) as (prefix, empty):
        if empty:
            records = conda.solve(("python=3.11", *specs), (), parse_platform(platform))
            options = {"cache_dir": real.CACHE / "pkgs", "platform": rattler.Subdir(platform), "show_progress": False}
            asyncio.run(rattler.install(records, prefix, **options))
        if empty and pip:
            uv_platform, site = _WHEEL_PLACES[platform]
            command = [uv.find_uv_bin(), "pip", "install", "--quiet", "--no-build", "--cache-dir", real.CACHE / "uv"]
            command += ["--python", sys.executable, "--python-version", "3.11", "--python-platform", uv_platform]
            subprocess.run([*command, "--target", prefix / site, *pip], check=True)
    return prefix


def own_python(code, folder, *arguments):
    """Run Python code in a folder. The functions below make others like this one."""
    return run([sys.executable, "-B", "-c", code, *arguments], folder)


def aarch64_prefix(pip=()):
    return foreign_prefix("linux-aarch64", "sysroot_linux-aarch64>=2.34", pip=pip)


@functools.cache
def aarch64_python(prefix=None):
    prefix = prefix or aarch64_prefix()
    qemu = [debian_program("qemu-aarch64", "qemu-user"), "-L", prefix / "aarch64-conda-linux-gnu/sysroot"]

    def python(code, folder, *arguments):
        return run([*_MEMORY_LIMIT, *qemu, prefix / "bin/python3.11", "-B", "-c", code, *arguments], folder)

    return python


@contextlib.contextmanager
def windows_python(prefix=None):
    """Yield a function that runs code in a Python for Windows: this one, or conda-forge's under Wine."""
    if sys.platform == "win32":
        yield own_python
        return
    program = (prefix or foreign_prefix("win-64")) / "python.exe"
    wine = [*_MEMORY_LIMIT, debian_program("wine", "wine")]
    home = real.CACHE / "wine"
    home.mkdir(exist_ok=True)
    env = os.environ | {"WINEPREFIX": str(home), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": _NO_DOWNLOADS, "DISPLAY": ""}

    def quietly(*command):
        # Wine's services outlive the command, and would hold a pipe open.
        subprocess.run(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=_SECONDS)

    def python(code, folder, *arguments):
        return run([*wine, program, "-B", "-c", code, *arguments], folder, env)

    with filelock.FileLock(home.with_suffix(".lock")):
        quietly("wineserver", f"--persistent={_SECONDS}")
        try:
            quietly(*wine, "winecfg", "-v", "win10")
            yield python
        finally:
            quietly("wineserver", "--kill")  # The server of this WINEPREFIX alone.
