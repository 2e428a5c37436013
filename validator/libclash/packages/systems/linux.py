"""What a Linux machine's files say of it: where its loader looks, its C library and its distribution."""

import fnmatch
import functools
import os
import posixpath
import re
import struct
from typing import NamedTuple

from libclash.knowledge import systems
from libclash.model.platforms import OS, PLATFORMS, Platform, Version, leading_version
from libclash.packages.sources.system_files import SystemFiles
from libclash.support.errors import TargetError

_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_CACHE_HEADER_SIZE = 48
_BIG_ENDIAN = ("s390x", "ppc64")
_TRIPLETS = {
    "arm64": "aarch64-linux-gnu",
    "x86": "i386-linux-gnu",
    "ppc64le": "powerpc64le-linux-gnu",
    "ppc64": "powerpc64-linux-gnu",
    "armv7l": "arm-linux-gnueabihf",
}
_MUSL_FOLDERS = ("/lib", "/usr/local/lib", "/usr/lib")
_RELEASE_FIELD = re.compile(r"""^(\w+)=["']?(.*?)["']?\s*$""", re.MULTILINE)


class CLibrary(NamedTuple):
    platform: Platform
    version: Version | None
    """glibc's newest symbol version. A release that added none counts as the one before it."""


def candidates(files: SystemFiles, platform: Platform, name: str) -> list[str]:
    """Return where the loader looks last for a library. glibc reads its cache, and never ld.so.conf itself."""
    if platform.musl:
        return [f"{folder}/{name}" for folder in _musl_folders(files, platform.machine)]
    triplet = _TRIPLETS.get(platform.machine, f"{platform.machine}-linux-gnu")
    folders = [f"/lib/{triplet}", f"/usr/lib/{triplet}", "/lib64", "/usr/lib64", "/lib", "/usr/lib"]
    return [*_loader_cache(files, platform.machine).get(name, ()), *(f"{folder}/{name}" for folder in folders)]


def has_library(files: SystemFiles, platform: Platform, start: str, more_folders: list[str]) -> bool:
    """Whether the loader's cache has a name with this start, or the linker would find a file of just this name."""
    if any(name.startswith(start) for name in _loader_cache(files, platform.machine)):
        return True
    return any(map(files.file, [*candidates(files, platform, start), *(f"{each}/{start}" for each in more_folders)]))


@functools.lru_cache(maxsize=16)
def c_library(files: SystemFiles) -> CLibrary:
    """Return the platform of a root folder or an image. Debian can have musl beside glibc, which then counts."""
    for platform in sorted(PLATFORMS.values(), key=lambda platform: platform.musl):
        if platform.os is not OS.LINUX:
            continue
        places = [systems.musl_loader(platform.machine)] if platform.musl else candidates(files, platform, "libc.so.6")
        for real in filter(None, map(files.file, places)):
            native = files.facts(real).native
            binary = native.slice_for(OS.LINUX, platform.machine) if native else None
            if binary:
                versions = (leading_version(version.removeprefix("GLIBC_"))[:2] for version in binary.versions)
                return CLibrary(platform, max(versions, default=()) or None)
    raise TargetError(f"{files.path} has no C library, so it is not the root of a Linux system that can run Python")


@functools.lru_cache(maxsize=16)
def configured_folders(files: SystemFiles) -> tuple[str, ...]:
    """Return the folders that ld.so.conf and the files that it includes name."""
    folders = []
    pending = ["/etc/ld.so.conf"]
    for path in pending:
        for line in os.fsdecode(files.content(path)).splitlines():
            words = line.partition("#")[0].split()
            if words[:1] != ["include"]:
                folders += [word for word in words if word.startswith("/")]
                continue
            for pattern in words[1:]:
                folder, name = posixpath.split(posixpath.join(posixpath.dirname(path), pattern))
                real = files.real(folder)
                names = (files.listdir(real) if real else None) or ()
                included = (f"{real}/{each}" for each in names if fnmatch.fnmatchcase(each, name))
                pending += [each for each in included if each not in pending]
    return tuple(folders)


def os_release(files: SystemFiles) -> dict[str, str]:
    """Return the fields of os-release(5)."""
    text = files.content("/etc/os-release") or files.content("/usr/lib/os-release")
    return dict(_RELEASE_FIELD.findall(text.decode("utf-8", "replace")))


@functools.lru_cache(maxsize=16)
def _musl_folders(files: SystemFiles, machine: str) -> tuple[str, ...]:
    path_file = systems.musl_loader(machine).replace("/lib/", "/etc/").replace(".so.1", ".path")
    if files.file(path_file) is None:
        return _MUSL_FOLDERS
    return tuple(folder for folder in re.split("[:\n]", os.fsdecode(files.content(path_file))) if folder[:1] == "/")


@functools.lru_cache(maxsize=16)
def _loader_cache(files: SystemFiles, machine: str) -> dict[str, list[str]]:
    """Return the paths that glibc's cache lists for each name. Entries for special hardware are left out."""
    order = ">" if machine in _BIG_ENDIAN else "<"
    row = struct.Struct(order + "4xII4xQ")
    entries: dict[str, list[str]] = {}
    try:
        data = files.content("/etc/ld.so.cache")
        data = data[data.index(_CACHE_MAGIC) :]
        (count,) = struct.unpack_from(order + "I", data, len(_CACHE_MAGIC))
        for name_at, path_at, hardware in row.iter_unpack(data[_CACHE_HEADER_SIZE:][: row.size * count]):
            if not hardware:
                entries.setdefault(_string_at(data, name_at), []).append(_string_at(data, path_at))
    except (ValueError, struct.error):
        return {}
    return entries


def _string_at(data: bytes, offset: int) -> str:
    return os.fsdecode(data[offset : data.index(0, offset)])
