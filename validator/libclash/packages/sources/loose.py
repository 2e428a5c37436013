"""Targets that no installer describes: jars, zips, tarballs, plain directories and single binaries."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from libclash.model.install_set import PackageKind, PackageRef
from libclash.model.pythons import PythonRange
from libclash.packages.binaries.model import Binary, Native
from libclash.packages.sources.directory_store import DirectoryStore
from libclash.packages.sources.package import Form, Layout, Package, Source
from libclash.packages.sources.python_names import python_of_file
from libclash.packages.sources.store import Store
from libclash.support import paths

_ORIGIN = re.compile(r"^(\$ORIGIN|\$\{ORIGIN\}|@loader_path|@executable_path)(?=/|$)")


def _pythons_named(files: Iterable[str]) -> tuple[PythonRange, ...]:
    """Return the Python that the extension modules are named for, if they agree."""
    modules = (paths.base_name(name) for name in files if name.endswith((".so", ".pyd")))
    pythons = set(filter(None, map(python_of_file, modules)))
    return (PythonRange(pythons.pop()),) if len(pythons) == 1 else ()


class LooseTree(Source):
    """The files go into a folder named after the target, so that two targets never share a path."""

    def __init__(self, store: Store, names: list[str], links: dict[str, str]) -> None:
        self.path = store.path
        self.ref = PackageRef(PackageKind.LOOSE, self.path.resolve().name, str(self.path))
        self.store = store
        self._names = names
        self._links = links
        self._natives: dict[str, Native] = {}
        for name in names:
            native = store.facts(name).native
            if native:
                self._natives[name] = native
        self.promises = {platform: None for native in self._natives.values() for platform in native.platforms()}
        self.pythons = _pythons_named(self._natives)

    @property
    def is_empty(self) -> bool:
        return not self._natives

    def _is_for_another_platform(self, name: str, layout: Layout) -> bool:
        """A jar holds a copy of its library for each platform, and each is judged in its own group."""
        if name not in self._natives or len(self.promises) <= 1:
            return False
        platforms = self._natives[name].platforms()
        return bool(platforms) and layout.platform not in platforms

    def _import_root(self) -> str | None:
        """Return the folder above the outermost Python package that holds an extension module."""
        names = set(self._names)
        for name, native in self._natives.items():
            importable = paths.base_name(name).partition(".")[0].isidentifier()
            if not importable or not any(binary.is_extension for binary in native.slices):
                continue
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
        self.path = path
        self.ref = PackageRef(PackageKind.LOOSE, path.name, str(path))
        self._file = path.resolve()
        native = DirectoryStore(self._file.parent).facts(self._file.name).native or Native()
        self.promises = dict.fromkeys(native.platforms())
        self.pythons = _pythons_named([path.name])
        searched = (folder for binary in native.slices for folder in self._searched(binary))
        self._folders = sorted({self._file.parent, *filter(Path.is_dir, searched)})
        self._root = Path(os.path.commonpath(self._folders))
        self.store = DirectoryStore(self._root)

    def _searched(self, binary: Binary) -> Iterator[Path]:
        """Yield the folders that the binary names relative to itself."""
        requested = (paths.parent(dependency.name) for dependency in binary.dependencies)
        for folder in (*binary.rpaths, *(binary.runpaths or ()), *requested):
            if _ORIGIN.match(folder):
                yield Path(os.path.normpath(str(self._file.parent) + _ORIGIN.sub("", folder)))

    def packages(self, layout: Layout) -> list[Package]:
        own_name = self._file.relative_to(self._root).as_posix()
        others: dict[str, str] = {}
        links: dict[str, str] = {}
        for folder in self._folders:
            for entry in folder.iterdir():
                name = entry.relative_to(self._root).as_posix()
                if entry.is_symlink():
                    links[name] = os.readlink(entry)
                elif entry.is_file() and name != own_name:
                    others[name] = name
        return [
            Package(f"files beside {self.name}", "", "", Form.LOOSE, self.store, others, links, judged=False),
            Package(self.name, "", "", Form.LOOSE, self.store, {own_name: own_name}),
        ]
