"""Requirements that point at a path or a URL, and not at an index."""

import contextlib
import copy
import os
import re
import urllib.parse
from dataclasses import replace
from pathlib import Path

from packaging.utils import InvalidSdistFilename, canonicalize_name, parse_sdist_filename

from libclash.installs.projects.model import Needs, PipNeed
from libclash.installs.resolve.locked import FROM_VCS, LOCAL_FOLDER, ONLY_SDIST, Unbuilt, is_wheel, local_path
from libclash.model.install_set import PackageKind, PackageRef
from libclash.support.errors import TargetError

_VCS = re.compile(r"(git|hg|svn|bzr)[+:]")
_URL = re.compile(r"[A-Za-z][\w+.-]+:")
_BARE = re.compile(r"[.~/]|[\w+.-]+[:/\\]|[^\s@;]+\.(whl|zip|tar\.gz)\s*(;|\[|$)")
_EGG = re.compile(r"[#&]egg=([\w.-]+)")
_EXTRAS = re.compile(r"(.*)\[([\w\s,.-]*)\]")


def is_bare(line: str) -> bool:
    """Whether a line of a requirements file is a path or a URL with no name before it."""
    return bool(_BARE.match(line))


def without_extras(reference: str) -> tuple[str, list[str]]:
    found = _EXTRAS.fullmatch(reference)
    return (found[1], found[2].replace(",", " ").split()) if found else (reference, [])


def as_url(reference: str, folder: Path) -> str:
    """A relative path starts at the folder of its file.

    pip starts at the working directory, so requirements/dev.txt may have `-e .`. The folders above are tried for that.
    """
    try:
        if _URL.match(reference) and not re.match(r"file:(?!/)", reference):
            urllib.parse.urlsplit(reference)
            return reference
        path = _EGG.split(reference)[0]
        path = os.path.expanduser(path.removeprefix("file:").replace("\\", "/"))
        places = [start / path for start in (folder, *folder.parents)]
        place = next(filter(_is_project if path.strip("./") == "" else os.path.exists, places), places[0])
        return Path(os.path.realpath(place)).as_uri()
    except ValueError as error:
        raise TargetError(f"{reference!r}, in a project file in {folder}, is no URL and no path: {error}") from None


def _is_project(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in ("pyproject.toml", "setup.py", ".git")) or any(
        folder.glob("*.whl")
    )


def name_in(url: str) -> str | None:
    """Return the package that a wheel's name, an `#egg=` or an sdist's name tells."""
    file_name = PackageRef(PackageKind.PIP, "", url).file_name
    if is_wheel(url):
        return canonicalize_name(file_name.partition("-")[0])
    if egg := _EGG.search(url):
        return canonicalize_name(egg[1])
    if "/archive/" not in url:  # A repository's archive is named after a tag.
        with contextlib.suppress(InvalidSdistFilename):
            return parse_sdist_filename(file_name)[0]
    return None


def why_unbuilt(url: str) -> str:
    """Return what kind of source a URL is, given that it is no wheel."""
    if _VCS.match(url):
        return FROM_VCS
    path = local_path(url)
    return LOCAL_FOLDER if path and not os.path.isfile(path) else ONLY_SDIST


def add_requirement(needs: Needs, need: PipNeed, folder: Path) -> None:
    """Add a requirement for uv to resolve. One that uv could only fetch with git, or only build, is listed at once."""
    if not need.requirement.url:
        needs.pip.append(need)
        return
    requirement = copy.copy(need.requirement)
    requirement.url = url = as_url(need.requirement.url, folder)
    path = local_path(url)
    has_pyproject = path is not None and os.path.isfile(path / "pyproject.toml")
    if is_wheel(url) or has_pyproject:
        needs.pip.append(replace(need, requirement=requirement))
    else:
        needs.unbuilt.append(Unbuilt(need.name, why_unbuilt(url), requirement.marker))
    if path and has_pyproject:
        needs.local_projects.append(path)
