"""Solving conda specs for any platform."""

import asyncio
import contextlib
import functools
import os
import re
from collections.abc import Collection, Coroutine, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import rattler
from rattler import exceptions

from libclash.installs.resolve import credentials, download, repodata, systems
from libclash.installs.resolve.groups import Group, what_it_is_for
from libclash.model.install_set import PackageKind, PackageRef, Target
from libclash.model.platforms import OS, Platform, dotted, host_platform
from libclash.model.pythons import Interpreter
from libclash.model.terms import CondaRules, Terms
from libclash.packages.sources.conda import interpreter_of
from libclash.support import progress
from libclash.support.errors import FetchError, UnsolvableError, UsageError

DEFAULT_CHANNEL = "conda-forge"
_MOST_PATCH_RELEASES = 40
_PRIORITIES = {
    "strict": rattler.ChannelPriority.Strict,
    "flexible": rattler.ChannelPriority.Flexible,
    "disabled": rattler.ChannelPriority.Disabled,
}
_OVERRIDABLE = {
    OS.LINUX: ("glibc", "linux", "cuda", "archspec"),
    OS.MACOS: ("osx", "archspec"),
    OS.WINDOWS: ("win", "cuda", "archspec"),
}
_USUAL_RULES = CondaRules()
_CHANNEL_IN_BRACKETS = re.compile(r"""[\[,]\s*channel\s*=\s*["']?([^\s"',\]]+)""")
_SUBDIR = re.compile(r"/(noarch|(linux|osx|win)-(32|64|arm64|aarch64|armv7l|ppc64le|s390x|riscv64))/?$")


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


def channel_in(spec: str) -> str:
    """Return the channel that a spec names, as in `bioconda/linux-64::samtools` or `samtools[channel=bioconda]`."""
    if named := _CHANNEL_IN_BRACKETS.search(spec):
        return _SUBDIR.sub("", named[1])
    return _SUBDIR.sub("", spec.rpartition("::")[0].strip())


def admit_python(specs: Sequence[str], python: Interpreter) -> bool:
    """Whether the specs that name `python` admit some release of this version."""
    releases = [rattler.Version(dotted((*python.version, patch))) for patch in range(_MOST_PATCH_RELEASES)]
    for spec in specs:
        bounds = parse_spec(spec).version
        if spec_name(spec) == "python" and bounds and not any(map(rattler.VersionSpec(bounds).matches, releases)):
            return False
    return True


def solve_with_python(
    specs: Sequence[str], terms: Terms, group: Group, preferred: Sequence[rattler.RepoDataRecord] = ()
) -> Solution:
    """Solve for a group, and return the Python that the solve chose with the packages.

    A group's default Python is tried first. If the specs exclude it, any that the group's targets suit will do.
    """
    platform = group.target.platform
    pins = python_pins(group.target.python)
    files = [_record_of_file(url) for url in terms.conda_files]

    def solve_within(constraints: Sequence[str]) -> list[rattler.RepoDataRecord]:
        constraints = [*constraints, *terms.conda_constraints]
        system, rules = terms.virtual_packages, terms.conda_rules
        return solve(
            specs, terms.channels, platform, constraints, preferred=preferred, system=system, rules=rules, pinned=files
        )

    records = None
    if group.python_is_fixed:
        records = solve_within(pins)
    elif admit_python(specs, group.target.python):
        with contextlib.suppress(UnsolvableError):
            records = solve_within(pins)
    if records is None:
        floors = [source.pythons[0].oldest.version for source in group.sources if source.pythons]
        records = solve_within([f"python >={dotted(floor)}" for floor in floors])
    refs = [ref_of(record) for record in records]
    python = python_among(refs) or group.target.python
    for source in group.sources:
        if not source.suits_python(python):
            raise UnsolvableError(f"the conda packages need Python {python}, but {what_it_is_for(source)}")
    return Solution(Target(platform, python), refs)


