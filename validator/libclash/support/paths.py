"""Paths inside a prefix: POSIX strings on every host. Escapes are caught here, for every kind of archive."""

import re
from collections.abc import Container, Iterable, Mapping
from pathlib import Path

from libclash.support.errors import TargetError

_MOST_LINKS = 40
_DRIVE = re.compile(r"[A-Za-z]:")


class LinkLoopError(OSError):
    pass


def is_absolute(path: str) -> bool:
    return path.startswith("/") or (path[1:2] == ":" and bool(_DRIVE.match(path)))


def join(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}" if folder else name


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def base_name(path: str) -> str:
    return path.rpartition("/")[2]


def is_within(path: str, folder: str) -> bool:
    return not folder or path.startswith(folder + "/")


def member_name(archive: Path, name: str) -> str:
    """Return an archive member's name in normal form. One that would land outside makes the archive unreadable."""
    if name[:1] not in "./" and not any(map(name.__contains__, ("/.", "//", "\\", ":"))):
        return name.removesuffix("/")
    parts = name.replace("\\", "/").split("/")
    if ".." in parts or is_absolute(name.replace("\\", "/")):
        raise TargetError(f"{archive}: the member {name!r} would be installed outside the prefix")
    return "/".join(part for part in parts if part not in ("", "."))


def resolve(path: str, links: Mapping[str, str], folders: Container[str] | None = None) -> str | None:
    """Follow links as the kernel does. A path that leaves the tree comes back absolute, or starting with `..`.

    With `folders`, return None if the path leads through a folder that is not there.
    """
    done, pending, links_left = "", path.split("/")[::-1], _MOST_LINKS
    while pending:
        part = pending.pop()
        if part in ("", "."):
            continue
        if folders is not None and done not in folders:
            return None
        if part == "..":
            if not done:
                return "/".join(["..", *pending[::-1]])
            done = parent(done)
        elif (target := links.get(step := join(done, part))) is None:
            done = step
        elif is_absolute(target):
            return "/".join([target, *pending[::-1]])
        elif links_left := links_left - 1:
            pending += target.split("/")[::-1]
        else:
            raise LinkLoopError(path)
    return done


def leaves_tree(resolved: str) -> bool:
    return is_absolute(resolved) or resolved == ".." or resolved.startswith("../")


def check_links(archive: Path, links: Mapping[str, str], files: Iterable[str]) -> None:
    """Refuse an archive whose links loop, lead outside, or have members written through them to the outside."""
    for name in (*links, *files) if links else ():
        try:
            escapes = leaves_tree(resolve(name, links) or "")
        except LinkLoopError:
            raise TargetError(f"{archive}: the link {name!r} is part of a loop") from None
        if escapes:
            raise TargetError(f"{archive}: the member {name!r} leads outside the prefix through a link")
