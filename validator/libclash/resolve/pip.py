"""Resolving pip requirements for any platform and Python, to wheels only, with uv."""

import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from libclash import progress
from libclash.errors import FetchError, UnsolvableError, UsageError
from libclash.install_set import PackageKind, PackageRef, Target
from libclash.platforms import OS, Platform, host_os_version, host_platform
from libclash.resolve.uv_command import explain_failure, run_uv
from libclash.resolve.wheel_choice import best_wheel
from libclash.results import Skipped
from libclash.sources.python_metadata import marker_environment

_NEEDS_A_BUILD = re.compile(r"Wheels are (?:required|available) for `([^`]+)`")
_MOST_ROUNDS = 40
_MOST_OLDER_RELEASES = 5
_NEWEST_GLIBC = (2, 39)
_UV_MANYLINUX_MINORS = (17, 28, *range(31, 41))
_TARGET_MARKERS = ("sys_platform", "platform_machine", "implementation_name", "platform_python_implementation")


def spec_name(text: str) -> str:
    try:
        return canonicalize_name(Requirement(text).name)
    except InvalidRequirement as error:
        raise UsageError(f"'{text}' is not a pip requirement: {str(error).splitlines()[0]}") from error


def resolve(
    specs: Sequence[str], present: Collection[str], target: Target, index_url: str | None, *, named: Collection[str]
) -> tuple[list[PackageRef], list[Skipped]]:
    """Return the wheels to add to the distributions that are `present`, and the requirements that have no wheel.

    It is an error if one that is `named` has none.
    """
    with (
        tempfile.TemporaryDirectory() as folder,
        progress.task(f"Resolving {', '.join(specs[:4])} for {target.platform}"),
    ):
        resolution = _Resolution(specs, present, named, target, index_url, Path(folder))
        wheels = resolution.run()
    why = f"it has no wheel for {target.platform if target.python.is_usual else target.group}"
    return wheels, [Skipped(f"the requirement {name}", why) for name in sorted(resolution.without_wheel)]


class _Resolution:
    """Runs uv again and again, each time without what the last run showed to have no wheel."""

    def __init__(
        self,
        specs: Sequence[str],
        present: Collection[str],
        named: Collection[str],
        target: Target,
        index_url: str | None,
        folder: Path,
    ) -> None:
        self._specs = specs
        self._present = present
        self._named = named
        self._target = target
        self._index_url = index_url
        self._folder = folder
        self._lock_file = folder / "pylock.toml"
        self._unfit_releases: dict[str, list[str]] = {}
        self.without_wheel: set[str] = set()

    def run(self) -> list[PackageRef]:
        for _ in range(_MOST_ROUNDS):
            done = self._compile()
            if done.returncode:
                self._drop_what_blocks(done)
                continue
            wheels = self._choose_wheels(tomllib.loads(self._lock_file.read_text("utf-8")).get("packages", ()))
            if wheels is not None:
                return wheels
        raise self._error("too many of the requirements have no wheel")

    def _error(self, reason: str, kind: type[FetchError] = UnsolvableError) -> FetchError:
        wanted = ", ".join(self._specs[:8])
        return kind(f"cannot resolve {wanted} for {self._target.platform} and Python {self._target.python}: {reason}")

    def _compile(self) -> subprocess.CompletedProcess[str]:
        environment = marker_environment(self._target)
        specs = list(self._specs)
        arguments = ["--python", sys.executable, "--python-version", environment["python_full_version"]]
        if _uv_can_name(self._target):
            arguments += ["--no-universal", "--python-platform", _uv_platform(self._target.platform)]
        else:
            # Have uv list every wheel, and choose here.
            arguments.append("--universal")
            specs = [_only_for(spec, environment) for spec in specs]
        unfit = [f"{name}!={version}" for name, versions in self._unfit_releases.items() for version in versions]
        arguments += ["--constraints", self._write("constraints.txt", unfit)]
        arguments += ["--excludes", self._write("excludes.txt", sorted({*self._present, *self.without_wheel}))]
        # Each of these overrides a setting of the user's, which could write their file or leave packages out.
        arguments += ["--output-file", str(self._lock_file), "--format=pylock.toml", "--no-build", "--deps"]
        self._lock_file.unlink(missing_ok=True)
        return run_uv(["pip", "compile", self._write("requirements.in", specs), *arguments], self._index_url)

    def _write(self, file_name: str, lines: Sequence[str]) -> str:
        path = self._folder / file_name
        path.write_text("\n".join(lines), encoding="utf-8")
        return str(path)

    def _drop_what_blocks(self, done: subprocess.CompletedProcess[str]) -> None:
        blocking: set[str] = set(map(canonicalize_name, _NEEDS_A_BUILD.findall(done.stderr)))
        blocking |= {name for name in self._unfit_releases if f"{name}!=" in done.stderr or f"{name}<" in done.stderr}
        blocking -= {*self._present, *self.without_wheel, *self._named}
        if blocking:
            self.without_wheel |= blocking
            return
        for name in self._unfit_releases:
            if name in self._named:
                raise self._error(f"{name} has no wheel for it")
        # uv exits 1 when the requirements conflict, and 2 when it cannot do its work.
        raise self._error(explain_failure(done), UnsolvableError if done.returncode == 1 else FetchError)

    def _choose_wheels(self, packages: Sequence[dict[str, Any]]) -> list[PackageRef] | None:
        """Return a wheel for each package of a pylock file, or None if one has none and uv must run again."""
        environment = marker_environment(self._target)
        chosen = []
        is_complete = True
        for package in packages:
            if not _uv_can_name(self._target) and not _applies(package, environment):
                continue
            wheel = best_wheel(wheels_in_pylock(package, self._folder), self._target)
            if wheel is None:
                self._rule_out(package["name"], package.get("version"))
                is_complete = False
            else:
                chosen.append(wheel)
        return chosen if is_complete else None

    def _rule_out(self, name: str, version: str | None) -> None:
        unfit = self._unfit_releases.setdefault(name, [])
        if version and version not in unfit and len(unfit) < _MOST_OLDER_RELEASES:
            unfit.append(version)
        elif name in self._named:
            raise self._error(f"{name} has no wheel for it")
        else:
            self.without_wheel.add(name)


