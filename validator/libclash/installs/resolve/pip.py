"""Resolving pip requirements for any platform and Python, to wheels only, with uv."""

import re
import subprocess
import tempfile
import tomllib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from libclash.installs.resolve import download, uv_inputs
from libclash.installs.resolve.uv_command import ask_uv, explain_failure
from libclash.installs.resolve.wheel_choice import best_wheel
from libclash.model.install_set import PackageKind, PackageRef, Target
from libclash.model.platforms import OS, Platform, host_os_version, host_platform
from libclash.model.results import Skipped
from libclash.model.terms import Terms
from libclash.packages.archives.facts import sha256_of
from libclash.packages.sources.python_metadata import marker_environment
from libclash.support import progress
from libclash.support.errors import FetchError, UnsolvableError, UsageError

_NEEDS_A_BUILD = re.compile(r"Wheels are (?:required|available) for `([^`]+)`")
_IS_FOR_OTHERS = re.compile(r"Wheels are available for `([^`]+)`")
_MOST_ROUNDS = 100
_MOST_OLDER_RELEASES = 20
"""A project may drop a Python or a machine, and make many releases after that."""
_NEWEST_GLIBC = (2, 39)
_UV_MANYLINUX_MINORS = (17, 28, *range(31, 41))
_TARGET_MARKERS = ("sys_platform", "platform_machine", "implementation_name", "platform_python_implementation")


def spec_name(text: str) -> str:
    try:
        return canonicalize_name(Requirement(text).name)
    except InvalidRequirement as error:
        raise UsageError(f"'{text}' is not a pip requirement: {str(error).splitlines()[0]}") from error


def resolve(
    specs: Sequence[str],
    present: Collection[str],
    target: Target,
    terms: Terms,
    *,
    named: Collection[str],
    preferred: Mapping[str, str] | None = None,
) -> tuple[list[PackageRef], list[Skipped]]:
    """Return the wheels to add to the distributions that are `present`, and the requirements that have no wheel.

    It is an error if one that is `named` has none. The `preferred` versions are kept where the requirements allow.
    """
    with (
        tempfile.TemporaryDirectory() as folder,
        progress.task(f"Resolving {', '.join(specs[:4])} for {target.platform}"),
    ):
        resolution = _Resolution(specs, present, named, target, terms, preferred or {}, Path(folder))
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
        terms: Terms,
        preferred: Mapping[str, str],
        folder: Path,
    ) -> None:
        self._specs = specs
        self._present = present
        self._named = named
        self._target = target
        self._terms = terms
        self._required = set(map(spec_name, terms.pip))
        self._preferred = preferred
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
        arguments = ["--python-version", environment["python_full_version"]]
        if _uv_can_name(self._target):
            arguments += ["--no-universal", "--python-platform", _uv_platform(self._target.platform)]
        else:
            # Have uv list every wheel, and choose here.
            arguments.append("--universal")
            specs = [_only_for(spec, environment) for spec in specs]
        unfit = [f"{name}!={version}" for name, versions in self._unfit_releases.items() for version in versions]
        arguments += ["--constraints", self._write("constraints.txt", [*self._terms.pip_constraints, *unfit])]
        if self._terms.pip_overrides:
            arguments += ["--overrides", self._write("overrides.txt", self._terms.pip_overrides)]
        arguments += ["--excludes", self._write("excludes.txt", sorted({*self._present, *self.without_wheel}))]
        # Each of these overrides a setting of the user's, which could write their file or leave packages out.
        arguments += ["--output-file", str(self._lock_file), "--format=pylock.toml", "--no-build", "--deps"]
        indexes = self._terms.indexes
        # uv keeps the versions that it finds in its output file.
        self._write(self._lock_file.name, uv_inputs.preferences(self._preferred, indexes))
        arguments += uv_inputs.for_requirements(specs, indexes, self._folder)
        return ask_uv(["pip", "compile", *arguments], indexes.default, uv_inputs.variables(indexes))

    def _write(self, file_name: str, lines: Sequence[str]) -> str:
        path = self._folder / file_name
        path.write_text("\n".join(lines), encoding="utf-8")
        return str(path)

    def _drop_what_blocks(self, done: subprocess.CompletedProcess[str]) -> None:
        blocking: set[str] = set(map(canonicalize_name, _NEEDS_A_BUILD.findall(done.stderr)))
        blocking |= {name for name in self._unfit_releases if f"{name}!=" in done.stderr or f"{name}<" in done.stderr}
        # A project may require an sdist. But what has only wheels for other platforms cannot be installed at all.
        blocking -= set(map(canonicalize_name, _IS_FOR_OTHERS.findall(done.stderr))) & self._required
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
            wheel = best_wheel(self._permitted(package), self._target)
            if wheel is None:
                self._rule_out(package["name"], package.get("version"))
                is_complete = False
            else:
                chosen.append(wheel)
        return chosen if is_complete else None

    def _permitted(self, package: dict[str, Any]) -> list[PackageRef]:
        """Return a package's wheels, or those among them whose hash the user has listed."""
        wheels = wheels_in_pylock(package, self._folder)
        hashes = self._terms.hashes.get(package["name"])
        if not hashes or not best_wheel(wheels, self._target):
            return wheels
        fitting = [wheel for wheel in wheels if best_wheel([wheel], self._target)]
        permitted = [wheel for wheel in fitting if _sha256_of(wheel) in hashes]
        if not permitted:
            raise self._error(f"{fitting[0].file_name} has none of the hashes that are listed for it", FetchError)
        return permitted

    def _rule_out(self, name: str, version: str | None) -> None:
        unfit = self._unfit_releases.setdefault(name, [])
        if version and version not in unfit and len(unfit) < _MOST_OLDER_RELEASES:
            unfit.append(version)
        elif name in self._named:
            searched = f" in its newest {len(unfit) + 1} releases" if len(unfit) == _MOST_OLDER_RELEASES else ""
            raise self._error(f"{name} has no wheel for it{searched}")
        else:
            self.without_wheel.add(name)


def _sha256_of(wheel: PackageRef) -> str:
    return wheel.sha256 or sha256_of(download.download_one(wheel))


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
