"""What a wheel's tags claim: the platforms and the Pythons. See the "Platform compatibility tags" specification."""

import functools
import re
from collections.abc import Iterable, Iterator

from packaging.tags import Tag, parse_tag
from packaging.utils import BuildTag, InvalidWheelFilename, parse_wheel_filename

from libclash.model.platforms import OS, PLATFORMS, Platform, Version, machine_name
from libclash.model.pythons import Implementation, Interpreter, PythonRange
from libclash.packages.sources.package import Promises

_OLD_MANYLINUX = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
_MACOS_MACHINES = {"universal2": ("x86_64", "arm64"), "intel": ("x86_64",), "universal": ("x86_64",)}
_VERSIONED_PLATFORM = re.compile(r"(macosx|manylinux|musllinux)_(\d{1,4})_(\d{1,4})_(\w+)")
_INTERPRETER = re.compile(r"(cp|py|pp|graalpy)3(\d{0,2})")
_IMPLEMENTATIONS = {"pp": Implementation.PYPY, "graalpy": Implementation.GRAALPY}
_ANY_PYTHON_3 = (3, 0)


@functools.lru_cache(maxsize=8192)
def build_and_tags(file_name: str) -> tuple[BuildTag, frozenset[Tag]]:
    """Return the build tag and the tags in a wheel's name. One that has been renamed has neither."""
    try:
        *_, build, tags = parse_wheel_filename(file_name)
    except InvalidWheelFilename:
        return (), frozenset()
    # A browser's second download ends in " (1)", which would pass for part of the platform.
    return (build, tags) if all(tag.platform.isidentifier() for tag in tags) else ((), frozenset())


def of_file_name(file_name: str) -> frozenset[Tag]:
    _, tags = build_and_tags(file_name)
    return tags


def of_wheel_file(lines: Iterable[str]) -> frozenset[Tag]:
    """Return the tags in the `Tag` fields of a WHEEL file."""
    tags: set[Tag] = set()
    for line in lines:
        try:
            tags |= parse_tag(line)
        except ValueError:
            continue
    return frozenset(tags)


def promises_of(tags: Iterable[Tag]) -> Promises:
    """Installers take a wheel when any tag fits, so the oldest system named is the promise."""
    promises: dict[Platform, Version | None] = {}
    for platform_tag in sorted({tag.platform for tag in tags}):
        for platform, version in _platforms(platform_tag):
            if platform in PLATFORMS.values():
                versions = filter(None, (version, promises.get(platform)))
                promises[platform] = min(versions, default=None)
    return promises


def _platforms(platform_tag: str) -> Iterator[tuple[Platform, Version | None]]:
    family, _, machine = platform_tag.partition("_")
    versioned = _VERSIONED_PLATFORM.fullmatch(platform_tag)
    if versioned:
        version = (int(versioned[2]), int(versioned[3]))
        machine = versioned[4]
        if family == "macosx":
            yield from _macos_platforms(machine, version)
        else:
            yield Platform(OS.LINUX, machine_name(machine), musl=family == "musllinux"), version
    elif family == "linux" or family in _OLD_MANYLINUX:
        yield Platform(OS.LINUX, machine_name(machine)), _OLD_MANYLINUX.get(family)
    elif family in ("win", "win32"):
        yield Platform(OS.WINDOWS, machine_name(machine or "x86")), None


def _macos_platforms(machines: str, version: Version) -> Iterator[tuple[Platform, Version]]:
    for machine in _MACOS_MACHINES.get(machines, (machines,)):
        # arm64 began with macOS 11, which old tools call 10.16.
        is_11_or_later = machine == "arm64" or version == (10, 16)
        yield Platform(OS.MACOS, machine), max(version, (11, 0)) if is_11_or_later else version


def pythons_of(tags: Iterable[Tag]) -> tuple[PythonRange, ...]:
    """Return the Pythons that the tags admit, oldest first. None are returned for a wheel that suits any."""
    ranges = {_python_range(tag) for tag in tags}
    admitted = [python_range for python_range in ranges if python_range]
    if any(each.any_implementation and each.oldest.version == _ANY_PYTHON_3 for each in admitted):
        return ()
    return tuple(sorted(admitted, key=lambda python_range: (python_range.oldest, python_range.later_versions)))


def _python_range(tag: Tag) -> PythonRange | None:
    spelling = _INTERPRETER.fullmatch(tag.interpreter)
    if spelling is None:
        return None
    kind, minor = spelling.groups()
    version = (3, int(minor or 0))
    if kind == "py":
        return PythonRange(Interpreter(version), later_versions=True, any_threading=True, any_implementation=True)
    implementation = _IMPLEMENTATIONS.get(kind, Implementation.CPYTHON)
    free_threaded = kind == "cp" and tag.abi.removesuffix("d").endswith("t")
    return PythonRange(
        Interpreter(version, implementation, free_threaded),
        later_versions=tag.abi.startswith("abi3") or not minor,
        any_threading=tag.abi == "none",
    )
