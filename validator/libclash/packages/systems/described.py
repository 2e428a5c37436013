"""From the description of a machine to its files, and to what a solve must know of it."""

from dataclasses import replace
from pathlib import Path

from libclash.model.machine import MachineSpec, SystemChoice
from libclash.model.platforms import OS, Platform, dotted, host_platform
from libclash.model.request import Request
from libclash.model.results import Skipped
from libclash.packages.sources.system_files import HostFiles, RootFolder, SystemFiles
from libclash.packages.systems import linux
from libclash.support.errors import UsageError


def files_of(machine: MachineSpec, platform: Platform) -> SystemFiles | None:
    """Return the files of the machine for packages of this platform, or None if only their tags speak for it."""
    if machine.image:
        files = open_root(machine.image, platform.machine)
        found = linux.c_library(files).platform
        if found != platform:
            raise UsageError(f"{machine.image} is a {found} system, and the packages are for {platform}")
        return files
    runs_here = platform == host_platform()
    if machine.system is SystemChoice.HOST and not runs_here:
        raise UsageError(f"--system host needs a {platform} machine, and this is {host_platform()}")
    return HostFiles() if runs_here and machine.system is not SystemChoice.TAG else None


def open_root(path: Path, architecture: str | None = None) -> SystemFiles:
    from libclash.packages.systems import image, layers  # Slow to import.

    if path.is_dir() and not layers.is_layout(path):
        return RootFolder(path)
    return image.opened(path, architecture)


def for_the_image(request: Request) -> Request:
    """Return the request with the image's platform, if it names an image and no platform."""
    if request.machine.image is None or request.platforms:
        return request
    return replace(request, platforms=(linux.c_library(open_root(request.machine.image)).platform,))


def unjudged(machine: MachineSpec, platform: Platform) -> list[Skipped]:
    """Return the parts of the description that cannot be judged on a platform."""
    if machine.cpu and platform.machine == "x86_64" and platform.os is not OS.LINUX:
        return [
            Skipped(f"whether {platform} code runs on {machine.cpu}", "instructions are read from Linux files only")
        ]
    return []


def virtual_packages(machine: MachineSpec, platform: Platform) -> dict[str, str]:
    """Return the conda virtual packages that the description sets. They override a project's and the host's.

    Each has its version, except that `__archspec` has its build string.
    """
    packages = {}
    files = files_of(machine, platform) if machine.image else None
    glibc = linux.c_library(files).version if files else None
    if glibc:
        packages["__glibc"] = dotted(glibc)
    if machine.cpu and platform.machine == "x86_64":
        packages["__archspec"] = machine.cpu.archspec
    if machine.cuda and platform.os is not OS.MACOS:
        packages["__cuda"] = dotted(machine.cuda)
    return packages
