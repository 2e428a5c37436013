"""The files of a .dist-info folder, in a wheel or installed. They are UTF-8 by their specifications."""

import base64
import binascii
import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag
from packaging.utils import canonicalize_name

from libclash.model.install_set import Target
from libclash.model.platforms import OS, dotted
from libclash.model.pythons import Implementation, Interpreter
from libclash.packages.sources import wheel_tags

if TYPE_CHECKING:
    from packaging.metadata import RawMetadata

NEWEST_PATCH = 99
"""A Target names no patch release. This stands for the newest, which is what an installer would take."""
_END_OF_HEADERS = re.compile(rb"\n\r?\n")
_ONLY_FOR_AN_EXTRA = re.compile(r"""[^;]*;\s*extra\s*==\s*["'][\w.-]+["']\s*""")
_HEXADECIMAL_SHA256 = re.compile(r"[0-9a-f]{64}")
_SYSTEM_NAMES = {OS.LINUX: ("Linux", "linux"), OS.MACOS: ("Darwin", "darwin"), OS.WINDOWS: ("Windows", "win32")}
# Those of macOS 26, of a current Linux and of Windows 10. Left out, a marker would get this machine's.
_SYSTEM_RELEASES = {OS.LINUX: "6.1.0", OS.MACOS: "25.0.0", OS.WINDOWS: "10"}
_MACHINE_NAMES = {OS.LINUX: {"arm64": "aarch64", "x86": "i686"}, OS.WINDOWS: {"x86_64": "AMD64", "arm64": "ARM64"}}
_IMPLEMENTATION_NAMES = {
    Implementation.CPYTHON: "CPython",
    Implementation.PYPY: "PyPy",
    Implementation.GRAALPY: "GraalVM",
}


def _headers(data: bytes) -> "tuple[RawMetadata, dict[str, list[str]]]":
    """Return the known fields and the others. The description that follows can be long, and is never needed."""
    from packaging.metadata import parse_email  # Slow to import.

    return parse_email(_END_OF_HEADERS.split(data, maxsplit=1)[0].decode("utf-8-sig", "replace"))


def metadata(data: bytes) -> "RawMetadata":
    """Return the fields of a METADATA file."""
    fields, _ = _headers(data)
    return fields


def wheel_file_tags(data: bytes) -> frozenset[Tag]:
    """Return the tags that a WHEEL file lists."""
    _, other_fields = _headers(data)
    return wheel_tags.of_wheel_file(line.strip() for line in other_fields.get("tag", ()))


def marker_environment(target: Target, patch: int = NEWEST_PATCH) -> dict[str, str]:
    platform = target.platform
    system, sys_platform = _SYSTEM_NAMES[platform.os]
    full_version = dotted((*target.python.version, patch))
    return {
        "os_name": "nt" if platform.os is OS.WINDOWS else "posix",
        "sys_platform": sys_platform,
        "platform_system": system,
        "platform_release": _SYSTEM_RELEASES[platform.os],
        "platform_version": "",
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
    # Most lines of most packages are for extras, and parsing them is slow.
    parsed = list(_parse_requirements(line for line in lines if not _ONLY_FOR_AN_EXTRA.fullmatch(line)))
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


class RecordRow(NamedTuple):
    path: str
    algorithm: str
    """Empty where the row has no hash."""
    digest: bytes
    """Empty where the hash cannot be decoded, so that it matches no file."""

    @property
    def sha256(self) -> bytes | None:
        return self.digest if self.algorithm == "sha256" else None


def record_rows(data: bytes) -> Iterator[RecordRow]:
    try:
        rows = list(csv.reader(io.StringIO(data.decode("utf-8-sig", "replace"), newline=None)))
    except csv.Error:
        return
    for row in rows:
        if not row or not row[0] or row[0].endswith(("/", ".pyc")):
            continue
        hash_field = row[1] if len(row) > 1 else ""
        algorithm, _, encoded = hash_field.partition("=")
        try:
            digest = _digest(algorithm, encoded)
        except (binascii.Error, ValueError):
            digest = b""
        yield RecordRow(row[0].replace("\\", "/"), algorithm, digest)


def _digest(algorithm: str, encoded: str) -> bytes:
    # Some build scripts write hexadecimal, against the specification. pip installs such a wheel.
    if algorithm == "sha256" and _HEXADECIMAL_SHA256.fullmatch(encoded):
        return bytes.fromhex(encoded)
    return base64.urlsafe_b64decode(encoded + "==")


def other_hashes(rows: Mapping[str, RecordRow]) -> dict[str, tuple[str, bytes]]:
    """Return the algorithm and digest of each row that has another hash than SHA-256."""
    return {path: (row.algorithm, row.digest) for path, row in rows.items() if row.algorithm not in ("", "sha256")}


def admits_later_pythons(requires_python: str, python: Interpreter) -> bool:
    major, minor = python.version
    try:
        return SpecifierSet(requires_python).contains(f"{major}.{minor + 1}.0")
    except InvalidSpecifier:
        return True


def record_hash(sha256: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(sha256).decode().rstrip("=")
