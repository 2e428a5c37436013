"""Solving conda specs for any platform."""

import contextlib
import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import rattler
from rattler import exceptions

from libclash import progress
from libclash.errors import UnsolvableError, UsageError
from libclash.install_set import PackageKind, PackageRef, Target
from libclash.platforms import OS, Platform, dotted, host_platform
from libclash.pythons import Interpreter
from libclash.resolve import credentials, repodata
from libclash.resolve.groups import Group, what_it_is_for
from libclash.sources.conda import interpreter_of

DEFAULT_CHANNEL = "conda-forge"
_MOST_PATCH_RELEASES = 40
_VIRTUAL_PACKAGES = {
    OS.MACOS: {"__osx": "26.0", "__unix": "0"},
    OS.LINUX: {"__glibc": "2.39", "__linux": "6.1", "__unix": "0"},
    OS.WINDOWS: {"__win": "10"},
}


class Solution(NamedTuple):
    target: Target
    refs: list[PackageRef]


def parse_spec(text: str) -> rattler.MatchSpec:
    try:
        return rattler.MatchSpec(text)
    except exceptions.InvalidMatchSpecError as error:
        raise UsageError(f"'{text}' is not a conda spec: {error}") from error


def spec_name(text: str) -> str:
    name = parse_spec(text).name
    return str(getattr(name, "normalized", name))


def admit_python(specs: Sequence[str], python: Interpreter) -> bool:
    """Whether the specs that name `python` admit some release of this version."""
    releases = [rattler.Version(dotted((*python.version, patch))) for patch in range(_MOST_PATCH_RELEASES)]
    for spec in specs:
        bounds = parse_spec(spec).version
        if spec_name(spec) == "python" and bounds and not any(map(rattler.VersionSpec(bounds).matches, releases)):
            return False
    return True


def solve_with_python(specs: Sequence[str], channels: Sequence[str], group: Group) -> Solution:
    """Solve for a group, and return the Python that the solve chose with the packages.

    A group's default Python is tried first. If the specs exclude it, any that the group's targets suit will do.
    """
    platform = group.target.platform
    pins = python_pins(group.target.python)
    records = None
    if group.python_is_fixed:
        records = solve(specs, channels, platform, constraints=pins)
    elif admit_python(specs, group.target.python):
        with contextlib.suppress(UnsolvableError):
            records = solve(specs, channels, platform, constraints=pins)
    if records is None:
        floors = [source.pythons[0].oldest.version for source in group.sources if source.pythons]
        records = solve(specs, channels, platform, constraints=[f"python >={dotted(floor)}" for floor in floors])
    refs = [ref_of(record) for record in records]
    python = python_among(refs) or group.target.python
    for source in group.sources:
        if not source.suits_python(python):
            raise UnsolvableError(f"the conda packages need Python {python}, but {what_it_is_for(source)}")
    return Solution(Target(platform, python), refs)


def python_pins(python: Interpreter) -> list[str]:
    version = dotted(python.version)
    if python.free_threaded:
        return [f"python {version}.* *_cp{version.replace('.', '')}t"]
    if not python.is_cpython:
        return [f"python {version}.* *_{python.implementation}"]
    return [f"python {version}.*"]


def python_among(refs: Sequence[PackageRef]) -> Interpreter | None:
    for ref in refs:
        if ref.kind is PackageKind.CONDA and ref.name == "python":
            python = interpreter_of(ref.version, ref.build)
            if python.version[:1] != (3,):
                raise UnsolvableError(
                    f"the conda packages need Python {ref.version}, and libclash judges only Python 3"
                )
            return python
    return None


def solve(
    specs: Sequence[str], channels: Sequence[str], platform: Platform, constraints: Sequence[str] = ()
) -> list[rattler.RepoDataRecord]:
    """`constraints` must hold for the packages that are in the solution, but bring none in."""
    specs = list(dict.fromkeys(specs))
    parsed_specs = [parse_spec(spec) for spec in specs]
    parsed_constraints = [parse_spec(spec) for spec in constraints]
    channels = channels or [DEFAULT_CHANNEL]
    question = functools.partial(
        rattler.solve,
        [_channel_location(channel, platform) for channel in channels],
        parsed_specs,
        platforms=_subdirs(platform),
        virtual_packages=_virtual_packages(platform),
        constraints=parsed_constraints,
    )
    with progress.task(f"Solving {', '.join(specs[:4])} for {platform}"):
        try:
            return repodata.ask(channels, lambda gateway: question(gateway=gateway))
        except exceptions.SolverError as error:
            wanted = ", ".join([*specs, *constraints])
            raise UnsolvableError(
                f"no conda packages for {platform} satisfy {wanted}:\n{str(error).strip()}"
            ) from error


def records_of(name: str, channels: Sequence[str], platform: Platform) -> list[rattler.RepoDataRecord]:
    """Return a package's builds, oldest first. As in a solve, the first channel that has the package hides the rest."""
    for channel in channels or [DEFAULT_CHANNEL]:
        records = _records_in(channel, name, platform)
        if records:
            return sorted(records, key=lambda record: (record.version, record.build_number, record.file_name))
    return []


def _records_in(channel: str, name: str, platform: Platform) -> list[rattler.RepoDataRecord]:
    location = _channel_location(channel, platform)
    subdirs = _subdirs(platform)
    by_subdir = repodata.ask([channel], lambda gateway: gateway.query([location], subdirs, [name], recursive=False))
    return [record for records in by_subdir for record in records]


def _subdirs(platform: Platform) -> Any:
    return [platform.subdir, "noarch"]


def is_prerelease(version: str) -> bool:
    """conda has no mark for one. A lone letter, as in openssl's 1.1.1w, is a patch release."""
    return bool(re.search(r"rc|dev|alpha|beta|pre|\d[ab]\d", version))


def _channel_location(channel: str, platform: Platform) -> str:
    """A folder becomes a URL. rattler would take a relative path for the name of a channel."""
    is_folder = any(Path(channel, subdir).is_dir() for subdir in ("noarch", platform.subdir))
    return Path(channel).resolve().as_uri() if is_folder else credentials.remember(channel)


def package_names(channels: Sequence[str], platform: Platform) -> list[str]:
    """Return the name of every package that the channels have for a platform."""
    channels = channels or [DEFAULT_CHANNEL]
    locations = [_channel_location(channel, platform) for channel in channels]
    names = repodata.ask(channels, lambda gateway: gateway.names(cast(Any, locations), _subdirs(platform)))
    return sorted({name.normalized for name in names})


def _virtual_packages(platform: Platform) -> list[rattler.GenericVirtualPackage]:
    if platform == host_platform():
        return [package.into_generic() for package in rattler.VirtualPackage.detect()]
    build: Any = getattr(rattler, "BuildString", str)("0")  # Older releases take a plain string.
    return [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), build)
        for name, version in _VIRTUAL_PACKAGES[platform.os].items()
    ]


def ref_of(record: rattler.RepoDataRecord) -> PackageRef:
    sha256 = record.sha256.hex() if record.sha256 else None
    return PackageRef(
        PackageKind.CONDA,
        record.name.normalized,
        record.url,
        str(record.version),
        str(record.build),
        sha256,
        record.size,
        md5=record.md5.hex() if record.md5 and not sha256 else None,
    )
