"""The loader's own account of what it loaded. Unlike a list that the process makes, it runs right up to a crash."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

_GLIBC_LINE = re.compile(r"\s*(\d+):\s+(?:trying file=(.*)|file=(.*) \[\d+\];\s+(generating|destroying) link map)")
_DYLD_LINE = re.compile(r"dyld(?:\[(\d+)\])?: (?:loaded: (?:<[-0-9A-F]+> )?|<[-0-9A-F]+> )(/.*)")


def variables(folder: Path) -> dict[str, str]:
    """Return the variables that turn the trace on.

    musl and Windows ignore them, and so does dyld for a hardened Python. The child then makes the list.
    """
    if sys.platform == "darwin":
        return {"DYLD_PRINT_LIBRARIES": "1", "DYLD_PRINT_TO_FILE": str(folder / "trace")}
    return {"LD_DEBUG": "files,libs", "LD_DEBUG_OUTPUT": str(folder / "trace")}


def read(folder: Path, pid: str) -> list[str]:
    for name, parse in ((f"trace.{pid}", parse_glibc), ("trace", parse_dyld)):
        if (folder / name).is_file():
            with (folder / name).open("rb") as lines:
                return parse(map(os.fsdecode, lines), pid)
    return []


def parse_glibc(lines: Iterable[str], pid: str) -> list[str]:
    """Return the libraries that stay loaded. A library that was searched for is the last file that was tried."""
    loaded: list[str] = []
    tried = ""
    for found in filter(None, map(_GLIBC_LINE.match, lines)):
        owner, candidate, name, action = found.groups()
        if owner != pid:
            continue
        if candidate:
            tried = candidate
        elif action == "generating":
            loaded.append(name if "/" in name else tried)
        elif name in loaded:
            loaded.remove(name)
    return loaded


def parse_dyld(lines: Iterable[str], pid: str) -> list[str]:
    """Return the images of a process, other than the first, which is the program. Older dylds name no process."""
    images = []
    for found in filter(None, map(_DYLD_LINE.match, lines)):
        owner, path = found.groups()
        if owner in (None, pid):
            images.append(path)
    return images[1:]
