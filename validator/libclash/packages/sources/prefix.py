"""The targets overlaid as an installer would lay them out. Paths are relative inside it, and absolute outside."""

import functools
import os
import posixpath
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from libclash.model.platforms import OS
from libclash.packages.archives.facts import FileFacts
from libclash.packages.binaries.model import Binary, Native
from libclash.packages.sources.directory_store import DirectoryStore
from libclash.packages.sources.letter_case import CaselessIndex
from libclash.packages.sources.package import Form, Layout, Package
from libclash.packages.sources.store import Store
from libclash.packages.sources.system_files import SystemFiles
from libclash.support import paths

_NOWHERE = "/$PREFIX"
"""Where a prefix that is not on disk pretends to be."""


class Prefix:
    def __init__(self, layout: Layout, packages: list[Package], system_files: SystemFiles | None) -> None:
        self.layout = layout
        self.packages = packages
        self.system_files = system_files
        """The files outside the prefix, if it is judged on a real machine: this one, or an image."""
        self.root = Path(os.path.realpath(layout.root)).as_posix() if layout.root else _NOWHERE
        self.owners: dict[str, Package] = {}
        self.links: dict[str, str] = {}
        self.shared_paths: dict[str, list[Package]] = {}
        self.folders: dict[str, list[str]] = {"": []}
        self._binaries: dict[str, Binary | None] = {}
        self._is_system_file: dict[str, bool] = {}
        self._real: dict[str, str | None] = {}
        for package in packages:
            for path in (*package.files, *package.links):
                self._place(path, package)

    def _place(self, path: str, package: Package) -> None:
        earlier = self.owners.get(path)
        if earlier is not None:
            self.shared_paths.setdefault(path, [earlier]).append(package)
            if earlier.form is package.form is Form.INSTALLED and not _holds_as_recorded(package, path):
                return
            self.links.pop(path, None)
        elif path not in self.folders:
            self._list(path)
        self.owners[path] = package
        if path in package.links:
            self.links[path] = package.links[path]

    def _list(self, path: str) -> None:
        """Enter a new path in its folder, making the folders above it as needed."""
        while True:
            path, _, name = path.rpartition("/")
            siblings = self.folders.get(path)
            if siblings is not None:
                siblings.append(name)
                return
            self.folders[path] = [name]

    def absolute(self, path: str) -> str:
        return path if paths.is_absolute(path) else paths.join(self.root, path).rstrip("/")

    def inside(self, path: str) -> str:
        """Spell a path relative to the prefix if it lies within."""
        return path[len(self.root) + 1 :] if (path + "/").startswith(self.root + "/") else path

    def real(self, path: str) -> str | None:
        """Return the link-free path of an existing file or folder, or None."""
        if path not in self._real:
            self._real[path] = None  # Ends a loop of absolute links.
            self._real[path] = self._resolve(self.inside(path))
        return self._real[path]

    def _resolve(self, path: str) -> str | None:
        if not self.links and path in self.owners:
            return path
        if paths.is_absolute(path):
            outside = self.system_files.real(path) if self.system_files else None
            if outside is None:
                return None
            found = self.inside(outside)
            return found if paths.is_absolute(found) or found in self.owners or found in self.folders else None
        try:
            resolved = paths.resolve(path, self.links, self.folders)
        except paths.LinkLoopError:
            return None
        if resolved is not None and paths.leaves_tree(resolved):
            visible = self.layout.root or paths.is_absolute(resolved)
            return self.real(posixpath.normpath(self.absolute(resolved))) if visible else None
        return resolved if resolved in self.owners or resolved in self.folders else None

    def file(self, path: str) -> str | None:
        """Return the link-free path of an existing file, or None."""
        real = self.real(path)
        if real is None or not paths.is_absolute(real):
            return real if real in self.owners else None
        if real not in self._is_system_file:
            self._is_system_file[real] = self.system_files is not None and self.system_files.is_file(real)
        return real if self._is_system_file[real] else None

    def lacks(self, request: str) -> bool:
        """Whether a request to the loader is for a path in the prefix at which there is nothing."""
        is_inside = "/" in request and not paths.is_absolute(request) and not request.startswith("@")
        return is_inside and self.real_in_any_case(request) is None

    def real_in_any_case(self, path: str) -> str | None:
        """Return `real`, with letter case ignored where the platform's usual file system ignores it."""
        real = self.real(path)
        if real is not None or self.layout.platform.os is OS.LINUX:
            return real
        return self._caseless.find(self.inside(path))

    def file_in_any_case(self, path: str) -> str | None:
        real = self.real_in_any_case(path)
        return None if real is None else self.file(real)

    @functools.cached_property
    def _caseless(self) -> CaselessIndex:
        return CaselessIndex([*self.folders, *self.owners], self.folders, self.links)

    def listdir(self, path: str) -> list[str] | None:
        real = self.real(path)
        if real is None:
            return None
        if not paths.is_absolute(real):
            return self.folders.get(real)
        return self.system_files.listdir(real) if self.system_files else None

    def walk(self, folder: str) -> Iterator[str]:
        """Yield the files and links below a folder of the prefix."""
        pending = [folder]
        while pending:
            current = pending.pop()
            below = [paths.join(current, name) for name in sorted(self.folders.get(current, ()))]
            yield from (path for path in below if path not in self.folders)
            pending += [path for path in reversed(below) if path in self.folders]

    def _stored(self, real: str) -> tuple[Store, str]:
        if self.system_files and real not in self.owners:
            return self.system_files, real
        owner = self.owners[real]
        return owner.store, owner.files[real]

    def facts(self, real: str) -> FileFacts:
        store, name = self._stored(real)
        return store.facts(name)

    def read(self, real: str) -> bytes:
        store, name = self._stored(real)
        return store.read(name)

    def python_source(self, real: str) -> bytes:
        store, name = self._stored(real)
        return store.python_source(name)

    def identity(self, real: str) -> object:
        """Equal for two paths exactly when a loader takes them for one file."""
        store, name = self._stored(real)
        return store.identity(name) if isinstance(store, DirectoryStore | SystemFiles) else real

    def native(self, real: str) -> Native | None:
        return self.facts(real).native

    def binary(self, real: str) -> Binary | None:
        """The slice of a file that this platform would load."""
        if real not in self._binaries:
            native = self.native(real)
            platform = self.layout.platform
            binary = native.slice_for(platform.os, platform.machine) if native else None
            placeholder = self.owners[real].placeholders.get(real) if real in self.owners else None
            if binary and placeholder:
                binary = _as_installed(binary, placeholder, self.root)
            self._binaries[real] = binary
        return self._binaries[real]

    @functools.cached_property
    def interpreter(self) -> str | None:
        """The real Python program, if the prefix has one or links to one."""
        names = ("python.exe",) if self.layout.platform.os is OS.WINDOWS else ("bin/python3", "bin/python")
        for name in (f"bin/{self.layout.python.program_name}", *names):
            real = self.file(name)
            # A venv's link leads to this machine's Python, whatever an image has at that path.
            is_an_images = real not in self.owners and self.system_files and not self.system_files.is_host
            if real and not is_an_images and self.binary(real):
                return real
        return None

    @functools.cached_property
    def import_path(self) -> list[str]:
        """sys.path, without what .pth files add."""
        loose = [package.import_root for package in self.packages if package.import_root is not None]
        if self.interpreter is None:
            return [self.layout.site_packages, *loose]
        if self.layout.platform.os is OS.WINDOWS:
            return ["DLLs", "Lib", self.layout.site_packages, *loose]
        library = paths.join(paths.parent(paths.parent(self.interpreter)), paths.parent(self.layout.site_packages))
        return [library, f"{library}/lib-dynload", self.layout.site_packages, *loose]

    def short(self, path: str) -> str:
        """A path as a message gives it: without the way to site-packages."""
        return path.removeprefix(self.layout.site_packages + "/")

    def describe(self, path: str) -> str:
        owner = self.owners.get(path)
        return f"{self.short(path)} from {owner}" if owner else path

    def save_facts(self) -> None:
        for store in {self.system_files, *(package.store for package in self.packages)}:
            if store is not None:
                store.save()


def _as_installed(binary: Binary, placeholder: str, root: str) -> Binary:
    """Return a binary as it is once conda has written the prefix over the placeholder."""
    requests = [dependency.name for dependency in binary.dependencies]
    if not any(
        placeholder in text for text in (binary.name or "", *requests, *binary.rpaths, *(binary.runpaths or ()))
    ):
        return binary

    def placed(text: str) -> str:
        return text.replace(placeholder, root)

    return replace(
        binary,
        name=binary.name and placed(binary.name),
        dependencies=tuple(replace(dependency, name=placed(dependency.name)) for dependency in binary.dependencies),
        rpaths=tuple(map(placed, binary.rpaths)),
        runpaths=binary.runpaths and tuple(map(placed, binary.runpaths)),
    )


def _holds_as_recorded(package: Package, path: str) -> bool:
    recorded = (package.recorded or {}).get(path)
    return path in package.files and recorded == package.store.facts(package.files[path]).sha256
