"""What an extension module does as it starts. Only its strings tell of that."""

import re
from collections.abc import Iterator

from libclash.engine.imports.events import Assumptions, Chance, Failing, Import, ModuleSummary, Raise
from libclash.engine.imports.finder import Finder, Module, ModuleKind
from libclash.knowledge import partners, python_api
from libclash.model.platforms import Version
from libclash.packages.binaries import c_api
from libclash.packages.binaries.model import ArrayApi, Binary
from libclash.packages.sources.package import Package
from libclash.support import paths

_RELEASE = re.compile(r"(\d+)\.(\d+)")


def summary(module: Module, finder: Finder, assumptions: Assumptions) -> ModuleSummary:
    places = {finder.place_of(module.path)}
    with finder.noting_in(places):
        binary = _binary_of(module, finder)
        imports = list(_imports(module, binary, finder)) if binary else []
    failing = dict(assumptions.failing)
    # Nothing is known of what C code does about an import that may not even be made.
    needed = (failing[event.key] for event in imports if event.chance is Chance.CERTAIN and event.key in failing)
    raises = [Raise(each.error, own_class=each.own_class, chance=each.chance) for each in needed]
    return ModuleSummary((*imports, *raises), places=frozenset(places))


def _binary_of(module: Module, finder: Finder) -> Binary | None:
    real = finder.prefix.file(module.path)
    return finder.prefix.binary(real) if real else None


def _imports(module: Module, binary: Binary, finder: Finder) -> Iterator[Import]:
    for name in binary.python_modules:
        if name == module.name:
            continue
        if name.endswith("_CAPI") and finder.is_standard(name):
            yield Import(name.rpartition(".")[0])
        elif name.endswith(python_api.MYPYC_SUFFIX) and not module.name.endswith(python_api.MYPYC_SUFFIX):
            # mypyc puts the code of all its modules into one, which each of the others imports.
            yield Import(name)
        elif finder.find(name):
            if _is_likely_imported(name, module, binary, finder):
                yield Import(name, chance=Chance.LIKELY)
        elif c_api.is_cython(binary) and _is_a_lost_part(name, module, finder):
            yield Import(name)


def _is_own(name: str, module: Module) -> bool:
    return name.partition(".")[0] == module.name.partition(".")[0]


def _is_likely_imported(name: str, module: Module, binary: Binary, finder: Finder) -> bool:
    """Another package's public module is more often imported by a function than at the start."""
    other = finder.find(name)
    if other is None or not ("._" in name or _is_own(name, module)):
        return False
    # Cython code imports Python modules at its top as any module does, and they may bring extensions.
    return other.kind is ModuleKind.EXTENSION or (c_api.is_cython(binary) and "._" in name)


def _is_a_lost_part(name: str, module: Module, finder: Finder) -> bool:
    """Whether a dotted name that no file answers has left a trace of a module: a .pxd file, or another Python's build.

    Most such strings are the names of functions and types.
    """
    package_name, _, last = name.rpartition(".")
    package = finder.find(package_name) if _is_own(name, module) else None
    if package is None or package.kind is ModuleKind.EXTENSION or paths.base_name(module.path).startswith(f"{last}."):
        return False
    entries = (entry for folder in package.folders for entry in finder.prefix.listdir(folder) or ())
    return any(entry.partition(".")[0] == last and entry.endswith((".pxd", ".so", ".pyd")) for entry in entries)


def array_provider(finder: Finder) -> tuple[Package, Version] | None:
    """Return the package whose files are imported as the array library, with its release."""
    module = finder.find(partners.ARRAY_PACKAGE)
    provider = finder.prefix.owners.get(module.path) if module else None
    release = _RELEASE.match(provider.version) if provider else None
    if provider and release and provider.name.startswith(partners.ARRAY_PACKAGE):
        return provider, tuple(map(int, release.groups()))
    return None


def is_of_the_old_abi(api: ArrayApi, release: Version) -> bool:
    return release >= partners.ARRAY_ABI_BREAK and not api.knows_second_abi


def is_unfit(api: ArrayApi | None, release: Version) -> bool:
    return api is not None and (is_of_the_old_abi(api, release) or (api.oldest_release or ()) > release)


def checks_as_it_starts(binary: Binary) -> bool:
    """Whether a file that does not fit the array library certainly fails to import.

    A library that is no extension can survive the refusal. So can code of pybind11 or Boost.Python, where
    `import_array` cannot return from the module's start and is wrapped as its author sees fit.
    """
    api = binary.partners.array_api
    if api is None or not api.is_checked or not binary.is_extension:
        return False
    symbols = (binary.imports, *(dependency.symbols for dependency in binary.dependencies))
    uses_boost = any(start in names.joined for names in symbols for start in partners.BOOST_MODULE_START)
    return binary.partners.type_registry is None and not uses_boost


def refusal(module: Module, finder: Finder) -> Failing | None:
    """Return the exception with which an extension refuses the array library that is there, if it does."""
    binary = _binary_of(module, finder)
    api = binary.partners.array_api if binary else None
    provider = array_provider(finder) if binary and checks_as_it_starts(binary) else None
    if (
        not api
        or not provider
        or not is_unfit(api, provider[1])
        or finder.prefix.owners.get(module.path) is provider[0]
    ):
        return None
    return Failing("ValueError" if api.checks_sizes_first and is_of_the_old_abi(api, provider[1]) else "ImportError")
