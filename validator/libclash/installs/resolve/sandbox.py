"""Where uv is asked what it would install. The project may be a stranger's, so uv can run and change nothing of it.

It works on a copy of the project, with a Python that cannot build, and with no git or keyring on its PATH.
"""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from libclash.installs.resolve import credentials, inert_python, static_metadata, uv_settings
from libclash.installs.resolve.locked import FROM_VCS, ONLY_SDIST, Unbuilt, local_path
from libclash.installs.resolve.project_copy import ProjectCopy
from libclash.installs.resolve.uv_command import run_uv
from libclash.model.terms import Indexes
from libclash.support import cache

_MOST_ROUNDS = 300
_FAILED_PACKAGE = re.compile(r"^\W*(?:error: )?Failed to [\w ]+ `([\w.-]+)(?:==([^`]+)| @ ([^`]+))`", re.MULTILINE)
_FAILED_WHEEL = re.compile(r"Failed to fetch: \S+/([\w.]+)-([^-\s/]+)-[^\s/]+\.whl()")
_WANTS_A_PROGRAM = re.compile(r"absent.python|Git executable not found")
_IS_GONE = re.compile(r"\((40[34]|410) [\w ]+\)|No such file or directory")
_BOUND = r"[<>=!]=?\d(?:[\w.+!]*\w)?(?:\.\*)?"
_REQUIRED = re.compile(rf"(?:depends? on|requires?) ([\w.-]+)(?:\[[^\]]*\])?({_BOUND}(?:, ?{_BOUND})*)")

LeaveOut = Callable[[str, str | None], None]
"""It keeps uv from reading a package, given by its name, and by its version if it comes from an index."""


@contextlib.contextmanager
def sandbox(indexes: Indexes, python: Mapping[str, object]) -> Iterator["Sandbox"]:
    """`python` is what `inert_python.describe` returns."""
    with tempfile.TemporaryDirectory(dir=cache.directory("scratch")) as folder:
        yield Sandbox(Path(folder).resolve(), indexes, python)


