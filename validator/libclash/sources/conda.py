"""Conda packages, and the metadata that they share with conda-meta. See CEP 34 and 35."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from libclash.errors import TargetError
from libclash.files import decode_text
from libclash.platforms import PLATFORMS, Version, leading_version
from libclash.sources import paths
from libclash.sources.package import Form, Layout, Package, Promises, Source
from libclash.sources.tar_store import TarStore

INDEX, PATHS = "info/index.json", "info/paths.json"
_SYSTEM_FLOOR = re.compile(r"__(?:osx|glibc) *>=([\d.]+)")
_EXACT_PYTHON = re.compile(r"python_abi 3\.(\d{1,2})|python (?:>=)?3\.(\d{1,2})(?:\.\*|[\w.]*,<3\.(\d{1,2}))")


def parse_json(data: bytes, where: str) -> dict[str, Any]:
    try:
        document = json.loads(decode_text(data))
    except (ValueError, RecursionError) as error:
        raise TargetError(f"{where} is not valid JSON ({error})") from error
    if not isinstance(document, dict):
        raise TargetError(f"{where} does not hold a JSON object")
    return document


def list_of(kind: type, value: object) -> list[Any]:
    """The items of a JSON list that have the right type."""
    return [item for item in value if isinstance(item, kind)] if isinstance(value, list) else []


def promises_of(record: dict[str, Any]) -> Promises:
    platform = PLATFORMS.get(str(record.get("subdir")))
    floors = (_SYSTEM_FLOOR.match(spec) for spec in list_of(str, record.get("depends")))
    version = max((leading_version(floor[1]) for floor in floors if floor), default=None)
    return {platform: (*version, 0)[:2] if version else None} if platform else {}


def is_relocated(entry: dict[str, Any]) -> bool:
    """mamba leaves the placeholder out of its record, so that only the two hashes tell."""
    return bool(entry.get("prefix_placeholder")) or entry.get("sha256_in_prefix", entry.get("sha256")) != entry.get(
        "sha256"
    )


def recorded_hashes(entries: Iterable[dict[str, Any]], *, installed: bool) -> dict[str, bytes | None]:
    recorded: dict[str, bytes | None] = {}
    for entry in entries:
        path, digest = str(entry.get("_path")), entry.get("sha256")
        if installed and is_relocated(entry):
            digest = entry.get("sha256_in_prefix")
        if entry.get("path_type") != "directory" and not path.endswith(".pyc"):
            valid = entry.get("path_type") != "softlink" and re.fullmatch(r"[0-9a-fA-F]{64}", str(digest))
            recorded[path] = bytes.fromhex(str(digest)) if valid else None
    return recorded


def _built_for(record: dict[str, Any]) -> Version | None:
    if record.get("name") == "python":
        return leading_version(str(record.get("version")))[:2] or None
    for spec in list_of(str, record.get("depends")):
        if (found := _EXACT_PYTHON.match(spec)) and (not found[3] or int(found[3]) == int(found[2]) + 1):
            return 3, int(found[1] or found[2])
    return None


class CondaPackage(Source):
    conda = True

    def __init__(self, path: Path, store: TarStore) -> None:
        self.path, self.store = path, store
        self.index = parse_json(store.read(INDEX), f"{path}: {INDEX}")
        self.name, self.version = str(self.index.get("name", path.name)), str(self.index.get("version", ""))
        self.promises, self.python = promises_of(self.index), _built_for(self.index)

    def installed_path(self, member: str, layout: Layout) -> str:
        if self.index.get("noarch") != "python":
            return member
        top, _, rest = member.partition("/")
        folder = {"site-packages": layout.site_packages, "python-scripts": layout.script_folder}.get(top)
        return member if folder is None else paths.join(folder, rest)

    def packages(self, layout: Layout) -> list[Package]:
        recorded = None
        if PATHS in self.store.names:
            entries = list_of(dict, parse_json(self.store.read(PATHS), f"{self.path}: {PATHS}").get("paths"))
            hashes = recorded_hashes(entries, installed=False)
            recorded = {self.installed_path(name, layout): digest for name, digest in hashes.items()}
        payload = (name for name in self.store.names if not name.startswith("info/"))
        links = {name: target for name, target in self.store.links.items() if not name.startswith("info/")}
        package = Package(
            self.name,
            self.version,
            "conda",
            Form.CONDA,
            self.store,
            files={self.installed_path(name, layout): name for name in payload},
            links={self.installed_path(name, layout): target for name, target in links.items()},
            recorded=recorded,
            manifest=PATHS,
            requires=tuple(list_of(str, self.index.get("depends"))),
            promises=self.promises,
        )
        return [package]
