"""Installed environments: conda prefixes, venvs and bare site-packages folders, with each file's real owner."""

import collections
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from libclash.model.install_set import PackageKind, PackageRef, Target
from libclash.model.platforms import PLATFORMS, Platform, host_platform
from libclash.model.pythons import Interpreter, PythonRange
from libclash.packages.sources import build_prefix, conda, python_metadata, python_names, wheel_tags
from libclash.packages.sources.directory_store import DirectoryStore
from libclash.packages.sources.package import Form, Layout, Package, Source, dist_info_title
from libclash.support import paths
from libclash.support.errors import TargetError

NOT_INSTALLED = ("pkgs", "envs", "conda-bld")
"""The folders of a conda base environment that are no part of it."""
SITE_PATTERNS = ("lib/python3.*/site-packages", "lib/pypy3.*/site-packages", "Lib/site-packages", "lib/site-packages")
_EXTENSION_NAME = re.compile(r"\.(so|pyd)$")
_LIBRARY_NAME = re.compile(r"\.(so|dylib|dll)\b")


def _site_packages(root: Path) -> str | None:
    """Return the path of site-packages within `root`: empty if that is `root` itself, and None if there is none."""
    found = [site for pattern in SITE_PATTERNS for site in root.glob(pattern) if not site.parent.is_symlink()]
    if found:
        fullest = max(found, key=lambda site: len(os.listdir(site)))
        return fullest.relative_to(root).as_posix()
    return "" if any(root.glob("*.dist-info")) else None


def is_environment(root: Path) -> bool:
    return (root / "conda-meta").is_dir() or _site_packages(root) is not None


