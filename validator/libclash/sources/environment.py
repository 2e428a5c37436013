"""Installed environments: conda prefixes, venvs and bare site-packages folders, with each file's real owner."""

import collections
import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from libclash.platforms import PLATFORMS, Platform, Version, host_platform
from libclash.sources import conda, paths, python_metadata
from libclash.sources.directory_store import DirectoryStore
from libclash.sources.package import Form, Layout, Package, Promises, Source

_NOT_INSTALLED = ("pkgs", "envs", "conda-bld")
_SITE_PATTERNS = ("lib/python3.*/site-packages", "Lib/site-packages", "lib/site-packages")
_PYTHON_IN_NAME = re.compile(r"(?:\.cpython-|\.cp|^python)3(\d{1,2})(?:t?-.*\.(?:so|pyd)|\.dll)$")


def _site_packages(root: Path) -> str | None:
    found = [site for pattern in _SITE_PATTERNS for site in root.glob(pattern) if not site.parent.is_symlink()]
    if found:
        return max(found, key=lambda site: len(os.listdir(site))).relative_to(root).as_posix()
    return "" if any(root.glob("*.dist-info")) else None


def is_environment(root: Path) -> bool:
    return (root / "conda-meta").is_dir() or _site_packages(root) is not None


class Environment(Source):
    def __init__(self, path: Path, *, building: bool = False) -> None:
        self.path, self.name, self._building = path, "the environment", building
        self.store = DirectoryStore(path)
        self.conda = (path / "conda-meta").is_dir()
        self._site = _site_packages(path)
        names, self._links = self.store.walk(_NOT_INSTALLED if self.conda else ())
        self._records = {
            name: conda.parse_json((path / name).read_bytes(), str(path / name))
            for name in names
            if paths.parent(name) == "conda-meta" and name.endswith(".json")
        }
        self._names = [name for name in names if not name.startswith("conda-meta/")]
        python_code = [name for name in self._names if self._is_python_code(name)]
        self.store.prefetch(python_code, others=[*self._names, *map(str, self._links.items())])
        self.python = self._find_python(python_code)
        self.promises = dict.fromkeys(self._find_platform(python_code))

    def _is_python_code(self, name: str) -> bool:
        return self._site is not None and paths.is_within(name, paths.parent(self._site))

    def _find_python(self, names: list[str]) -> Version | None:
        if in_site := re.search(r"python3\.(\d{1,2})", self._site or ""):
            return 3, int(in_site[1])
        candidates = (_PYTHON_IN_NAME.search(paths.base_name(name)) for name in (*names, *self._names))
        return next(((3, int(found[1])) for found in candidates if found), None)

    def _find_platform(self, names: list[str]) -> list[Platform]:
        """Return the platform that most packages or binaries are for, or none if nothing tells."""
        subdirs = (PLATFORMS.get(str(record.get("subdir"))) for record in self._records.values())
        votes = collections.Counter(filter(None, subdirs))
        for candidates, pattern in ((names, r"\.(so|pyd)$"), (self._names, r"\.(so|dylib|dll)\b")):
            if not votes:
                natives = (self.store.facts(name).native for name in candidates if re.search(pattern, name))
                votes.update(platform for native in natives if native for platform in native.platforms())
        return sorted(votes, key=lambda platform: (votes[platform], platform == host_platform()))[-1:]

    def layout(self, platform: Platform, python: Version) -> Layout:
        usual = Layout.usual(platform, python, conda=self.conda).site_packages
        return Layout(platform, python, usual if self._site is None else self._site, self.conda, self.path)

    def packages(self, layout: Layout) -> list[Package]:
        present = set(self._names)
        packages = [self._conda_package(name, record, present) for name, record in self._records.items()]
        if self._building:
            for package in packages:
                package.judged = False
        else:
            from_conda = {path for package in packages for path in package.files}
            packages += self._pip_packages(layout, present, from_conda)
        owned = {path for package in packages for path in (*package.files, *package.links)}
        files = {name: name for name in self._names if name not in owned}
        links = {name: target for name, target in self._links.items() if name not in owned}
        if self._building:
            name, version = os.environ.get("PKG_NAME", "the package being built"), os.environ.get("PKG_VERSION", "")
            return [*packages, Package(name, version, "conda", Form.BUILDING, self.store, files, links)]
        return [*packages, Package("unowned files", "", "", Form.INSTALLED, self.store, files, links)]

    def _installed(self, title: tuple[str, str, str], recorded: dict[str, bytes | None], present: set[str]) -> Package:
        files = {path: path for path in recorded if path in present}
        links = {path: self._links[path] for path in recorded if path in self._links}
        return Package(*title, Form.INSTALLED, self.store, files, links, recorded)

    def _conda_package(self, manifest: str, record: dict[str, Any], present: set[str]) -> Package:
        paths_data = record.get("paths_data")
        entries = conda.list_of(dict, paths_data.get("paths") if isinstance(paths_data, dict) else None)
        hashes = conda.recorded_hashes(entries, installed=True)
        # For noarch packages, conda keeps the paths of the archive in paths_data and the installed ones in `files`.
        listed = [name.replace("\\", "/") for name in conda.list_of(str, record.get("files"))] or list(hashes)
        recorded = {name: hashes.get(name) for name in listed if not name.endswith(".pyc")}
        package = self._installed((str(record.get("name")), str(record.get("version", "")), "conda"), recorded, present)
        package.manifest, package.promises = manifest, conda.promises_of(record)
        package.relocated = frozenset(str(entry.get("_path")) for entry in entries if conda.is_relocated(entry))
        package.requires = tuple(conda.list_of(str, record.get("depends")))
        return package

    def _pip_packages(self, layout: Layout, present: set[str], from_conda: set[str]) -> Iterator[Package]:
        site = layout.site_packages
        for manifest in self._names:
            folder = paths.parent(manifest)
            if not manifest.endswith(".dist-info/RECORD") or paths.parent(folder) != site or manifest in from_conda:
                continue
            texts = {
                name: self.store.read(f"{folder}/{name}") if f"{folder}/{name}" in present else b""
                for name in ("METADATA", "WHEEL", "INSTALLER", "RECORD")
            }
            name, _, version = paths.base_name(folder).removesuffix(".dist-info").rpartition("-")
            installer = texts["INSTALLER"].decode("utf-8", "replace").strip()[:40] or "pip"
            rows = python_metadata.record_rows(texts["RECORD"])
            recorded = {place: digest for path, digest in rows if (place := _placed(site, path))}
            package = self._installed((canonicalize_name(name), version, installer), recorded, present)
            package.manifest, package.promises = manifest, _wheel_promises(texts["WHEEL"])
            package.requires = python_metadata.requirements(python_metadata.fields(texts["METADATA"]), layout)
            yield package


def _placed(site: str, path: str) -> str | None:
    if "./" not in path and not paths.is_absolute(path):
        return f"{site}/{path}" if site else path
    place = posixpath.normpath(paths.join(site, path))
    return None if paths.is_absolute(path) or paths.leaves_tree(place) else place


def _wheel_promises(wheel_file: bytes) -> Promises:
    tags = python_metadata.fields(wheel_file).get("tag", ())
    return python_metadata.promises_of(one for tag in tags for one in tag.rpartition("-")[2].split("."))
