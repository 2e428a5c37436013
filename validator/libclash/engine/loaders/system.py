"""The machine that a prefix is judged on: this one, or the least that the platform tag promises."""

import functools
import os
import re
import struct
from dataclasses import dataclass
from pathlib import Path

from libclash.knowledge import macos, systems
from libclash.model.platforms import OS, Platform, Version, host_os_version

_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_CACHE_HEADER_SIZE = 48
_CACHE_ENTRY = struct.Struct("=4xII4xQ")
_MULTIARCH = {"x86_64": "x86_64", "arm64": "aarch64", "x86": "i386", "ppc64le": "powerpc64le"}


@dataclass(frozen=True)
class System:
    platform: Platform
    on_host: bool
    outside: frozenset[str] = frozenset()
    """Files outside the prefix that the user says are there."""

    @property
    def version(self) -> Version | None:
        """The macOS or glibc version, if a real machine is judged."""
        return host_os_version() if self.on_host else None

    def promises(self, name: str) -> bool:
        """Whether every machine of the platform has a library of this name, or a driver brings it."""
        if self.platform.os is OS.MACOS:
            return macos.may_ship(name)
        if self.platform.os is OS.WINDOWS:
            name = name.lower()
            if name in systems.WINDOWS_SYSTEM or name.startswith(systems.WINDOWS_API_SETS):
                return True
            return bool(systems.WINDOWS_REDISTRIBUTABLE.fullmatch(name) or systems.DRIVERS.fullmatch(name))
        others = systems.MUSLLINUX if self.platform.musl else systems.MANYLINUX
        return self.is_c_runtime(name) or name in others or bool(systems.DRIVERS.fullmatch(name))

    def is_c_runtime(self, name: str) -> bool:
        if self.platform.musl:
            return bool(systems.MUSL.fullmatch(name))
        return bool(systems.GLIBC.fullmatch(name) or systems.CXX_RUNTIME.fullmatch(name))

    def linux_candidates(self, name: str) -> list[str]:
        """Return where this machine's loader looks last: its cache, then its default folders."""
        if not self.on_host:
            return []
        triplet = f"{_MULTIARCH.get(self.platform.machine, self.platform.machine)}-linux-gnu"
        folders = [f"/lib/{triplet}", f"/usr/lib/{triplet}", "/lib64", "/usr/lib64", "/lib", "/usr/lib"]
        if self.platform.musl:
            folders = ["/lib", "/usr/local/lib", "/usr/lib"]
        return [*_loader_cache().get(name, ()), *(f"{folder}/{name}" for folder in folders)]

    def library_path(self) -> list[str]:
        """Return the folders of LD_LIBRARY_PATH or DYLD_LIBRARY_PATH, if a real machine is judged."""
        return self._folders_in("DYLD_LIBRARY_PATH" if self.platform.os is OS.MACOS else "LD_LIBRARY_PATH")

    def fallback_library_path(self) -> list[str]:
        return self._folders_in("DYLD_FALLBACK_LIBRARY_PATH")

    def _folders_in(self, variable: str) -> list[str]:
        if not self.on_host:
            return []
        folders = re.split("[:;]", os.environ.get(variable, ""))
        return [folder for folder in folders if folder.startswith("/")]

    def has_in_system32(self, name: str) -> bool:
        return self.on_host and os.path.isfile(Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32", name))


@functools.cache
def _loader_cache() -> dict[str, list[str]]:
    """Return the paths that glibc's cache lists for each name. Entries for special hardware are left out."""
    entries: dict[str, list[str]] = {}
    try:
        data = Path("/etc/ld.so.cache").read_bytes()
        data = data[data.index(_CACHE_MAGIC) :]
        (count,) = struct.unpack_from("=I", data, len(_CACHE_MAGIC))
        table = data[_CACHE_HEADER_SIZE : _CACHE_HEADER_SIZE + _CACHE_ENTRY.size * count]
        for name_at, path_at, hardware in _CACHE_ENTRY.iter_unpack(table):
            if not hardware:
                entries.setdefault(_string_at(data, name_at), []).append(_string_at(data, path_at))
    except (OSError, ValueError, struct.error):
        return {}
    return entries


def _string_at(data: bytes, offset: int) -> str:
    return os.fsdecode(data[offset : data.index(0, offset)])