def _record_of_file(url: str) -> rattler.RepoDataRecord:
    path = download.download_one(PackageRef(PackageKind.CONDA, "", url))
    try:
        return asyncio.run(rattler.RepoDataRecord.from_package_archive(path))
    except Exception as error:  # rattler's errors share no base class.
        raise FetchError(f"cannot read the conda package {url}: {error}") from None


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
    specs: Sequence[str],
    channels: Sequence[str],
    platform: Platform,
    constraints: Sequence[str] = (),
    *,
    preferred: Sequence[rattler.RepoDataRecord] = (),
    pinned: Sequence[rattler.RepoDataRecord] = (),
    system: Mapping[str, str] | None = None,
    rules: CondaRules = _USUAL_RULES,
) -> list[rattler.RepoDataRecord]:
    """`constraints` must hold for the packages that are in the solution, but bring none in.

    The `preferred` builds are kept where the specs allow. `system` has versions of virtual packages, such as `__cuda`.
    """
    specs = list(dict.fromkeys(sorted(specs, key=spec_name) if rules.sorts_specs else specs))
    parsed_specs = [parse_spec(spec) for spec in specs]
    parsed_constraints = [parse_spec(spec) for spec in constraints]
    # rattler looks for `bioconda::samtools` only among the channels that it is given.
    named_channels = filter(None, map(channel_in, specs))
    channels = list(dict.fromkeys([*(channels or [DEFAULT_CHANNEL]), *named_channels]))
    question = functools.partial(
        rattler.solve,
        [_channel_location(channel, platform) for channel in channels],
        parsed_specs,
        platforms=_subdirs(platform),
        virtual_packages=_virtual_packages(platform, system or {}, rules),
        channel_priority=_PRIORITIES[rules.priority],
        strategy=rules.strategy,
        exclude_newer=rules.exclude_newer,
        locked_packages=preferred,
        pinned_packages=pinned,
        constraints=parsed_constraints,
    )

    def ask(gateway: rattler.Gateway, *, adds_pip: bool) -> Coroutine[Any, Any, list[rattler.RepoDataRecord]]:
        return question(gateway=gateway, add_pip_as_python_dependency=adds_pip)

    with progress.task(f"Solving {', '.join(specs[:4])} for {platform}"):
        try:
            try:
                return repodata.ask(channels, functools.partial(ask, adds_pip=rules.adds_pip))
            except exceptions.SolverError as error:
                if not rules.adds_pip or not re.search(r"\bpip\b.*no candidates", str(error)):
                    raise
            return repodata.ask(channels, functools.partial(ask, adds_pip=False))
        except exceptions.SolverError as error:
            wanted = ", ".join([*specs, *constraints])
            raise UnsolvableError(f"no conda packages satisfy {wanted}:\n{str(error).strip()}") from error


def records_of(
    name: str, channels: Sequence[str], platform: Platform, rules: CondaRules = _USUAL_RULES
) -> list[rattler.RepoDataRecord]:
    """Return a package's builds, oldest first. With strict priority, the first channel that has it hides the rest."""
    records: list[rattler.RepoDataRecord] = []
    for channel in channels or [DEFAULT_CHANNEL]:
        if not records or rules.priority != "strict":
            records += records_in(channel, [name], platform)
    return sorted(records, key=lambda record: (record.version, record.build_number, record.file_name))


def records_in(channel: str, names: Sequence[str], platform: Platform) -> list[rattler.RepoDataRecord]:
    location = _channel_location(channel, platform)
    subdirs = _subdirs(platform)
    by_subdir = repodata.ask([channel], lambda gateway: gateway.query([location], subdirs, names, recursive=False))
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


def _virtual_packages(
    platform: Platform, stated: Mapping[str, str], rules: CondaRules
) -> list[rattler.GenericVirtualPackage]:
    versions = systems.virtual_packages(platform, {})
    if rules.reads_this_machine:
        if platform == host_platform():
            for found in (package.into_generic() for package in rattler.VirtualPackage.detect()):
                name = found.name.normalized
                versions[name] = str(found.build_string if name == "__archspec" else found.version)
        for name in _OVERRIDABLE[platform.os]:
            # An empty value takes the package away.
            versions[f"__{name}"] = os.environ.get(f"CONDA_OVERRIDE_{name.upper()}", versions.get(f"__{name}", ""))
    return [_virtual_package(name, value) for name, value in {**versions, **stated}.items() if value]


def _virtual_package(name: str, value: str) -> rattler.GenericVirtualPackage:
    version, build = ("1", value) if name == "__archspec" else (value, "0")
    build_string: Any = getattr(rattler, "BuildString", str)  # Older releases take a plain string.
    try:
        return rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), build_string(build))
    except Exception as error:  # rattler's errors share no base class.
        raise UsageError(f"'{value}' cannot be the value of the virtual package {name}: {error}") from None


def records_for(
    builds: Collection[tuple[str, str, str]], channels: Sequence[str], platform: Platform
) -> list[rattler.RepoDataRecord]:
    """Return what the channels have of these builds, each given by its name, version and build string."""
    found: dict[str, rattler.RepoDataRecord] = {}
    for channel in channels or [DEFAULT_CHANNEL]:
        missing = [name for name, _, _ in builds if name not in found]
        for record in records_in(channel, missing, platform) if missing else ():
            name = record.name.normalized
            is_preferred_format = name not in found or record.file_name.endswith(".conda")
            if is_preferred_format and (name, str(record.version), str(record.build)) in builds:
                found[name] = record
    return list(found.values())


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
