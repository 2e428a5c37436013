"""Platforms, under conda's names."""

import enum
import functools
import os
import platform
import sys
import sysconfig
from dataclasses import dataclass

from libclash.support.errors import UsageError, suggestion

Version = tuple[int, ...]


class OS(enum.StrEnum):
    LINUX = "linux"
    MACOS = "osx"
    WINDOWS = "win"


_MACHINE_ALIASES = {"amd64": "x86_64", "aarch64": "arm64", "i386": "x86", "i686": "x86", "armv8l": "armv7l"}
_CONDA_MACHINES = {"x86_64": "64", "x86": "32"}
_LINUX_MACHINES = ("x86_64", "arm64", "x86", "ppc64le", "ppc64", "s390x", "armv7l", "riscv64", "loongarch64")


@dataclass(frozen=True, order=True)
class Platform:
    os: OS
    machine: str
    musl: bool = False

    @property
    def subdir(self) -> str:
        """conda's name, which does not tell the C library."""
        if self.os is OS.LINUX and self.machine == "arm64":
            return "linux-aarch64"
        return f"{self.os}-{_CONDA_MACHINES.get(self.machine, self.machine)}"

    def __str__(self) -> str:
        return self.subdir + ("-musl" if self.musl else "")


_LINUX = [Platform(OS.LINUX, machine, musl) for machine in _LINUX_MACHINES for musl in (False, True)]
_OTHERS = [Platform(system, machine) for system in (OS.MACOS, OS.WINDOWS) for machine in ("x86_64", "arm64")]
PLATFORMS = {str(known): known for known in (*_LINUX, *_OTHERS, Platform(OS.WINDOWS, "x86"))}


def machine_name(spelling: str) -> str:
    return _MACHINE_ALIASES.get(spelling.lower(), spelling.lower())


def parse_platform(name: str) -> Platform:
    try:
        return PLATFORMS[name.strip().lower().replace("_", "-")]
    except KeyError:
        hint = suggestion(name, PLATFORMS) or " Use conda's names, such as linux-64, osx-arm64 or win-64."
        raise UsageError(f"unknown platform '{name}'.{hint}") from None


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


def leading_version(text: str) -> Version:
    """Return the numbers that a version string starts with: (2, 17) for '2.17.rc1'."""
    numbers = []
    for part in text.split("."):
        if not part.isdecimal() or len(part) > 9:
            break
        numbers.append(int(part))
    return tuple(numbers)


@functools.cache
def host_platform() -> Platform:
    system = {"darwin": OS.MACOS, "win32": OS.WINDOWS}.get(sys.platform, OS.LINUX)
    musl = system is OS.LINUX and "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or "")
    return Platform(system, machine_name(platform.machine()), musl)


@functools.cache
def host_os_version() -> Version | None:
    """The macOS or glibc version of this machine."""
    if sys.platform == "darwin":
        return leading_version(platform.mac_ver()[0])[:2] or None
    if sys.platform == "win32" or host_platform().musl:
        return None
    try:
        return leading_version((os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2]) or None
    except (ValueError, OSError):
        return None
