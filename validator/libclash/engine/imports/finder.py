"""Module names -> files in the prefix, as importlib's path finder would choose them."""

import contextlib
import enum
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from libclash.knowledge import standard_library
from libclash.model.platforms import OS
from libclash.packages.sources.package import Form, Layout, Package
from libclash.packages.sources.prefix import Prefix
from libclash.support import paths

ANY_PLACE = "*"
"""The place of a folder on sys.path itself: any package can change what it holds."""
_OUTSIDE_PLACE = "/"
_USES_SYSTEM_PACKAGES = re.compile(rb"include-system-site-packages\s*=\s*true", re.IGNORECASE)
_ADDS_MODULES = re.compile(r"editable|sys\.path|meta_path|addsitedir")
_MOST_PTH_LINES = 100
_DEEPEST_NAME = 64


class ModuleKind(enum.Enum):
    SOURCE = enum.auto()
    EXTENSION = enum.auto()
    NAMESPACE = enum.auto()
    STARTUP = enum.auto()
    """The import lines of a .pth file."""


@dataclass(frozen=True)
class Module:
    name: str
    kind: ModuleKind
    path: str
    folders: tuple[str, ...] = ()
    """Where its submodules are, if it is a package."""


def _extension_suffix(layout: Layout) -> str:
    """Return a pattern for the endings that this Python imports as extension modules."""
    python = layout.python
    minor = python.version[1]
    on_windows = layout.platform.os is OS.WINDOWS
    if not python.is_cpython:
        return rf"\.{python.implementation}[\w-]*?3{minor}-[\w-]+\." + ("pyd" if on_windows else "so")
    if on_windows:
        return rf"(\.cp3{minor}{python.abi_flags}-\w+)?\.pyd"
    stable = r"\.abi3"
    if python.version >= (3, 15):
        # From here the stable ABI has a free-threaded form, and its suffixes may name the platform.
        stable = rf"\.abi3{'t' if python.free_threaded else 't?'}(-{_triplet(layout)})?"
    return rf"(\.cpython-3{minor}{python.abi_flags}[dm]*(-{_triplet(layout)})?|{stable})?\.so"


def _triplet(layout: Layout) -> str:
    """Return a pattern for the platform in an extension's name, such as `x86_64-linux-gnu`."""
    platform = layout.platform
    if platform.os is OS.MACOS:
        return "darwin"
    machine = {"x86_64": "x86_64", "arm64": "aarch64"}.get(platform.machine, r"\w+")
    libc = "musl" if platform.musl else "gnu"
    if platform.musl and layout.python.version < (3, 11):
        libc = "(musl|gnu)"  # Python called musl `gnu` then, unless the distribution patched it.
    return rf"{machine}-linux-{libc}\w*"


