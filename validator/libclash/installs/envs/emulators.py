"""Running another platform's Python on Linux: other machines under qemu-user, and `win-64` under Wine."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from libclash.installs.envs.launchers import Launcher
from libclash.knowledge.systems import CONDA_DLL_FOLDERS
from libclash.model.platforms import OS, PLATFORMS, Platform, host_platform
from libclash.support import cache
from libclash.support.errors import FetchError

_QEMU_MACHINES = {"x86_64": "x86_64", "arm64": "aarch64", "ppc64le": "ppc64le"}
"""The Linux machines for which conda-forge has a Python and a C library."""
_WINE_SECONDS = 300


def program_for(platform: Platform) -> str | None:
    """Return the name of the emulator that can run a platform on this machine, installed or not."""
    host = host_platform()
    if host.os is not OS.LINUX or platform == host:
        return None
    if platform == PLATFORMS["win-64"] and host.machine == "x86_64":
        return "wine"
    if platform.os is OS.LINUX and not platform.musl and platform.machine in _QEMU_MACHINES:
        return f"qemu-{_QEMU_MACHINES[platform.machine]}"
    return None


def _installed(program: str) -> str | None:
    return shutil.which(program) or shutil.which(f"{program}-static")


def obstacle(platform: Platform, *, emulate: bool) -> str | None:
    """Return why this machine cannot run a platform's code, or None if it can."""
    if platform == host_platform():
        return None
    why = f"this machine is {host_platform()} and cannot run {platform} code"
    program = program_for(platform)
    if program is None:
        return f"{why}, even with --emulate" if emulate else why
    if not emulate:
        return f"{why}. --emulate runs it under {program}"
    if not _installed(program):
        debian = "wine wine64" if program == "wine" else "qemu-user"
        return f"--emulate needs `{program}` for {platform}. On Debian and Ubuntu: apt install {debian}"
    return None


class Qemu(Launcher):
    emulator = "qemu"
    is_direct = False

    def __init__(self, platform: Platform, sysroot: Path) -> None:
        self._program = _installed(program_for(platform) or "") or "qemu"
        self._sysroot = sysroot

    def command(self, program: Sequence[str], scratch: Path | None = None) -> list[str]:
        return [self._program, "-L", str(self._sysroot), *program]


class Wine(Launcher):
    emulator = "wine"
    is_direct = False
    is_windows = True

    def __init__(self, root: Path) -> None:
        self._root = root
        self._home = cache.directory("wine").resolve()

    def command(self, program: Sequence[str], scratch: Path | None = None) -> list[str]:
        return ["wine", *program]

    def variables(self) -> dict[str, str]:
        return {
            "WINEPREFIX": str(self._home),
            "WINEPATH": ";".join(f"Z:{self._root / folder}" for folder in ("", *CONDA_DLL_FOLDERS)),
            "WINEDEBUG": "-all",
            # Without the first two, Wine offers to fetch Mono and Gecko. The last would hold a crashed process open.
            "WINEDLLOVERRIDES": "mscoree=;mshtml=;winemenubuilder.exe=d;winedbg.exe=d",
            "DISPLAY": "",
        }

    def set_up(self) -> None:
        """Make Wine's own folder, which takes too long to count against a run. Python needs Windows 10."""
        mark = self._home / "libclash-ready"
        if mark.exists():
            return
        self._home.mkdir(parents=True, exist_ok=True)
        try:
            # Wine's services outlive the command, and would hold a pipe open.
            subprocess.run(
                self.command(["winecfg", "-v", "win10"]),
                env=os.environ | self.variables(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=_WINE_SECONDS,
                check=True,
            )
        except (OSError, subprocess.SubprocessError) as error:
            raise FetchError(f"cannot set Wine up in {self._home}: {error}") from error
        mark.touch()
