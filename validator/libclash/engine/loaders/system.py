"""The system that a prefix is judged on: this machine, an image, or the least that the platform tag promises."""

import re
from dataclasses import dataclass

from libclash.knowledge import macos, systems
from libclash.model.platforms import OS, Platform, Version, host_os_version
from libclash.packages.sources.system_files import SystemFiles
from libclash.packages.systems import linux


@dataclass(frozen=True)
class System:
    platform: Platform
    files: SystemFiles | None = None
    """None where only the tag speaks for the machine."""
    outside: frozenset[str] = frozenset()
    """Files outside the prefix that the user says are there."""

    @property
    def on_host(self) -> bool:
        return self.files is not None and self.files.is_host

    @property
    def is_image(self) -> bool:
        """Whether it is the very machine that the packages are to run on, as the user has described it."""
        return self.files is not None and not self.files.is_host

    @property
    def version(self) -> Version | None:
        """The macOS or glibc version, if a real machine is judged."""
        if self.files is None:
            return None
        return host_os_version() if self.files.is_host else linux.c_library(self.files).version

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
        """Return where the machine's loader looks last: its cache, then its default folders."""
        return linux.candidates(self.files, self.platform, name) if self.files else []

    def finds_library(self, name: str) -> bool | None:
        """Whether `ctypes.util.find_library(name)` finds something. None where that depends on the machine."""
        if self.platform.os is OS.WINDOWS:
            return self.promises(name.removesuffix(".dll") + ".dll") or None
        if self.platform.os is OS.MACOS:
            # A framework has a capital, and `find_library` looks among the system's.
            return name[:1].isupper() or self.promises(f"/usr/lib/lib{name}.dylib") or None
        start = f"lib{name}.so"
        if any(self.promises(f"{start}.{major}") for major in range(8)):
            return True
        if self.files is None or self.platform.musl:
            return None
        return linux.has_library(self.files, self.platform, start, self.library_path())

    def library_path(self) -> list[str]:
        """Return the folders of LD_LIBRARY_PATH or DYLD_LIBRARY_PATH, if a real machine is judged."""
        return self._folders_in("DYLD_LIBRARY_PATH" if self.platform.os is OS.MACOS else "LD_LIBRARY_PATH")

    def fallback_library_path(self) -> list[str]:
        return self._folders_in("DYLD_FALLBACK_LIBRARY_PATH")

    def _folders_in(self, variable: str) -> list[str]:
        folders = re.split("[:;]", self.files.variable(variable)) if self.files else []
        return [folder for folder in folders if folder.startswith("/")]

    def has_in_system32(self, name: str) -> bool:
        if self.files is None:
            return False
        return self.files.file(f"{self.files.variable('SYSTEMROOT') or 'C:/Windows'}/System32/{name}") is not None
