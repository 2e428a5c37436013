"""Requirements that point at a path or a URL, and not at an index."""

import os
import re
import urllib.parse
from pathlib import Path

from packaging.utils import canonicalize_name

from libclash.installs.projects.model import FROM_VCS, LOCAL_FOLDER, ONLY_SDIST
from libclash.model.install_set import PackageKind, PackageRef
from libclash.support.errors import TargetError

_VCS = re.compile(r"(git|hg|svn|bzr)[+:]")
_URL = re.compile(r"[A-Za-z][\w+.-]+:")
_BARE = re.compile(r"[.~/]|[\w+.-]+[:/\\]|[^\s@;]+\.(whl|zip|tar\.gz)\s*(;|\[|$)")
_EXTRAS = re.compile(r"(.*)\[([\w\s,.-]*)\]")


def is_bare(line: str) -> bool:
    """Whether a line of a requirements file is a path or a URL with no name before it."""
    return bool(_BARE.match(line))


def without_extras(reference: str) -> tuple[str, list[str]]:
    found = _EXTRAS.fullmatch(reference)
    return (found[1], found[2].replace(",", " ").split()) if found else (reference, [])


def as_url(reference: str, folder: Path) -> str:
    """A relative path starts at the folder of its file, or else, as pip has it, at the working directory."""
    try:
        if _URL.match(reference) and not re.match(r"file:(?!/)", reference):
            urllib.parse.urlsplit(reference)
            return reference
        path = os.path.expanduser(reference.removeprefix("file:").replace("\\", "/"))
        is_from_here = os.path.exists(path) and not os.path.exists(folder / path)
        return Path(os.path.realpath(path if is_from_here else folder / path)).as_uri()
    except ValueError as error:
        raise TargetError(f"{reference!r}, in a project file in {folder}, is no URL and no path: {error}") from None


def local_path(url: str) -> Path | None:
    return PackageRef(PackageKind.PIP, "", url).local_path if url.startswith("file:") else None


def is_wheel(url: str) -> bool:
    return urllib.parse.urlsplit(url).path.endswith(".whl")


def name_in(url: str) -> str | None:
    """Return the package that a wheel's name or an `#egg=` tells."""
    if is_wheel(url):
        return canonicalize_name(PackageRef(PackageKind.PIP, "", url).file_name.partition("-")[0])
    egg = re.search(r"[#&]egg=([\w.-]+)", url)
    return canonicalize_name(egg[1]) if egg else None


def why_unbuilt(url: str) -> str:
    """Return what kind of source a URL is, given that it is no wheel."""
    if _VCS.match(url):
        return FROM_VCS
    path = local_path(url)
    return LOCAL_FOLDER if path and not os.path.isfile(path) else ONLY_SDIST
