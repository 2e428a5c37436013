"""Wheel tags and dist-info files, in a wheel or installed."""

import base64
import binascii
import csv
import re
from collections.abc import Iterable, Iterator

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement

from libclash.files import decode_text
from libclash.platforms import OS, PLATFORMS, Platform, Version, dotted, machine_name
from libclash.sources.package import Layout, Promises

_OLD_MANYLINUX = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
_MACOS_MACHINES = {"universal2": ("x86_64", "arm64"), "intel": ("x86_64",), "universal": ("x86_64",)}
_VERSIONED_TAG = re.compile(r"(macosx|manylinux|musllinux)_(\d{1,4})_(\d{1,4})_(\w+)")
_FIELD = re.compile(r"^([\w-]+):[ \t]*(.*)", re.MULTILINE)


def _tag_promises(tag: str) -> Iterator[tuple[Platform, Version | None]]:
    family, _, machine = tag.partition("_")
    if versioned := _VERSIONED_TAG.fullmatch(tag):
        version, machine = (int(versioned[2]), int(versioned[3])), versioned[4]
        if family != "macosx":
            yield Platform(OS.LINUX, machine_name(machine), family == "musllinux"), version
            return
        for one in _MACOS_MACHINES.get(machine, (machine,)):
            # arm64 began with macOS 11, which old tools call 10.16.
            yield Platform(OS.MACOS, one), max(version, (11, 0)) if one == "arm64" or version == (10, 16) else version
    elif family == "linux" or family in _OLD_MANYLINUX:
        yield Platform(OS.LINUX, machine_name(machine)), _OLD_MANYLINUX.get(family)
    elif family in ("win", "win32"):
        yield Platform(OS.WINDOWS, machine_name(machine or "x86")), None


def promises_of(platform_tags: Iterable[str]) -> Promises:
    """Installers take a wheel when any tag fits, so the oldest system named is the promise."""
    promises: dict[Platform, Version | None] = {}
    for tag in platform_tags:
        for platform, version in _tag_promises(tag.lower()):
            if platform in PLATFORMS.values():
                promises[platform] = min(filter(None, (version, promises.get(platform))), default=None)
    return promises


def fields(data: bytes) -> dict[str, list[str]]:
    """The headers of METADATA or WHEEL, by lower-case name."""
    found: dict[str, list[str]] = {}
    for name, value in _FIELD.findall(decode_text(data).partition("\n\n")[0]):
        found.setdefault(name.lower(), []).append(value.strip())
    return found


def marker_environment(platform: Platform, python: Version) -> dict[str, str]:
    system, sys_platform = {
        OS.LINUX: ("Linux", "linux"),
        OS.MACOS: ("Darwin", "darwin"),
        OS.WINDOWS: ("Windows", "win32"),
    }[platform.os]
    spellings = {OS.LINUX: {"arm64": "aarch64", "x86": "i686"}, OS.WINDOWS: {"x86_64": "AMD64", "arm64": "ARM64"}}
    return {
        "os_name": "nt" if platform.os is OS.WINDOWS else "posix",
        "sys_platform": sys_platform,
        "platform_system": system,
        "platform_machine": spellings.get(platform.os, {}).get(platform.machine, platform.machine),
        "platform_python_implementation": "CPython",
        "implementation_name": "cpython",
        "python_version": dotted(python),
        "python_full_version": dotted((*python, 0)),
        "extra": "",
    }


def requirements(metadata: dict[str, list[str]], layout: Layout) -> tuple[str, ...]:
    """The requirements that apply to this platform and Python, without extras."""
    environment, found = marker_environment(layout.platform, layout.python), []
    for line in metadata.get("requires-dist", ()):
        if "extra ==" in line:
            continue
        try:
            requirement = Requirement(line)
            if requirement.marker is None or requirement.marker.evaluate(environment):
                requirement.marker = None
                found.append(str(requirement))
        except (InvalidRequirement, UndefinedComparison, UndefinedEnvironmentName, RecursionError):
            continue
    return tuple(found)


def record_rows(data: bytes) -> Iterator[tuple[str, bytes | None]]:
    """Yield each file that RECORD lists, with its SHA-256 if it has one. An unreadable hash is empty, so wrong."""
    try:
        rows = list(csv.reader(decode_text(data).split("\n")))
    except csv.Error:
        return
    for row in rows:
        if not row or not row[0] or row[0].endswith(("/", ".pyc")):
            continue
        algorithm, _, value = (row[1] if len(row) > 1 else "").partition("=")
        try:
            digest = (
                binascii.a2b_base64(value.replace("-", "+").replace("_", "/") + "==") if algorithm == "sha256" else None
            )
        except (binascii.Error, ValueError):
            digest = b""
        yield row[0].replace("\\", "/"), digest


def record_hash(sha256: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(sha256).decode().rstrip("=")
