"""Choosing, among the wheels of one release, the one that an installer would take."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from packaging import tags

from libclash.installs.resolve import systems
from libclash.model.install_set import PackageRef, Target
from libclash.model.platforms import OS, Platform, Version
from libclash.model.pythons import Implementation
from libclash.packages.sources import wheel_tags

_OLDER_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
"""By glibc's minor version."""
_OWN_ABI = "own"
"""It stands for PyPy's or GraalPy's ABI tag, which holds a release that a Target does not know."""


def best_wheel(
    wheels: Iterable[PackageRef], target: Target, system: Mapping[str, str] = {}, *, build_tag_first: bool = False
) -> PackageRef | None:
    """Return the wheel with the best tag, and among those the highest build tag. Poetry puts the build tag first.

    `system` has the virtual packages that say which release of the system it is.
    """
    ranks = tag_ranks(target, systems.os_version(target.platform, system))
    merits: dict[PackageRef, tuple[Any, ...]] = {}
    for wheel in wheels:
        build, own_tags = wheel_tags.build_and_tags(wheel.file_name)
        fitting = [ranks[tag] for tag in map(_with_any_release, own_tags) if tag in ranks]
        if fitting:
            merits[wheel] = (build, -min(fitting)) if build_tag_first else (-min(fitting), build)
    return max(merits, key=merits.__getitem__, default=None)


def _with_any_release(tag: tags.Tag) -> tags.Tag:
    return tags.Tag(tag.interpreter, _OWN_ABI, tag.platform) if tag.abi.startswith(("pypy", "graalpy")) else tag


@functools.cache
def tag_ranks(target: Target, os_version: Version) -> dict[tags.Tag, int]:
    """Return the tags that a target accepts, the best first."""
    python = target.python
    platforms = _platform_tags(target.platform, os_version)
    digits = "".join(map(str, python.version))
    if python.is_cpython:
        interpreter = f"cp{digits}"
        abi = interpreter + python.abi_flags + ("m" if python.version < (3, 8) else "")
        own = tags.cpython_tags(python.version, [abi], platforms)
    else:
        interpreter = ("pp" if python.implementation is Implementation.PYPY else "graalpy") + digits
        own = tags.generic_tags(interpreter, [_OWN_ABI], platforms)
    accepted = dict.fromkeys([*own, *tags.compatible_tags(python.version, interpreter, platforms)])
    return {tag: rank for rank, tag in enumerate(accepted)}


def _platform_tags(platform: Platform, os_version: Version) -> list[str]:
    machine = systems.wheel_machine(platform)
    if platform.os is OS.WINDOWS:
        return ["win32" if machine == "x86" else f"win_{machine}"]
    major, newest_minor = os_version
    if platform.os is OS.MACOS:
        return list(tags.mac_platforms((major, newest_minor), machine))
    names = []
    for minor in range(newest_minor, -1, -1):
        names.append(f"{'musllinux' if platform.musl else 'manylinux'}_{major}_{minor}")
        if minor in _OLDER_NAMES and not platform.musl:
            names.append(_OLDER_NAMES[minor])
    return [f"{name}_{machine}" for name in (*names, "linux")]