class Sandbox:
    def __init__(self, folder: Path, indexes: Indexes, python: Mapping[str, object]) -> None:
        self.folder = folder
        self.copy = ProjectCopy(folder / "copy")
        self.left_out: dict[str, Unbuilt] = {}
        """What uv could not read, by name."""
        self.incomplete: set[str] = set()
        """The local projects whose requirements only a build could tell."""
        self._made_static: set[Path] = set()
        self._without_version: dict[str, tuple[Path, SpecifierSet]] = {}
        """By name: the pyproject.toml of each project that has a made-up version, and the bounds that it must meet."""
        self._python = inert_python.write(folder, python)
        self.write("uv.toml", [])  # uv's search for a project's settings ends here.
        self.directory = self.copy.open(indexes.folder) if indexes.folder else folder
        credentials.remember_settings(indexes)
        absent = str(folder / "absent")
        self._variables = {**_index_variables(indexes), "PATH": absent, "UV_PROJECT_ENVIRONMENT": absent}

    def write(self, file_name: str, lines: Sequence[str]) -> str:
        path = self.folder / file_name
        path.write_text("\n".join(lines), encoding="utf-8")
        return str(path)

    def ask(self, arguments: Sequence[str]) -> subprocess.CompletedProcess[str]:
        # Without isolation, uv installs no build requirements before it finds that it cannot build.
        fixed = ["--python", str(self._python), "--no-build-isolation", "--directory", str(self.directory)]
        return run_uv([*arguments, *fixed], variables=self._variables)

    def ask_for_paths(self, arguments: Sequence[str]) -> list[Path]:
        """Return the folders that a `uv workspace` command prints. It uses no Python. A failure shows again later."""
        done = run_uv([*arguments, "--directory", str(self.directory)], variables=self._variables)
        return [self.copy.original(Path(line)) for line in done.stdout.splitlines()]

    def ask_without_builds(self, arguments: Sequence[str], leave_out: LeaveOut) -> subprocess.CompletedProcess[str]:
        """Ask again and again, each time with a way around what uv last wanted to build or could not fetch."""
        tried: set[str] = set()
        while True:
            done = self.ask(arguments)
            if done.returncode and self._fit_versions(done.stderr):
                continue
            failed = done.returncode and (_FAILED_PACKAGE.search(done.stderr) or _FAILED_WHEEL.search(done.stderr))
            if not failed or failed[0] in tried or len(tried) == _MOST_ROUNDS:
                break
            tried.add(failed[0])
            name, version, url = canonicalize_name(failed[1]), failed[2] and unquote(failed[2]), failed[3] or ""
            place = local_path(url.partition("#")[0])
            wants_a_program = _WANTS_A_PROGRAM.search(done.stderr)
            if place and place.is_dir():
                self._make_static(self.copy.original(place), name)
                if place != self.copy.original(place):
                    continue
                # It is named by an absolute path, so uv does not read the copy.
                self.incomplete.add(name)
            elif not wants_a_program and not _IS_GONE.search(done.stderr):
                break
            if wants_a_program or (place and place.is_dir()):
                self.left_out[name] = Unbuilt(name, FROM_VCS if url.startswith("git+") else ONLY_SDIST)
            else:
                self.left_out[name] = Unbuilt(name, "the index lists a file of it that is not there", is_gone=True)
            leave_out(name, version)
        done.stderr = self.copy.with_original_paths(done.stderr)
        return done

    def _fit_versions(self, error: str) -> bool:
        """Move each made-up version into the bounds that uv's error names. Return whether one has moved."""
        has_moved = False
        for name, more in _REQUIRED.findall(error):
            if name not in self._without_version:
                continue
            path, bounds = self._without_version[name]
            with contextlib.suppress(ValueError):
                bounds &= more
                tables = self.copy.read_toml(path)
                version = static_metadata.version_within(bounds)
                if version and not bounds.contains(tables["project"]["version"], prereleases=True):
                    tables["project"]["version"] = version
                    self.copy.write_toml(path, tables)
                    self._without_version[name] = path, bounds
                    has_moved = True
        return has_moved

    def in_the_copy(self, spec: str) -> str:
        """Point a requirement on a local project at its copy, which uv can read without a build."""
        if "file:" not in spec:
            return spec
        requirement = Requirement(spec)
        folder = local_path(requirement.url or "")
        if folder and folder.is_dir():
            requirement.url = self._make_static(folder, canonicalize_name(requirement.name)).as_uri()
        return str(requirement)

    def _make_static(self, folder: Path, name: str) -> Path:
        """Give a local project a pyproject.toml that needs no build, and return its place in the copy."""
        if folder not in self._made_static:
            self._made_static.add(folder)
            path = folder / "pyproject.toml"
            static = static_metadata.made_static(self.copy.read_toml(path), folder, name)
            with contextlib.suppress(InvalidRequirement, TypeError):
                project = static.tables["project"]
                project["dependencies"] = list(map(self.in_the_copy, project.get("dependencies", [])))
            self.copy.write_toml(path, static.tables)
            if static.tables["project"]["version"] == static_metadata.UNKNOWN_VERSION:
                self._without_version[name] = path, SpecifierSet()
            if not static.is_complete:
                self.incomplete.add(name)
        return self.copy.open(folder)


def _index_variables(indexes: Indexes) -> dict[str, str]:
    """An index's URL may hold a secret, so none goes on the command line, where other users could read it."""
    default = uv_settings.default_index(indexes.default, indexes.folder)
    others = [uv_settings.Index(url, indexes.names.get(url, "")) for url in indexes.extra]
    variables = {}
    if indexes.folder is None:
        known = uv_settings.uv_indexes(Path.cwd())
        default = default or next((_spelled(index) for index in known if index.is_default), None)
        others += [index for index in known if not index.is_default and not index.is_explicit]
    if default:
        credentials.remember(default)
        variables["UV_DEFAULT_INDEX"] = uv_settings.as_url(default, Path())
    if others:
        variables["UV_INDEX"] = " ".join(dict.fromkeys([*map(_spelled, others), *os.getenv("UV_INDEX", "").split()]))
    if indexes.merged and indexes.extra:
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    if indexes.prereleases:
        variables["UV_PRERELEASE"] = "allow"
    if indexes.exclude_newer:
        variables["UV_EXCLUDE_NEWER"] = indexes.exclude_newer
    if indexes.trusted_hosts:
        variables["UV_INSECURE_HOST"] = " ".join([*indexes.trusted_hosts, *os.getenv("UV_INSECURE_HOST", "").split()])
    return variables


def _spelled(index: uv_settings.Index) -> str:
    return f"{index.name}={index.url}" if index.name else index.url
