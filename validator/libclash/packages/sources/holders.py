"""Folders and archives that only hold packages: dist/, a conda channel, a CI artifact."""

import contextlib
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from libclash.packages.archives.facts import sha256_of
from libclash.packages.archives.zip_archive import ZipArchive
from libclash.packages.sources.environment import is_environment
from libclash.support import cache
from libclash.support.errors import TargetError
from libclash.support.files import replacing

_PACKAGE_NAME = re.compile(r".*\.(whl|conda)|.+-\d[^-]*-[^-]+\.tar\.bz2")
_CHANNEL_SUBDIR = re.compile(r"noarch|(linux|osx|win)-\w+")
_NATIVE_NAME = re.compile(r"\.(so|dylib|dll|pyd|exe)(\.\d+)*$")


def expand(targets: Iterable[Path]) -> Iterator[Path]:
    """Replace each collection by the packages in it, and a pattern that the shell left by its matches."""
    for target in targets:
        if target.is_dir() and not is_environment(target):
            yield from packages_in_folder(target) or [target]
        elif "*" in target.name and not target.exists():
            yield from sorted(target.parent.glob(target.name)) or [target]
        elif target.suffix.lower() == ".zip" and target.is_file():
            yield from _packages_in_zip(target)
        else:
            yield target


def _packages_at(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if _PACKAGE_NAME.fullmatch(entry.name))


def packages_in_folder(folder: Path) -> list[Path]:
    """Return the packages at its top and in a channel's subdirs. Never deeper: a build root also holds downloads."""
    entries = sorted(folder.iterdir())
    subfolders = [entry for entry in entries if entry.is_dir() and _CHANNEL_SUBDIR.fullmatch(entry.name)]
    if all(entry.is_dir() and not entry.name.startswith(".") for entry in entries) and not subfolders:
        # Downloading all of a workflow's artifacts gives one folder for each.
        subfolders = entries if all(map(_packages_at, entries)) else []
    return [package for holder in (folder, *subfolders) for package in _packages_at(holder)]


def _packages_in_zip(path: Path) -> list[Path]:
    """Unpack a zip's packages into the cache. The zip itself stays a target if it has none, or binaries too."""
    if not zipfile.is_zipfile(path):
        return [path]
    archive = ZipArchive(path)
    names = sorted(name for name in archive.members if _PACKAGE_NAME.fullmatch(name.rpartition("/")[2]))
    if not names:
        return [path]
    folder = cache.directory("downloads")
    digest = sha256_of(path)[:20]
    # Each has a folder of its own, as a download does: packages for different platforms can share a name.
    packages = [folder / f"{digest}-{number}" / Path(name).name for number, name in enumerate(names)]
    for name, package in zip(names, packages, strict=True):
        _unpack(archive, name, package)
    return [*packages, path] if any(map(_NATIVE_NAME.search, archive.members)) else packages


def _unpack(archive: ZipArchive, name: str, destination: Path) -> None:
    with contextlib.suppress(OSError):
        if destination.stat().st_size == archive.members[name].file_size:
            cache.touch(destination)
            return
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with replacing(destination) as scratch, scratch.open("wb") as stream:
            stream.writelines(archive.chunks(name))
    except OSError as error:
        raise TargetError(f"cannot save {destination}: {error.strerror}. LIBCLASH_CACHE moves the cache.") from error