class Finder:
    def __init__(self, prefix: Prefix) -> None:
        self.prefix = prefix
        self.places: set[str] = set()
        """Each question adds the place that it is about."""
        self._extension = re.compile(rf"(\w+){_extension_suffix(prefix.layout)}")
        self._standard = standard_library.modules_of(prefix.layout.python.version, prefix.layout.platform.os)
        self._modules: dict[str, Module | None] = {}
        self._extensions_by_folder: dict[str, dict[str, str]] = {}
        self._absent_requirements: dict[Package, tuple[str, ...]] = {}

    def pth_files(self) -> Iterator[tuple[str, list[str]]]:
        """Yield the path and the lines of each .pth file, in the order in which Python reads them."""
        site = self.prefix.layout.site_packages
        for name in sorted(name for name in self.prefix.listdir(site) or () if name.endswith(".pth")):
            real = self.prefix.file(paths.join(site, name))
            if real:
                yield real, self.prefix.read(real).decode("utf-8-sig", "replace").splitlines()

    @functools.cached_property
    def search_path(self) -> list[str]:
        """sys.path, with the folders that .pth files name."""
        folders = list(self.prefix.import_path)
        for _, lines in self.pth_files():
            folders += filter(None, map(self._folder_in_pth_line, lines[:_MOST_PTH_LINES]))
        return folders

    def _folder_in_pth_line(self, line: str) -> str | None:
        entry = line.strip().replace("\\", "/")
        if not entry or line.startswith(("#", "import")):
            return None
        if not paths.is_absolute(entry):
            entry = paths.join(self.prefix.layout.site_packages, entry)
        folder = self.prefix.real(entry)
        return folder if folder and not paths.is_absolute(folder) else None

    @functools.cached_property
    def sees_a_whole_environment(self) -> bool:
        """Whether this is an installed environment that imports from nowhere else, as editable installs do."""
        site = self.prefix.layout.site_packages
        if self.prefix.layout.root is None or not site:
            return False
        configuration = self.prefix.file("pyvenv.cfg")
        if configuration and _USES_SYSTEM_PACKAGES.search(self.prefix.read(configuration)):
            return False
        lines = [line for _, lines in self.pth_files() for line in lines if line.strip() and not line.startswith("#")]
        return not any(map(self._leads_outside, lines))

    def _leads_outside(self, pth_line: str) -> bool:
        if pth_line.startswith("import"):
            return bool(_ADDS_MODULES.search(pth_line))
        return self._folder_in_pth_line(pth_line) is None

    @functools.cached_property
    def _present(self) -> frozenset[str]:
        return frozenset(name for package in self.prefix.packages for name in (package.name, *package.distributions))

    def absent_requirements(self, package: Package) -> tuple[str, ...]:
        """Return what a package requires that is not in the set. An installed package gets nothing more."""
        if package not in self._absent_requirements:
            names = () if package.form is Form.INSTALLED else package.requirement_names
            self._absent_requirements[package] = tuple(name for name in names if name not in self._present)
        return self._absent_requirements[package]

    @functools.cached_property
    def _innermost_first(self) -> list[str]:
        return sorted(self.search_path, key=len, reverse=True)

    def place_of(self, path: str) -> str:
        """Return the top-level import name under which a path of the prefix lies."""
        for root in self._innermost_first:
            if path == root:
                return ANY_PLACE
            if paths.is_within(path, root):
                entry = path[len(root) :].lstrip("/").partition("/")[0]
                return entry.partition(".")[0].lower()
        return _OUTSIDE_PLACE

    def places_of(self, package: Package) -> set[str]:
        """Return the places under which a package has files."""
        site = self.prefix.layout.site_packages
        if len(self._innermost_first[0]) > len(site) or not site:
            return {self.place_of(path) for path in (*package.files, *package.links)}
        # The usual case, made quick: one file of each entry of site-packages, and of each folder outside, tells all.
        start = len(site) + 1
        samples = {path[:start] + path[start:].partition("/")[0]: path for path in (*package.files, *package.links)}
        return set(map(self.place_of, samples.values()))

    @contextlib.contextmanager
    def noting_in(self, places: set[str]) -> Iterator[None]:
        """Collect the places of the questions within the block in this set."""
        outer = self.places
        self.places = places
        try:
            yield
        finally:
            self.places = outer

    def look_at(self, path: str) -> str:
        """Note that an answer depends on a path of the prefix, and return that path."""
        self.places.add(self.place_of(path))
        return path

    def is_standard(self, name: str) -> bool:
        return name.partition(".")[0] in self._standard

    def is_there(self, name: str, asking: Module) -> bool | None:
        """Whether an import would find a module. None if that depends on what the set does not show."""
        if self.find(name):
            return True
        top, _, rest = name.partition(".")
        layout = self.prefix.layout
        if top in self._standard:
            return None if rest or top in standard_library.MAY_BE_ABSENT else True
        is_in_old_venvs = top in standard_library.IN_OLD_VENVS and layout.root is None
        if not layout.python.is_cpython or (is_in_old_venvs and layout.python.version < standard_library.NO_SETUPTOOLS):
            return None
        if layout.root is not None and not self.sees_a_whole_environment and not self.find(top):
            return None
        owner = self.prefix.owners.get(asking.path)
        absent = self.absent_requirements(owner) if owner and not self.find(top) else ()
        if top.lower().replace("_", "-") in absent:
            return None if rest else True
        # A project's modules need not have its name.
        return None if absent else False

    def extension_name(self, path: str) -> str | None:
        """Return the last part of a module's name, if this Python would import the file as an extension."""
        match = self._extension.fullmatch(paths.base_name(path))
        return match[1] if match else None

    def find(self, name: str) -> Module | None:
        self.places.add(name.partition(".")[0].lower())
        if name not in self._modules:
            self._modules[name] = self._search(name)
        return self._modules[name]

    def _search(self, name: str) -> Module | None:
        package, _, last = name.rpartition(".")
        if not last or name.count(".") >= _DEEPEST_NAME:
            return None
        namespace_portions = []
        for folder in self._folders_of(package):
            inner = paths.join(folder, last)
            is_folder = self.prefix.listdir(inner) is not None
            init = self._file_in(inner, "__init__") if is_folder else None
            if init:
                return Module(name, *init, (inner,))
            plain = self._file_in(folder, last)
            if plain:
                return Module(name, *plain)
            if is_folder:
                namespace_portions.append(inner)
        if namespace_portions:
            return Module(name, ModuleKind.NAMESPACE, namespace_portions[0], tuple(namespace_portions))
        return None

    def _folders_of(self, package: str) -> tuple[str, ...]:
        if not package:
            return tuple(self.search_path)
        parent = self.find(package)
        return parent.folders if parent else ()

    def _file_in(self, folder: str, stem: str) -> tuple[ModuleKind, str] | None:
        extension = self._extensions_in(folder).get(stem)
        if extension and self.prefix.file(extension):
            return ModuleKind.EXTENSION, extension
        source = paths.join(folder, stem + ".py")
        return (ModuleKind.SOURCE, source) if self.prefix.file(source) else None

    def _extensions_in(self, folder: str) -> dict[str, str]:
        """Return the path of each extension module in a folder, by the last part of its name."""
        if folder not in self._extensions_by_folder:
            file_names = [name for name in self.prefix.listdir(folder) or () if name.endswith((".so", ".pyd"))]
            # The longest name is the most specific, which importlib tries first. So it goes last, and wins.
            file_names.sort(key=len)
            self._extensions_by_folder[folder] = {
                self.extension_name(file_name) or "": paths.join(folder, file_name) for file_name in file_names
            }
        return self._extensions_by_folder[folder]

    def is_stub_of_a_lost_extension(self, name: str) -> bool:
        """Whether only the .pyi file of a module is there, in a folder where such files stand beside extensions.

        At least two extensions there must have a stub. A single one may make the other modules itself.
        """
        package, _, last = name.rpartition(".")
        for folder in self._folders_of(package) if package else ():
            if self._has_stub(folder, last) and not self.find(name):
                return sum(self._has_stub(folder, other) for other in self._extensions_in(folder)) >= 2
        return False

    def _has_stub(self, folder: str, stem: str) -> bool:
        return self.prefix.file(paths.join(folder, f"{stem}.pyi")) is not None

    def name_of(self, path: str) -> str | None:
        """Return the name under which a source or extension file is imported, if it can be."""
        last = paths.base_name(path).removesuffix(".py") if path.endswith(".py") else self.extension_name(path)
        if not last:
            return None
        for root in self.search_path:
            if not paths.is_within(path, root):
                continue
            parts = path.removeprefix(root).strip("/").split("/")[:-1]
            if last != "__init__":
                parts.append(last)
            name = ".".join(parts)
            module = self.find(name) if name.replace(".", "").replace("_", "").isalnum() else None
            if module and module.path == path:
                return name
        return None
