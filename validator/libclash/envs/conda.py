"""Solving conda specs for any platform."""

import asyncio
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import rattler
from rattler import exceptions

from libclash import cache, progress
from libclash.envs.download import Remote
from libclash.errors import FetchError, UsageError
from libclash.platforms import OS, Platform, host_platform

DEFAULT_CHANNEL = "conda-forge"
_SETTLE_SECONDS = 0.3
"""py-rattler 0.26 can crash if Python exits while its threads are still ending a call."""
_VIRTUAL = {
    OS.MACOS: {"__osx": "26.0", "__unix": "0"},
    OS.LINUX: {"__glibc": "2.39", "__linux": "6.1", "__unix": "0"},
    OS.WINDOWS: {"__win": "10"},
}


def parse_spec(text: str) -> rattler.MatchSpec:
    try:
        return rattler.MatchSpec(text)
    except exceptions.InvalidMatchSpecError as error:
        raise UsageError(f"'{text}' is not a conda spec: {error}") from error


def spec_name(text: str) -> str:
    name = parse_spec(text).name
    return str(getattr(name, "normalized", name))


def _virtual_packages(platform: Platform) -> list[rattler.GenericVirtualPackage]:
    if platform == host_platform():
        return [package.into_generic() for package in rattler.VirtualPackage.detect()]
    build: Any = getattr(rattler, "BuildString", str)("0")  # Older releases take a plain string.
    return [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), build)
        for name, version in _VIRTUAL[platform.os].items()
    ]


def _is_folder(channel: str, platform: Platform) -> bool:
    return any(Path(channel, subdir).is_dir() for subdir in ("noarch", platform.subdir))


def solve(specs: Sequence[str], channels: Sequence[str], platform: Platform) -> list[rattler.RepoDataRecord]:
    parsed = [parse_spec(spec) for spec in specs]
    named = channels or [DEFAULT_CHANNEL]
    sources = [Path(channel).resolve().as_uri() if _is_folder(channel, platform) else channel for channel in named]
    with progress.task(f"Solving {', '.join(specs[:4])} for {platform}"):
        try:
            solving = rattler.solve(
                sources,
                parsed,
                gateway=rattler.Gateway(cache_dir=cache.directory("repodata")),
                platforms=cast(Any, [platform.subdir, "noarch"]),
                virtual_packages=_virtual_packages(platform),
            )
            return asyncio.run(solving)
        except exceptions.SolverError as error:
            time.sleep(_SETTLE_SECONDS)
            raise FetchError(
                f"no conda packages for {platform} satisfy {', '.join(specs)}:\n{str(error).strip()}"
            ) from error
        except Exception as error:  # rattler's errors share no base class.
            time.sleep(_SETTLE_SECONDS)
            raise FetchError(f"cannot read the channels {', '.join(named)}: {str(error).strip()}") from error


def remote(record: rattler.RepoDataRecord) -> Remote:
    return Remote(record.name.normalized, record.url, record.sha256.hex() if record.sha256 else None, record.size)
