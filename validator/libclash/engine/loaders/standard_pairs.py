"""The orders in which a package takes a library away from an extension of conda's own Python.

conda's `sqlite3` needs the prefix's libstdc++, for one. A wheel that is imported first may load the system's.
"""

from collections.abc import Callable, Iterator

from libclash.engine.imports.modules import Modules
from libclash.engine.loaders.process import Phase, Process
from libclash.model.request import Imports
from libclash.packages.sources.prefix import Prefix
from libclash.support import paths


def standard_pairs(modules: Modules, alone: list[Process], simulate: Callable[[Imports], Process]) -> list[Imports]:
    """Return the orders of a module and then a standard one in which the second gets another copy than alone."""
    prefix = modules.prefix
    if not prefix.layout.conda or prefix.interpreter is None:
        return []
    taken = {process.imports[0]: names for process in alone if (names := set(_taken_names(prefix, process)))}
    if not taken:
        return []
    pairs: list[Imports] = []
    for standard, libraries in _standard_extensions(modules):
        for module, names in taken.items():
            order = module, standard
            if not names.isdisjoint(libraries) and _lacks_something(simulate(order), standard):
                pairs.append(order)
    return pairs


def _taken_names(prefix: Prefix, process: Process) -> Iterator[str]:
    """Yield the names of the prefix's own libraries that another file answers to in this process."""
    for image in process.images:
        name = paths.base_name(image.binary.name if image.binary and image.binary.name else image.opened_as)
        own = prefix.file(paths.join(prefix.layout.library_folder, name))
        if own and own != image.path and image.cause.phase is not Phase.START:
            yield name


def _standard_extensions(modules: Modules) -> Iterator[tuple[str, set[str]]]:
    """Yield each by the name that users import, with all the libraries that it loads from the prefix."""
    prefix = modules.prefix
    for folder in prefix.import_path:
        if paths.base_name(folder) not in ("lib-dynload", "DLLs"):
            continue
        for path in prefix.walk(folder):
            name = modules.finder.extension_name(path)
            if name and not name.startswith(("_test", "xx")):
                public = name.lstrip("_")
                yield public if modules.finder.find(public) else name, _needs(prefix, path)


def _needs(prefix: Prefix, path: str) -> set[str]:
    names: set[str] = set()
    pending = [path]
    while pending:
        real = prefix.file(pending.pop())
        binary = prefix.binary(real) if real else None
        new = {paths.base_name(needed.name) for needed in binary.dependencies} - names if binary else set()
        names |= new
        pending += [paths.join(prefix.layout.library_folder, name) for name in new]
    return names


def _lacks_something(process: Process, standard: str) -> bool:
    """Whether the standard module fails, or may fail with a copy that cannot be read from here."""
    if any(standard in failure.cause.modules for failure in process.failures):
        return True
    links = (link for link in process.links if standard in link.cause.modules and link.displaced)
    return any(link.image and link.image.binary is None and link.dependency.versions for link in links)
