"""Conda packages, and the metadata that they share with conda-meta. See CEP 34 and 35."""

import functools
import json
import re
from collections.abc import Iterable
from typing import Any

from libclash.model.install_set import PackageKind, PackageRef
from libclash.model.platforms import PLATFORMS, leading_version
from libclash.model.pythons import Implementation, Interpreter, PythonRange
from libclash.packages.sources.archive_store import ArchiveStore
from libclash.packages.sources.package import Form, Layout, Package, Promises, Source
from libclash.support import paths
from libclash.support.errors import TargetError

INDEX = "info/index.json"
PATHS = "info/paths.json"
RUN_EXPORTS = "info/run_exports.json"
_HAS_PREFIX = "info/has_prefix"
_BINARY_WITH_PREFIX = re.compile(r'"?(.+?)"? binary "?(.+?)"?')
_SYSTEM_FLOOR = re.compile(r"__(?:osx|glibc) *>=([\d.]+)")
_PYTHON_ABI = re.compile(r"python_abi 3\.(\d{1,2})\S* ?(\S*)")
_PYTHON_PIN = re.compile(r"python (?:>=)?3\.(\d{1,2})(?:\.\*|[\w.]*,<3\.(\d{1,2}))")
_SHA256 = re.compile(r"[0-9a-fA-F]{64}")


def parse_json(data: bytes, where: str) -> dict[str, Any]:
    document = parse_any_json(data, where)
    if not isinstance(document, dict):
        raise TargetError(f"{where} does not hold a JSON object")
    return document


def parse_any_json(data: bytes, where: str) -> object:
    try:
        return json.loads(data.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError) as error:
        raise TargetError(f"{where} is not valid JSON ({error})") from error


def list_of(kind: type, value: object) -> list[Any]:
    """Return the items of a JSON list that have the right type."""
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, kind)]


def specs_in(record: dict[str, Any], key: str) -> tuple[str, ...]:
    return tuple(list_of(str, record.get(key)))


def run_exports_of(document: object) -> dict[str, tuple[str, ...]]:
    """Return the specs by their kind. Old packages hold a plain list, which means `weak`."""
    by_kind = document if isinstance(document, dict) else {"weak": document}
    return {kind: specs_in(by_kind, kind) for kind in by_kind if specs_in(by_kind, kind)}


def promises_of(record: dict[str, Any]) -> Promises:
    platform = PLATFORMS.get(str(record.get("subdir")))
    if platform is None:
        return {}
    floors = filter(None, map(_SYSTEM_FLOOR.match, specs_in(record, "depends")))
    version = max((leading_version(floor[1]) for floor in floors), default=None)
    if not version:
        return {platform: None}
    return {platform: (*version, 0)[:2]}


def is_relocated(entry: dict[str, Any]) -> bool:
    """Whether the installer writes the prefix into this file."""
    if entry.get("prefix_placeholder"):
        return True
    # mamba leaves the placeholder out of its record, so that only the two hashes tell.
    original = entry.get("sha256")
    return bool(entry.get("sha256_in_prefix", original) != original)


def recorded_hashes(entries: Iterable[dict[str, Any]], *, installed: bool) -> dict[str, bytes | None]:
    recorded: dict[str, bytes | None] = {}
    for entry in entries:
        path = str(entry.get("_path"))
        if entry.get("path_type") == "directory" or path.endswith(".pyc"):
            continue
        digest = str(entry.get("sha256_in_prefix" if installed and is_relocated(entry) else "sha256"))
        has_hash = entry.get("path_type") != "softlink" and _SHA256.fullmatch(digest)
        recorded[path] = bytes.fromhex(digest) if has_hash else None
    return recorded


def interpreter_of(version: str, build: str) -> Interpreter:
    """Return the Python that a `python` or `python_abi` package of this version and build string stands for."""
    major_and_minor = leading_version(version)[:2]
    for implementation in (Implementation.PYPY, Implementation.GRAALPY):
        if implementation.value in build:
            return Interpreter(major_and_minor, implementation)
    return Interpreter(major_and_minor, free_threaded=bool(re.search(r"cp3\d+t", build)))


