"""Module names -> files in the prefix, as importlib's path finder would choose them."""

import enum
import functools
import re
import sys
from dataclasses import dataclass

from libclash.platforms import OS
from libclash.sources import paths
from libclash.sources.prefix import Prefix

_WINDOWS_ONLY = frozenset({"nt", "winreg", "msvcrt", "_winapi", "winsound", "_overlapped", "_wmi"})
_UNIX_ONLY = frozenset({"posix", "fcntl", "pwd", "grp", "termios", "resource", "readline", "_posixsubprocess"})


class Kind(enum.Enum):
    SOURCE = enum.auto()
    EXTENSION = enum.auto()
    NAMESPACE = enum.auto()


@dataclass(frozen=True)
class Module:
    name: str
    kind: Kind
    path: str
    folders: tuple[str, ...] = ()
    """Where its submodules are, if it is a package."""


class Finder:
    def __init__(self, prefix: Prefix) -> None:
        self.prefix = prefix
        minor = prefix.layout.python[1]
        windows = prefix.layout.platform.os is OS.WINDOWS
        suffix = rf"(\.cp3{minor}t?-\w+)?\.pyd" if windows else rf"(\.cpython-3{minor}[a-z]*(-[\w-]+)?|\.abi3t?)?\.so"
        self._extension = re.compile(rf"(\w+){suffix}")
        self._standard = sys.stdlib_module_names - (_UNIX_ONLY if windows else _WINDOWS_ONLY)
        self._modules: dict[str, Module | None] = {}
        self._extensions: dict[str, dict[str, str]] = {}

    @functools.cached_property
    def search_path(self) -> list[str]:
        """sys.path, with the folders that .pth files name."""
        site, folders = self.prefix.layout.site_packages, list(self.prefix.import_path)
        for name in sorted(self.prefix.listdir(site) or ()):
            if name.endswith(".pth") and (real := self.prefix.file(paths.join(site, name))):
                lines = self.prefix.read(real).decode("utf-8-sig", "replace").replace("\\", "/").splitlines()
                entries = (
                    line.strip() for line in lines[:100] if line.strip() and not line.startswith(("#", "import"))
                )
                placed = (self.prefix.real(one if paths.is_absolute(one) else paths.join(site, one)) for one in entries)
                folders += [folder for folder in placed if folder and not paths.is_absolute(folder)]
        return folders

    @functools.cached_property
    def _required(self) -> frozenset[str]:
        return frozenset(name.replace("-", "_") for one in self.prefix.packages for name in one.requirement_names)

    def is_standard(self, name: str) -> bool:
        return name.partition(".")[0] in self._standard

    def is_importable(self, name: str) -> bool:
        """Whether the import would find a module, taking declared requirements as installed."""
        top = name.partition(".")[0]
        if self.is_standard(name) or self.find(name):
            return True
        return self.prefix.layout.root is None and top.lower() in self._required and not self.find(top)

    def extension_name(self, path: str) -> str | None:
        """The last part of a module's name, if this Python would import the file as an extension."""
        found = self._extension.fullmatch(paths.base_name(path))
        return found[1] if found else None

    def find(self, name: str) -> Module | None:
        if name not in self._modules:
            package, _, last = name.rpartition(".")
            parent = self.find(package) if package and name.count(".") < 64 else None
            folders = (parent.folders if parent else ()) if package else self.search_path
            self._modules[name] = self._search(name, last, tuple(folders)) if last else None
        return self._modules[name]

    def _search(self, name: str, last: str, folders: tuple[str, ...]) -> Module | None:
        portions = []
        for folder in folders:
            inner = paths.join(folder, last)
            is_folder = self.prefix.listdir(inner) is not None
            if is_folder and (found := self._file_in(inner, "__init__")):
                return Module(name, *found, (inner,))
            if found := self._file_in(folder, last):
                return Module(name, *found)
            if is_folder:
                portions.append(inner)
        return Module(name, Kind.NAMESPACE, portions[0], tuple(portions)) if portions else None

    def _file_in(self, folder: str, stem: str) -> tuple[Kind, str] | None:
        if folder not in self._extensions:
            # The longest name is the most specific, which importlib tries first.
            names = sorted((n for n in self.prefix.listdir(folder) or () if n.endswith((".so", ".pyd"))), key=len)
            self._extensions[folder] = {self.extension_name(one) or "": paths.join(folder, one) for one in names}
        if (extension := self._extensions[folder].get(stem)) and self.prefix.file(extension):
            return Kind.EXTENSION, extension
        source = paths.join(folder, stem + ".py")
        return (Kind.SOURCE, source) if self.prefix.file(source) else None

    def name_of(self, path: str) -> str | None:
        """The name under which a source or extension file is imported, if it can be."""
        last = paths.base_name(path).removesuffix(".py") if path.endswith(".py") else self.extension_name(path)
        for root in self.search_path if last else ():
            if paths.is_within(path, root):
                parts = [*path.removeprefix(root).strip("/").split("/")[:-1], *([last] if last != "__init__" else [])]
                name = ".".join(filter(None, parts))
                if (
                    name.replace(".", "").replace("_", "").isalnum()
                    and (found := self.find(name))
                    and found.path == path
                ):
                    return name
        return None
