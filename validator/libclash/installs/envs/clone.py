"""A cheap copy of a prefix, to install into. It keeps the layout, so relative library paths still lead home."""

import hashlib
import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from libclash.packages.sources.environment import NOT_INSTALLED

_SMALL = 1 << 14
"""Scripts and records, which an installer may write over in place, are copied and not linked."""


def _entries(folder: Path, within: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield every file, link and folder with its relative path, a folder before its contents."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if within or entry.name not in NOT_INSTALLED:
            yield within + entry.name, entry
            if entry.is_dir(follow_symlinks=False):
                yield from _entries(Path(entry.path), f"{within}{entry.name}/")


def fingerprint(root: Path) -> str:
    """Return a digest that changes when a file of the prefix does."""
    digest = hashlib.sha256(os.fsencode(root))
    for name, entry in _entries(root):
        if "__pycache__" not in name and not entry.is_dir(follow_symlinks=False):
            status = entry.stat(follow_symlinks=False)
            digest.update(repr((name, status.st_size, status.st_mtime_ns, status.st_ino)).encode())
    return digest.hexdigest()


def clone(root: Path, copy: Path, without: Collection[str]) -> None:
    """Copy a prefix without some of its files.

    A folder that this empties is left out too: Python would take it for a namespace package.
    """
    thinned = {parent.as_posix() for name in without for parent in Path(name).parents}
    copy.mkdir()
    for name, entry in _entries(root):
        folder = name.rpartition("/")[0]
        if name in without or (folder.endswith("/__pycache__") and folder.rpartition("/")[0] in thinned):
            continue
        if entry.is_dir(follow_symlinks=False):
            if name not in thinned and not name.endswith("/__pycache__"):
                (copy / name).mkdir(parents=True, exist_ok=True)
            continue
        (copy / folder).mkdir(parents=True, exist_ok=True)
        if entry.is_symlink():
            target = Path(os.readlink(entry))
            if target.is_relative_to(root):
                target = copy / target.relative_to(root)
            (copy / name).symlink_to(target)
        elif entry.is_file():
            _link_or_copy(entry, copy / name, may_link=folder != "conda-meta" and entry.stat().st_size > _SMALL)


def _link_or_copy(entry: os.DirEntry[str], destination: Path, *, may_link: bool) -> None:
    if may_link:
        try:
            os.link(entry, destination)
            return
        except OSError:
            pass  # Another file system, or another user's file.
    shutil.copy2(entry, destination)
