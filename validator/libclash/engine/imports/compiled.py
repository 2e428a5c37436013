"""The imports that an extension module makes as it starts. Only its strings tell of them."""

from collections.abc import Callable, Iterator

from libclash.engine.imports.events import Attempt, Event, Import
from libclash.engine.imports.finder import Finder, Module, ModuleKind
from libclash.knowledge import python_api
from libclash.packages.binaries import c_api
from libclash.packages.binaries.model import Binary
from libclash.support import paths

MayBind = Callable[[str, str], bool]
"""Whether a package may have an attribute of some name."""


def imports_of(module: Module, finder: Finder, may_bind: MayBind) -> Iterator[Event]:
    real = finder.prefix.file(module.path)
    binary = finder.prefix.binary(real) if real else None
    if binary is None:
        return
    for name in binary.python_modules:
        if name == module.name:
            continue
        if name.endswith("_CAPI") and finder.is_standard(name):
            yield Import(name.rpartition(".")[0], 0)
        elif name.endswith(python_api.MYPYC_SUFFIX) and not module.name.endswith(python_api.MYPYC_SUFFIX):
            # mypyc puts the code of all its modules into one, which each of the others imports.
            yield Import(name, 0)
        elif finder.find(name):
            yield from _likely_import(name, module, binary, finder)
        elif c_api.is_cython(binary) and _names_an_own_module(name, module, binary, finder, may_bind):
            yield Import(name, 0, maybe_attribute=True)


def _is_own(name: str, module: Module) -> bool:
    return name.partition(".")[0] == module.name.partition(".")[0]


def _likely_import(name: str, module: Module, binary: Binary, finder: Finder) -> Iterator[Event]:
    """Another package's public module is more often imported by a function than at the start."""
    other = finder.find(name)
    if other is None or not ("._" in name or _is_own(name, module)):
        return
    # Cython code imports Python modules at its top as any module does, and they may bring extensions.
    if other.kind is ModuleKind.EXTENSION or (c_api.is_cython(binary) and "._" in name):
        yield Attempt([Import(name, 0)])


def _names_an_own_module(name: str, module: Module, binary: Binary, finder: Finder, may_bind: MayBind) -> bool:
    """Whether a dotted name that no file answers can only be a module. Most are the names of functions and types."""
    package_name, _, last = name.rpartition(".")
    package = finder.find(package_name) if _is_own(name, module) else None
    if package is None or not package.folders or package.kind is ModuleKind.EXTENSION or last.startswith("__"):
        return False
    entries = (entry for folder in package.folders for entry in finder.prefix.listdir(folder) or ())
    traces = [entry for entry in entries if entry.partition(".")[0] == last and entry.endswith((".pxd", ".so", ".pyd"))]
    if not traces:
        # A capsule is named as a module is. It is an attribute that C code adds, where no source shows it.
        may_be_a_capsule = python_api.IMPORT_CAPSULE in c_api.symbols_used(binary) or last.endswith("API")
        return last.startswith("_") and not may_be_a_capsule and not may_bind(package_name, last)
    # A .pxd file alone may only declare C functions, but then no import of it is compiled in.
    return paths.base_name(module.path).partition(".")[0] != last
