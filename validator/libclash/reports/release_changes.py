"""What changed since the baseline, in a line for each change, however many builds it shows in."""

import re

from libclash.knowledge import runtimes
from libclash.model.install_set import platform_of
from libclash.model.results import Change, ChangeKind, Report
from libclash.reports import wording
from libclash.support import paths

_HASH = re.compile(r"-[0-9a-f]{8,32}(?=[.-]|$)")
"""What auditwheel and delvewheel add to the name of a library that they bundle."""
_VERSION = re.compile(r"\d+(?:\.\d+)+|(?<=\.)\d+(?=\.dylib|$)")
_PYTHON = re.compile(r"python3\.?\d+t?")
_FILE = "file "
_DIGEST = "sha256 "


def is_of_several_builds(report: Report) -> bool:
    return len({change.group for change in _changes(report)}) > 1


def summary(report: Report) -> list[str]:
    """Return lines such as "linux-64-musl: libstdc++ 6.0.32 to 6.0.33". They hold text from packages."""
    groups_of: dict[str, list[str]] = {}
    for change in _changes(report):
        for phrase in _phrases(change):
            groups_of.setdefault(phrase, []).append(change.group)
    phrases_on: dict[str, list[str]] = {}
    for phrase, groups in groups_of.items():
        phrases_on.setdefault(_platforms(groups, report), []).append(phrase)
    return [f"{where}: {', '.join(phrases)}" for where, phrases in phrases_on.items()]


def _changes(report: Report) -> tuple[Change, ...]:
    return (report.baseline.changes or ()) if report.baseline else ()


def _platforms(groups: list[str], report: Report) -> str:
    """Name a platform alone, if the change holds for all of its Pythons."""
    unchanged = {binary.group for binary in report.binaries or ()} - set(groups)
    partial = {platform_of(group) for group in unchanged}
    platforms = (platform_of(group) for group in groups)
    return wording.where(group if name in partial else name for group, name in zip(groups, platforms, strict=True))


def _phrases(change: Change) -> list[str]:
    name = runtimes.stem(change.path)
    if change.kind is not ChangeKind.CHANGED:
        return [f"{name} {change.kind}"]
    before = _commands(change.removed)
    after = _commands(change.added)
    phrases = [f"{name} gains {command}" for command in after if command not in before]
    phrases += [f"{name} loses {command}" for command in before if command not in after]
    old_path = next((line.removeprefix(_FILE) for line in change.removed if line.startswith(_FILE)), change.path)
    old_version = _version(old_path)
    new_version = _version(change.path)
    if old_version and new_version and old_version != new_version:
        return [f"{name} {old_version} to {new_version}", *phrases]
    if any(line.startswith(_DIGEST) for line in change.added):
        return [f"{name} rebuilt", *phrases]
    if not phrases and before != after:
        return [f"{name} lists its libraries in another order"]
    return phrases


def _version(path: str) -> str:
    return ".".join(_VERSION.findall(_HASH.sub("", paths.base_name(path))))


def _commands(lines: tuple[str, ...]) -> list[str]:
    return [_unversioned(line) for line in lines if not line.startswith((_FILE, _DIGEST))]


def _unversioned(command: str) -> str:
    """A bundled library's new name shows in every file that asks for it. It is told once, for the library.

    A Python that is new is compared with the one before, whose own library has another name.
    """
    command = _PYTHON.sub("python3*", command)
    is_bundled = _HASH.search(command) or "@" in command
    return _VERSION.sub("*", _HASH.sub("", command)) if is_bundled else command