def _applies(package: dict[str, Any], environment: dict[str, str]) -> bool:
    return "marker" not in package or Marker(package["marker"]).evaluate(environment)


def _only_for(spec: str, environment: dict[str, str]) -> str:
    """Add a marker to a requirement, so that a universal resolution need not satisfy any other platform."""
    requirement = Requirement(spec)
    conditions = [f'{key} == "{environment[key]}"' for key in (*_TARGET_MARKERS, "python_version")]
    if requirement.marker:
        conditions.append(f"({requirement.marker})")
    requirement.marker = Marker(" and ".join(conditions))
    return str(requirement)


def wheels_in_pylock(package: dict[str, Any], folder: Path) -> list[PackageRef]:
    """Return the files that one `[[packages]]` entry lists. Relative paths start at `folder`."""
    files = package.get("wheels") or filter(None, [package.get("archive")])
    return [
        PackageRef(
            PackageKind.PIP,
            package["name"],
            file.get("url") or (folder / file["path"]).resolve().as_uri(),
            package.get("version", ""),
            sha256=file.get("hashes", {}).get("sha256"),
            size=file.get("size"),
            md5=file.get("hashes", {}).get("md5"),
        )
        for file in files
    ]


def _uv_can_name(target: Target) -> bool:
    """uv takes the ABI from the Python that runs it, and of Linux's machines it knows both C libraries only for two."""
    platform = target.platform
    return target.python.is_usual and (platform.os is not OS.LINUX or platform.machine in ("x86_64", "arm64"))


def _uv_platform(platform: Platform) -> str:
    machine = {"arm64": "aarch64", "x86": "i686"}.get(platform.machine, platform.machine)
    if platform.os is OS.MACOS:
        return f"{machine}-apple-darwin"
    if platform.os is OS.WINDOWS:
        return f"{machine}-pc-windows-msvc"
    if platform.musl:
        return f"{machine}-unknown-linux-musl"
    glibc = host_os_version() if platform == host_platform() else None
    _, glibc_minor, *_ = glibc or _NEWEST_GLIBC
    minor = max((known for known in _UV_MANYLINUX_MINORS if known <= glibc_minor), default=_UV_MANYLINUX_MINORS[0])
    return f"{machine}-manylinux_2_{minor}"
