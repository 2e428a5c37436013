"""Where an environment keeps its undo record and its lock, whichever of its folders the user names."""

import os
from collections.abc import Iterator
from pathlib import Path

from libclash.packages.sources.environment import SITE_PATTERNS

_LIBRARY_FOLDERS = ("lib", "lib64", "library")


def top_of(folder: Path) -> Path:
    """Return the top of the environment that a folder is part of, or else the folder itself. Links are resolved."""
    folder = folder.resolve()
    if _is_venv_or_prefix(folder):
        return folder
    for above in folder.parents:
        if _is_venv_or_prefix(above):
            # The other folders of a prefix can hold anything: conda keeps its builds and its cache there.
            is_installed = folder.relative_to(above).parts[0].lower() in _LIBRARY_FOLDERS
            return above if is_installed else folder
        if _may_be_site_packages_of(above, folder) and folder in _site_folders(above):
            return above
    return folder


def _is_venv_or_prefix(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg") or os.path.isdir(folder / "conda-meta")


def _may_be_site_packages_of(top: Path, folder: Path) -> bool:
    return folder.relative_to(top).parts[0].lower() == "lib" and folder.name == "site-packages"


def _site_folders(top: Path) -> Iterator[Path]:
    for pattern in SITE_PATTERNS:
        yield from (site.resolve() for site in top.glob(pattern))


def for_lock(folder: Path) -> Path:
    """Return the folder to lock: the top, unless the user may write only below it, as can be in /usr/local."""
    top = top_of(folder)
    return top if os.access(top, os.W_OK) else folder.resolve()


def for_new_record(folder: Path) -> Path:
    """Return the folder for a new undo record. Files move by renaming, so it must be on the same file system."""
    top = for_lock(folder)
    return top if top.stat().st_dev == folder.stat().st_dev else folder.resolve()


def with_records(folder: Path) -> list[Path]:
    """Return every folder that may hold a record. Release 0.1.0 wrote it in the folder that was named."""
    top = top_of(folder)
    return list(dict.fromkeys([top, *_site_folders(top), folder.resolve()]))
