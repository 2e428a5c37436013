"""Targets that no installer describes: jars, zips, tarballs, plain directories and single binaries."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from libclash.binaries.model import Binary
from libclash.sources import paths
from libclash.sources.directory_store import DirectoryStore
from libclash.sources.package import Form, Layout, Package, Source
from libclash.sources.store import Store

_ORIGIN = re.compile(r"^(\$ORIGIN|\$\{ORIGIN\}|@loader_path|@executable_path)(?=/|$)")
_EXTENSION_TAG = re.compile(r"\.(?:cpython-|cp)3(\d{1,2})t?-[\w-]+\.(?:so|pyd)$")


class LooseTree(Source):
    """The files go into a folder named after the target, so that two targets never share a path."""

    def __init__(self, path: Path, store: Store, names: list[str], links: dict[str, str]) -> None:
        self.path, self.name, self.store = path, path.resolve().name, store
        self._names, self._links = names, links
        self._natives = {name: native for name in names if (native := store.facts(name).native)}
        self.promises = {platform: None for native in self._natives.values() for platform in native.platforms()}
        pythons = {int(found[1]) for name in self._natives if (found := _EXTENSION_TAG.search(name))}
        self.python = (3, *pythons) if len(pythons) == 1 else None

    def _is_for_another_platform(self, name: str, layout: Layout) -> bool:
        """A jar holds a copy of its library for each platform, and each is judged in its own group."""
        platforms = self._natives[name].platforms() if name in self._natives else []
        return bool(platforms) and layout.platform not in platforms and len(self.promises) > 1

    def _import_root(self) -> str | None:
        """The folder above the outermost Python package that holds an extension module."""
        names = set(self._names)
        for name, native in self._natives.items():
            importable = paths.base_name(name).partition(".")[0].isidentifier()
            if importable and any(binary.is_extension for binary in native.slices):
                folder = paths.parent(name)
                while paths.join(folder, "__init__.py") in names:
                    if not folder:
                        return ""
                    folder = paths.parent(folder)
                return paths.join(self.name, folder).rstrip("/")
        return None

    def packages(self, layout: Layout) -> list[Package]:
        own = (name for name in self._names if not self._is_for_another_platform(name, layout))
        files = {paths.join(self.name, name): name for name in own}
        links = {paths.join(self.name, name): target for name, target in self._links.items()}
        return [Package(self.name, "", "", Form.LOOSE, self.store, files, links, import_root=self._import_root())]


class OneBinary(Source):
    """A binary where it lies. The files in the folders that it searches are context."""

    def __init__(self, path: Path) -> None:
        self.path, self.name, self._file = path, path.name, path.resolve()
        native = DirectoryStore(self._file.parent).facts(self._file.name).native
        self.promises = dict.fromkeys(native.platforms() if native else ())
        self.python = (3, int(found[1])) if (found := _EXTENSION_TAG.search(path.name)) else None
        searched = (folder for binary in (native.slices if native else ()) for folder in self._searched(binary))
        self._folders = sorted({self._file.parent, *filter(Path.is_dir, searched)})
        self._root = Path(os.path.commonpath(self._folders))
        self.store = DirectoryStore(self._root)

    def _searched(self, binary: Binary) -> Iterator[Path]:
        requested = (paths.parent(dependency.name) for dependency in binary.dependencies)
        for folder in (*binary.rpaths, *(binary.runpaths or ()), *requested):
            if _ORIGIN.match(folder):
                yield Path(os.path.normpath(str(self._file.parent) + _ORIGIN.sub("", folder)))

    def packages(self, layout: Layout) -> list[Package]:
        beside = {entry.relative_to(self._root).as_posix(): entry for one in self._folders for entry in one.iterdir()}
        links = {name: os.readlink(entry) for name, entry in beside.items() if entry.is_symlink()}
        own = self._file.relative_to(self._root).as_posix()
        others = {name: name for name, entry in beside.items() if name not in (own, *links) and entry.is_file()}
        return [
            Package(f"files beside {self.name}", "", "", Form.LOOSE, self.store, others, links, judged=False),
            Package(self.name, "", "", Form.LOOSE, self.store, {own: own}),
        ]