def pythons_of(record: dict[str, Any]) -> tuple[PythonRange, ...]:
    """Return the one Python that a package is built for, if its record names one."""
    if record.get("name") == "python":
        python = interpreter_of(str(record.get("version")), str(record.get("build")))
        return (PythonRange(python),) if len(python.version) == 2 else ()
    depends = specs_in(record, "depends")
    for abi in filter(None, map(_PYTHON_ABI.match, depends)):
        return (PythonRange(interpreter_of(f"3.{abi[1]}", abi[2])),)
    for pin in filter(None, map(_PYTHON_PIN.match, depends)):
        minor = int(pin[1])
        if pin[2] is None or int(pin[2]) == minor + 1:
            return (PythonRange(Interpreter((3, minor)), any_threading=True, any_implementation=True),)
    return ()


class CondaPackage(Source):
    conda = True

    def __init__(self, store: ArchiveStore) -> None:
        self.path = store.path
        self.store = store
        if INDEX not in store.names:
            raise TargetError(f"{self.path} is not a conda package: it has no {INDEX}")
        self.index = parse_json(store.read(INDEX), f"{self.path}: {INDEX}")
        name = str(self.index.get("name", self.path.name))
        self.version = str(self.index.get("version", ""))
        self.build = str(self.index.get("build", ""))
        self.ref = PackageRef(PackageKind.CONDA, name, str(self.path), self.version, self.build, store.sha256)
        self.promises = promises_of(self.index)
        self.pythons = pythons_of(self.index)

    def installed_path(self, member: str, layout: Layout) -> str:
        if self.index.get("noarch") != "python":
            return member
        top, _, rest = member.partition("/")
        folder = {"site-packages": layout.site_packages, "python-scripts": layout.script_folder}.get(top)
        return member if folder is None else paths.join(folder, rest)

    @property
    def fingerprint(self) -> str:
        return self.store.sha256

    def packages(self, layout: Layout) -> list[Package]:
        files = [name for name in self.store.names if not name.startswith("info/")]
        links = {name: target for name, target in self.store.links.items() if not name.startswith("info/")}
        package = Package(
            self.name,
            self.version,
            "conda",
            Form.CONDA,
            self.store,
            files={self.installed_path(name, layout): name for name in files},
            links={self.installed_path(name, layout): target for name, target in links.items()},
            recorded=self._recorded(layout),
            placeholders=self._placeholders(layout),
            manifest=PATHS,
            build=self.build,
            sha256=self.store.sha256,
            requires=specs_in(self.index, "depends"),
            constrains=specs_in(self.index, "constrains"),
            run_exports=self._run_exports(),
            promises=self.promises,
            pythons=self.pythons,
        )
        return [package]

    @functools.cached_property
    def _path_entries(self) -> list[dict[str, Any]]:
        if PATHS not in self.store.names:
            return []
        return list_of(dict, parse_json(self.store.read(PATHS), f"{self.path}: {PATHS}").get("paths"))

    def _placeholders(self, layout: Layout) -> dict[str, str]:
        listed = {
            str(entry.get("_path")): str(entry["prefix_placeholder"])
            for entry in self._path_entries
            if entry.get("prefix_placeholder") and entry.get("file_mode") == "binary"
        }
        if not self._path_entries and _HAS_PREFIX in self.store.names:
            lines = self.store.read(_HAS_PREFIX).decode("utf-8", "replace").splitlines()
            listed = {row[2]: row[1] for row in map(_BINARY_WITH_PREFIX.fullmatch, lines) if row}
        return {self.installed_path(name, layout): placeholder for name, placeholder in listed.items()}

    def _recorded(self, layout: Layout) -> dict[str, bytes | None] | None:
        if PATHS not in self.store.names:
            return None
        hashes = recorded_hashes(self._path_entries, installed=False)
        return {self.installed_path(name, layout): digest for name, digest in hashes.items()}

    def _run_exports(self) -> dict[str, tuple[str, ...]]:
        if RUN_EXPORTS not in self.store.names:
            return {}
        return run_exports_of(parse_any_json(self.store.read(RUN_EXPORTS), f"{self.path}: {RUN_EXPORTS}"))
