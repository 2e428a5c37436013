"""The system that packages are chosen for, as conda's virtual packages. It also decides which wheel tags fit."""

from collections.abc import Mapping

from libclash.model.platforms import OS, Platform, Version, dotted, host_os_version, host_platform, leading_version

_NEWEST = {
    OS.MACOS: {"__osx": "26.0", "__unix": "0"},
    OS.LINUX: {"__glibc": "2.39", "__linux": "6.1", "__unix": "0"},
    OS.WINDOWS: {"__win": "10"},
}
_MUSL = (1, 2)


def virtual_packages(platform: Platform, stated: Mapping[str, str]) -> dict[str, str]:
    """Return the versions that are stated, and for the rest those of an up-to-date machine.

    `__archspec` has the name of a processor in the place of a version.
    """
    return {**_NEWEST[platform.os], "__archspec": _oldest_processor(platform), **stated}


def _oldest_processor(platform: Platform) -> str:
    if platform.machine == "arm64":
        return "m1" if platform.os is OS.MACOS else "aarch64"
    return platform.machine


def os_version(platform: Platform, stated: Mapping[str, str]) -> Version:
    """Return the major and minor version of macOS or the C library: the stated one, else this machine's."""
    if platform.musl or platform.os is OS.WINDOWS:
        return _MUSL if platform.musl else ()
    name = "__osx" if platform.os is OS.MACOS else "__glibc"
    of_host = host_os_version() if platform == host_platform() else None
    version = stated.get(name) or (dotted(of_host) if of_host else _NEWEST[platform.os][name])
    return (*leading_version(version), 0, 0)[:2]


def wheel_machine(platform: Platform) -> str:
    """Return the machine as wheel tags spell it."""
    if platform.os is OS.MACOS:
        return platform.machine
    if platform.os is OS.WINDOWS:
        return {"x86_64": "amd64"}.get(platform.machine, platform.machine)
    return {"arm64": "aarch64", "x86": "i686"}.get(platform.machine, platform.machine)
