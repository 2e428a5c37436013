"""Resolving pip requirements for any platform, to wheels only, with uv."""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import uv
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from libclash import cache, progress
from libclash.envs.download import Remote
from libclash.errors import FetchError, UsageError
from libclash.platforms import OS, Platform, Version, dotted, host_os_version, host_platform
from libclash.results import Skipped
from libclash.sources.python_metadata import promises_of

_NEEDS_A_BUILD = re.compile(r"Wheels are required for `([^`]+)`|Wheels are available for `([^`]+)`")
_MOST_RETRIES = 20


def spec_name(text: str) -> str:
    try:
        return canonicalize_name(Requirement(text).name)
    except InvalidRequirement as error:
        raise UsageError(f"'{text}' is not a pip requirement: {str(error).splitlines()[0]}") from error


def run_uv(arguments: Sequence[str], index_url: str | None = None) -> subprocess.CompletedProcess[str]:
    environment = {"UV_CACHE_DIR": str(cache.directory("uv")), "MACOSX_DEPLOYMENT_TARGET": "26.0"} | dict(os.environ)
    command = [uv.find_uv_bin(), *arguments, "--color=never", "--no-progress", "--no-python-downloads"]
    command += ["--default-index", index_url] if index_url else []
    return subprocess.run(
        command, capture_output=True, encoding="utf-8", errors="replace", env=environment, check=False
    )


def explain_failure(done: subprocess.CompletedProcess[str]) -> str:
    lines = (line.strip() for line in done.stderr.splitlines() if not line.startswith("warning:"))
    return " ".join(filter(None, lines)).removeprefix("error: ")


def _triple(platform: Platform) -> str:
    machine = {"arm64": "aarch64", "x86": "i686"}.get(platform.machine, platform.machine)
    if platform.os is not OS.LINUX:
        return f"{machine}-" + ("apple-darwin" if platform.os is OS.MACOS else "pc-windows-msvc")
    if platform.musl or platform.machine not in ("x86_64", "arm64"):
        return f"{machine}-unknown-linux-" + ("musl" if platform.musl else "gnu")
    glibc = (host_os_version() if platform == host_platform() else None) or (2, 39)
    return f"{machine}-manylinux_2_{max(minor for minor in (17, 28, *range(31, 41)) if minor <= max(glibc[1], 17))}"


def resolve(
    specs: Sequence[str],
    present: Collection[str],
    target: tuple[Platform, Version],
    index_url: str | None,
    *,
    named: Collection[str],
) -> tuple[list[Remote], list[Skipped]]:
    """Leave out what is `present`. A requirement without a wheel is skipped, unless it is `named`."""
    platform, python = target
    excluded, skipped = set(present), list[Skipped]()
    with tempfile.TemporaryDirectory() as folder, progress.task(f"Resolving {', '.join(specs[:4])} for {platform}"):
        wanted, unwanted = Path(folder, "requirements.in"), Path(folder, "excludes.txt")
        wanted.write_text("\n".join(specs), encoding="utf-8")
        arguments = ["pip", "compile", str(wanted), "--excludes", str(unwanted), "--format=pylock.toml", "--no-build"]
        arguments += [
            "--python",
            sys.executable,
            "--python-version",
            dotted(python),
            "--python-platform",
            _triple(platform),
        ]
        for _ in range(_MOST_RETRIES):
            unwanted.write_text("\n".join(sorted(excluded)), encoding="utf-8")
            done = run_uv(arguments, index_url)
            if not done.returncode:
                packages = tomllib.loads(done.stdout).get("packages", ())
                return [_choose(package, platform) for package in packages], skipped
            blocked = (
                {canonicalize_name(a or b) for a, b in _NEEDS_A_BUILD.findall(done.stderr)} - excluded - set(named)
            )
            if not blocked:
                break
            excluded |= blocked
            skipped += [
                Skipped(f"the requirement {name}", f"it has no wheel for {platform}") for name in sorted(blocked)
            ]
    raise FetchError(
        f"cannot resolve {', '.join(specs[:8])} for {platform} and Python {dotted(python)}: {explain_failure(done)}"
    )


def _choose(package: dict[str, Any], platform: Platform) -> Remote:
    """uv lists the wheels that fit. Take the most specific, as an installer on the newest system would."""
    remotes = []
    for wheel in package.get("wheels") or filter(None, [package.get("archive")]):
        url = wheel.get("url") or Path(wheel["path"]).resolve().as_uri()
        remotes.append(Remote(package["name"], url, wheel.get("hashes", {}).get("sha256"), wheel.get("size")))
    if not remotes:
        raise FetchError(f"{package['name']} has no wheel for {platform}")

    def preference(remote: Remote) -> tuple[object, ...]:
        python, abi, tags = ["", "", *remote.file_name.removesuffix(".whl").split("-")][-3:]
        promises = promises_of(tags.split("."))
        return (
            platform in promises,
            not promises,
            abi.startswith("cp"),
            promises.get(platform) or (),
            -len(promises),
            python,
        )

    return max(remotes, key=preference)
