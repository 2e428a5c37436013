"""The files of a .dist-info folder, in a wheel or installed. They are UTF-8 by their specifications."""

import base64
import binascii
import csv
import io
import re
from collections.abc import Iterable, Iterator

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.metadata import RawMetadata, parse_email
from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import Tag
from packaging.utils import canonicalize_name

from libclash.install_set import Target
from libclash.platforms import OS, dotted
from libclash.pythons import Implementation
from libclash.sources import wheel_tags

NEWEST_PATCH = 99
"""A Target names no patch release. This stands for the newest, which is what an installer would take."""
_END_OF_HEADERS = re.compile(rb"\n\r?\n")
_SYSTEM_NAMES = {OS.LINUX: ("Linux", "linux"), OS.MACOS: ("Darwin", "darwin"), OS.WINDOWS: ("Windows", "win32")}
_MACHINE_NAMES = {OS.LINUX: {"arm64": "aarch64", "x86": "i686"}, OS.WINDOWS: {"x86_64": "AMD64", "arm64": "ARM64"}}
_IMPLEMENTATION_NAMES = {
    Implementation.CPYTHON: "CPython",
    Implementation.PYPY: "PyPy",
    Implementation.GRAALPY: "GraalVM",
}


def _headers(data: bytes) -> str:
    """The description that follows the headers can be long, and is never needed."""
    return _END_OF_HEADERS.split(data, maxsplit=1)[0].decode("utf-8-sig", "replace")


def metadata(data: bytes) -> RawMetadata:
    """Return the fields of a METADATA file."""
    fields, _ = parse_email(_headers(data))
    return fields


def wheel_file_tags(data: bytes) -> frozenset[Tag]:
    """Return the tags that a WHEEL file lists."""
    _, other_fields = parse_email(_headers(data))
    return wheel_tags.of_wheel_file(line.strip() for line in other_fields.get("tag", ()))


def marker_environment(target: Target, patch: int = NEWEST_PATCH) -> dict[str, str]:
    platform = target.platform
    system, sys_platform = _SYSTEM_NAMES[platform.os]
    full_version = dotted((*target.python.version, patch))
    return {
        "os_name": "nt" if platform.os is OS.WINDOWS else "posix",
        "sys_platform": sys_platform,
        "platform_system": system,
        "platform_machine": _MACHINE_NAMES.get(platform.os, {}).get(platform.machine, platform.machine),
        "platform_python_implementation": _IMPLEMENTATION_NAMES[target.python.implementation],
        "implementation_name": target.python.implementation.value,
        "implementation_version": full_version,
        "python_version": dotted(target.python.version),
        "python_full_version": full_version,
        "extra": "",
    }


def requirements(lines: Iterable[str], target: Target) -> tuple[str, ...]:
    """Return the requirements that apply to a target when no extra is asked for, without their markers.

    One that only early patch releases of the Python need applies too, unless the newest has its own for that package.
    """
    parsed = list(_parse_requirements(lines))
    for_newest = _applying(parsed, marker_environment(target))
    covered = {canonicalize_name(requirement.name) for requirement in for_newest}
    for_oldest = _applying(parsed, marker_environment(target, patch=0))
    chosen = for_newest + [each for each in for_oldest if canonicalize_name(each.name) not in covered]
    for requirement in chosen:
        requirement.marker = None
    return tuple(map(str, chosen))


def _parse_requirements(lines: Iterable[str]) -> Iterator[Requirement]:
    for line in lines:
        try:
            yield Requirement(line)
        except (InvalidRequirement, RecursionError):
            continue


def _applying(parsed: list[Requirement], environment: dict[str, str]) -> list[Requirement]:
    applying = []
    for requirement in parsed:
        try:
            if requirement.marker is None or requirement.marker.evaluate(environment):
                applying.append(requirement)
        except (UndefinedComparison, UndefinedEnvironmentName, RecursionError):
            continue
    return applying


def record_rows(data: bytes) -> Iterator[tuple[str, bytes | None]]:
    """Yield each file that RECORD lists, with its SHA-256 if it has one."""
    try:
        rows = list(csv.reader(io.StringIO(data.decode("utf-8-sig", "replace"), newline=None)))
    except csv.Error:
        return
    for row in rows:
        if not row or not row[0] or row[0].endswith(("/", ".pyc")):
            continue
        hash_field = row[1] if len(row) > 1 else ""
        yield row[0].replace("\\", "/"), _sha256_in(hash_field)


def _sha256_in(hash_field: str) -> bytes | None:
    """A hash that cannot be decoded comes back empty, so that it matches no file."""
    algorithm, _, value = hash_field.partition("=")
    if algorithm != "sha256":
        return None
    try:
        return base64.urlsafe_b64decode(value + "==")
    except (binascii.Error, ValueError):
        return b""


def record_hash(sha256: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(sha256).decode().rstrip("=")
