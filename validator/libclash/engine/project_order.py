"""The import order of a project: the modules of its packages that its own source imports."""

from libclash.engine.imports.finder import Finder, ModuleKind
from libclash.installs.own_imports import own_imports
from libclash.model.request import Imports
from libclash.model.terms import Terms


def project_order(terms: Terms, finder: Finder, *, with_missing: bool = False) -> Imports:
    """Return no modules for a set that comes from no project.

    A module of a project that is not in the set is left out: it may belong to an extra. `with_missing` keeps those
    that a package of the set has no file for. Only a run tells whether it makes them in another way.
    """
    order = []
    for module, name in own_imports(terms.manifest) if terms.manifest else ():
        if finder.is_standard(module):
            continue
        if name and finder.find(f"{module}.{name}"):
            order.append(f"{module}.{name}")
        elif finder.find(module) or (with_missing and _lies_in_a_package(module, finder)):
            order.append(module)
    return tuple(dict.fromkeys(order))


def _lies_in_a_package(module: str, finder: Finder) -> bool:
    while module := module.rpartition(".")[0]:
        parent = finder.find(module)
        if parent:
            return parent.kind is not ModuleKind.NAMESPACE
    return False