class Environment(Source):
    def __init__(self, path: Path, *, building: bool = False) -> None:
        self.path = path
        kind = PackageKind.BUILD_PREFIX if building else PackageKind.ENVIRONMENT
        self.ref = PackageRef(kind, "the environment", str(path))
        self.store = DirectoryStore(path)
        self.conda = (path / "conda-meta").is_dir()
        self._building = building
        self._site = _site_packages(path)
        names, self._links = self.store.walk(NOT_INSTALLED if self.conda else ())
        names += self._take_linked_files()
        self._conda_records = {
            name: conda.parse_json((path / name).read_bytes(), str(path / name))
            for name in names
            if paths.parent(name) == "conda-meta" and name.endswith(".json")
        }
        self._names = [name for name in names if not name.startswith("conda-meta/")]
        self._present = set(self._names)
        python_code = [name for name in self._names if self._is_python_code(name)]
        self.store.prefetch(python_code, others=[*self._names, *map(str, self._links.items())])
        self._others = sorted(set(names).difference(python_code))
        python = self._find_python(python_code)
        self.pythons = (PythonRange(python),) if python else ()
        platform = self._find_platform(python_code)
        self.promises = {platform: None} if platform else {}

    def _take_linked_files(self) -> list[str]:
        """Count as files the links that lead from site-packages to a file outside, as uv makes them into its cache."""
        root = Path(os.path.realpath(self.path))
        files = []
        for name in self._links if self._site is not None else ():
            if paths.is_within(name, self._site or ""):
                real = Path(os.path.realpath(root / name))
                if real.is_file() and not real.is_relative_to(root):
                    files.append(name)
        for name in files:
            del self._links[name]
        return sorted(files)

    @property
    def fingerprint(self) -> str | None:
        stamps = None if self._building else self.store.digest_of_stamps(self._others)
        return stamps and f"{self.store.fingerprint} {stamps}"

    @property
    def is_empty(self) -> bool:
        has_packages = self._conda_records or any(".dist-info/" in name for name in self._names)
        return not self._building and not has_packages and not self.promises

    def _is_python_code(self, name: str) -> bool:
        """Whether a file lies in site-packages or in the standard library beside it."""
        return self._site is not None and paths.is_within(name, paths.parent(self._site))

    def _find_python(self, python_code: list[str]) -> Interpreter | None:
        by_folder = python_names.python_of_site_packages(self._site or "")
        if by_folder:
            return by_folder
        for name in (*python_code, *self._names):
            by_file = python_names.python_of_file(paths.base_name(name))
            if by_file:
                return by_file
        return None

    def _find_platform(self, python_code: list[str]) -> Platform | None:
        """Return the platform that most packages or binaries are for, or None if nothing tells."""
        subdirs = (str(record.get("subdir")) for record in self._conda_records.values())
        votes = collections.Counter(PLATFORMS[subdir] for subdir in subdirs if subdir in PLATFORMS)
        if not votes:
            votes.update(self._platforms_of(filter(_EXTENSION_NAME.search, python_code)))
        if not votes:
            votes.update(self._platforms_of(filter(_LIBRARY_NAME.search, self._names)))
        return max(votes, key=lambda platform: (votes[platform], platform == host_platform()), default=None)

    def _platforms_of(self, names: Iterable[str]) -> Iterator[Platform]:
        for name in names:
            native = self.store.facts(name).native
            if native:
                yield from native.platforms()

    def layout(self, target: Target) -> Layout:
        site = self._site
        if site is None:
            site = Layout.usual(target.platform, target.python, conda=self.conda).site_packages
        return Layout(target.platform, target.python, site, self.conda, self.path)

    def packages(self, layout: Layout) -> list[Package]:
        packages = [self._conda_package(manifest, record) for manifest, record in self._conda_records.items()]
        if self._building:
            packages = [replace(package, judged=False) for package in packages]
        else:
            from_conda = {path for package in packages for path in package.files}
            packages += self._pip_packages(layout, from_conda)
        return [*packages, self._remainder(packages, layout)]

    def _remainder(self, packages: list[Package], layout: Layout) -> Package:
        """Return the files that no record lists. In a build prefix, they are the package that is being built."""
        owned = {path for package in packages for path in (*package.files, *package.links)}
        files = {name: name for name in self._names if name not in owned}
        links = {name: target for name, target in self._links.items() if name not in owned}
        if not self._building:
            return Package("unowned files", "", "", Form.INSTALLED, self.store, files, links)
        name = os.environ.get("PKG_NAME", "the package being built")
        package = Package(name, os.environ.get("PKG_VERSION", ""), "conda", Form.BUILDING, self.store, files, links)
        try:
            return build_prefix.with_recipe(package, self.path, layout.platform)
        except TargetError as error:
            return replace(package, recipe_error=str(error))

    def _installed(self, name: str, version: str, installer: str, recorded: dict[str, bytes | None]) -> Package:
        files = {path: path for path in recorded if path in self._present}
        links = {path: self._links[path] for path in recorded if path in self._links}
        return Package(name, version, installer, Form.INSTALLED, self.store, files, links, recorded)

    def _conda_package(self, manifest: str, record: dict[str, Any]) -> Package:
        paths_data = record.get("paths_data")
        entries = conda.list_of(dict, paths_data.get("paths")) if isinstance(paths_data, dict) else []
        hashes = conda.recorded_hashes(entries, installed=True)
        # For noarch packages, conda keeps the paths of the archive in paths_data and the installed ones in `files`.
        listed = [name.replace("\\", "/") for name in conda.list_of(str, record.get("files"))] or list(hashes)
        recorded = {name: hashes.get(name) for name in listed if not name.endswith(".pyc")}
        run_exports = record.get("run_exports")
        return replace(
            self._installed(str(record.get("name")), str(record.get("version", "")), "conda", recorded),
            manifest=manifest,
            build=str(record.get("build", "")),
            sha256=str(record["sha256"]) if record.get("sha256") else None,
            promises=conda.promises_of(record),
            pythons=conda.pythons_of(record),
            relocated=frozenset(str(entry.get("_path")) for entry in entries if conda.is_relocated(entry)),
            requires=conda.specs_in(record, "depends"),
            constrains=conda.specs_in(record, "constrains"),
            run_exports=None if run_exports is None else conda.run_exports_of(run_exports),
        )

    def _pip_packages(self, layout: Layout, from_conda: set[str]) -> Iterator[Package]:
        for name in self._names:
            if name.endswith(".dist-info/RECORD") and name not in from_conda:
                dist_info = paths.parent(name)
                if paths.parent(dist_info) == layout.site_packages:
                    yield self._pip_package(dist_info, layout)

    def _pip_package(self, dist_info: str, layout: Layout) -> Package:
        def read(file_name: str) -> bytes:
            name = f"{dist_info}/{file_name}"
            return self.store.read(name) if name in self._present else b""

        recorded = {}
        for row in python_metadata.record_rows(read("RECORD")):
            path = _path_in_prefix(layout.site_packages, row.path)
            if path:
                recorded[path] = row
        name, version = dist_info_title(dist_info)
        installer = read("INSTALLER").decode("utf-8", "replace").strip()[:40] or "pip"
        tags = python_metadata.wheel_file_tags(read("WHEEL"))
        requires_dist = python_metadata.metadata(read("METADATA")).get("requires_dist", ())
        return replace(
            self._installed(name, version, installer, {path: row.sha256 for path, row in recorded.items()}),
            other_hashes=python_metadata.other_hashes(recorded),
            manifest=f"{dist_info}/RECORD",
            promises=wheel_tags.promises_of(tags),
            pythons=wheel_tags.pythons_of(tags),
            requires=python_metadata.requirements(requires_dist, layout.target),
        )


def _path_in_prefix(site_packages: str, listed_path: str) -> str | None:
    """Return where a row of RECORD points, or None if that is outside the environment."""
    if paths.is_absolute(listed_path):
        return None
    path = paths.join(site_packages, listed_path)
    if "./" not in listed_path:
        return path
    path = posixpath.normpath(path)
    return None if paths.leaves_tree(path) else path
