"""Solving conda specs for any platform."""

import asyncio
import base64
import contextlib
import re
import time
import urllib.parse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import rattler
from rattler import exceptions, networking

from libclash import cache, progress
from libclash.errors import FetchError, UnsolvableError, UsageError
from libclash.install_set import PackageKind, PackageRef, Target
from libclash.platforms import OS, Platform, dotted, host_platform
from libclash.pythons import Interpreter
from libclash.resolve import credentials
from libclash.resolve.groups import Group, what_it_is_for
from libclash.sources.conda import interpreter_of

DEFAULT_CHANNEL = "conda-forge"
_SETTLE_SECONDS = 0.3
"""py-rattler 0.26 can crash if Python exits while its threads are still ending a call."""
_MOST_PATCH_RELEASES = 40
_VIRTUAL_PACKAGES = {
    OS.MACOS: {"__osx": "26.0", "__unix": "0"},
    OS.LINUX: {"__glibc": "2.39", "__linux": "6.1", "__unix": "0"},
    OS.WINDOWS: {"__win": "10"},
}
_kept_gateways: dict[tuple[str, ...], rattler.Gateway] | None = None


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
    with progress.task(f"Solving {', '.join(specs[:4])} for {platform}"):
        try:
            solving = rattler.solve(
                [_channel_location(channel, platform) for channel in channels],
                parsed_specs,
                gateway=_gateway(channels),
                platforms=cast(Any, [platform.subdir, "noarch"]),
                virtual_packages=_virtual_packages(platform),
                constraints=parsed_constraints,
            )
            return asyncio.run(solving)
        except exceptions.SolverError as error:
            _settle()
            wanted = ", ".join([*specs, *constraints])
            raise UnsolvableError(
                f"no conda packages for {platform} satisfy {wanted}:\n{str(error).strip()}"
            ) from error
        except Exception as error:  # rattler's errors share no base class.
            _settle()
            raise FetchError(f"cannot read the channels {', '.join(channels)}: {str(error).strip()}") from error


def records_of(name: str, channels: Sequence[str], platform: Platform) -> list[rattler.RepoDataRecord]:
    """Return a package's builds, oldest first. As in a solve, the first channel that has the package hides the rest."""
    for channel in channels or [DEFAULT_CHANNEL]:
        gateway = _gateway([channel])
        subdirs = cast(Any, [platform.subdir, "noarch"])
        location = _channel_location(channel, platform)
        try:
            by_subdir = asyncio.run(gateway.query([location], subdirs, [name], recursive=False))
        except Exception as error:  # rattler's errors share no base class.
            _settle()
            raise FetchError(f"cannot list the releases of {name} ({type(error).__name__})") from error
        records = [record for records in by_subdir for record in records]
        if records:
            return sorted(records, key=lambda record: (record.version, record.build_number, record.file_name))
    return []


def is_prerelease(version: str) -> bool:
    """conda has no mark for one. A lone letter, as in openssl's 1.1.1w, is a patch release."""
    return bool(re.search(r"rc|dev|alpha|beta|pre|\d[ab]\d", version))


def _channel_location(channel: str, platform: Platform) -> str:
    """A folder becomes a URL. rattler would take a relative path for the name of a channel."""
    is_folder = any(Path(channel, subdir).is_dir() for subdir in ("noarch", platform.subdir))
    return Path(channel).resolve().as_uri() if is_folder else credentials.remember(channel)


def keep_repodata() -> None:
    """From now on, read each channel once and keep it in memory. It is for a process that solves thousands of times."""
    global _kept_gateways
    _kept_gateways = {}


def _gateway(channels: Sequence[str]) -> rattler.Gateway:
    if _kept_gateways is None:
        return _new_gateway(channels)
    if tuple(channels) not in _kept_gateways:
        _kept_gateways[tuple(channels)] = _new_gateway(channels)
    return _kept_gateways[tuple(channels)]


def _settle() -> None:
    if _kept_gateways is None:
        time.sleep(_SETTLE_SECONDS)


def package_names(channels: Sequence[str], platform: Platform) -> list[str]:
    """Return the name of every package that the channels have for a platform."""
    channels = channels or [DEFAULT_CHANNEL]
    locations = [_channel_location(channel, platform) for channel in channels]
    try:
        names = asyncio.run(_gateway(channels).names(cast(Any, locations), cast(Any, [platform.subdir, "noarch"])))
    except Exception as error:  # rattler's errors share no base class.
        _settle()
        raise FetchError(f"cannot read the channels {', '.join(channels)}: {str(error).strip()}") from error
    return sorted({name.normalized for name in names})


def _new_gateway(channels: Sequence[str]) -> rattler.Gateway:
    """rattler writes a channel's URL into its cache. So it gets the URL without its secret, and that as a mirror."""
    mirrors = {}
    headers_by_host = {}
    for channel in channels:
        plain = credentials.remember(channel)
        if plain == channel:
            continue
        url = urllib.parse.urlsplit(channel.rstrip("/") + "/")
        without_login = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
        mirrors[plain.rstrip("/") + "/"] = [without_login]
        if url.username:
            login = urllib.parse.unquote(f"{url.username}:{url.password or ''}")
            headers_by_host[url.hostname] = {"Authorization": "Basic " + base64.b64encode(login.encode()).decode()}
    middlewares: list[Any] = [networking.AuthenticationMiddleware()]
    if mirrors:
        middlewares.insert(0, networking.MirrorMiddleware(mirrors))
    if headers_by_host:
        middlewares.append(networking.AddHeadersMiddleware(lambda host, _: headers_by_host.get(host)))
    return rattler.Gateway(cache_dir=cache.directory("repodata"), client=networking.Client(middlewares))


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
    )
