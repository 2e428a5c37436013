"""The modules of a package that its users import: its top level, what lies one level down, and its extensions."""

import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass

from libclash.engine.imports.finder import Finder, ModuleKind
from libclash.engine.rules.scene import Scene
from libclash.knowledge import wants
from libclash.packages.sources.package import Form, Package

_STARTS_A_PROGRAM = re.compile(rb"^(\w+ = )?([\w.]*\.)?((main|exit|parse_args|mainloop)\(|setup\((?!\)))", re.MULTILINE)
_LARGEST_SCRIPT = 1 << 20


@dataclass(frozen=True)
class Surface:
    """What users import under one name."""

    package: Package
    top: str | None
    """None for the parts of a namespace package, and for modules beside the one that has the project's name."""
    lower: tuple[str, ...]
    """The public modules come first, since an extension may count on one of them to have run."""


def surfaces(scene: Scene) -> list[Surface]:
    """Return the surfaces of the named packages. In an environment or a project, every package is named."""
    packages = [
        package
        for package in scene.prefix.packages
        if package.judged and (package.installer or package.form is Form.LOOSE)
    ]
    return [surface for package in packages for surface in _surfaces_of(package, scene)]


def _surfaces_of(package: Package, scene: Scene) -> Iterator[Surface]:
    finder = scene.modules.finder
    public: dict[str, list[str]] = {}
    extensions: dict[str, list[str]] = {}
    for name, path in sorted(_modules_in(package, scene)):
        outermost = _outermost(name, finder)
        if not path.endswith(".py"):
            binary = scene.prefix.binary(path)
            if binary and binary.is_extension:
                extensions.setdefault(outermost, []).append(name)
        elif _is_public(name) and outermost in (name, name.rpartition(".")[0]) and not _is_script(package, path):
            public.setdefault(outermost, []).append(name)
    outermost_names = sorted({*public, *extensions})
    tops = _tops(package, outermost_names, finder)

    def modules_under(outermost: str) -> list[str]:
        return [*public.get(outermost, ()), *extensions.get(outermost, ())]

    for top in tops:
        yield Surface(package, top, tuple(name for name in modules_under(top) if name != top))
    others = [name for outermost in outermost_names if outermost not in tops for name in modules_under(outermost)]
    if others:
        yield Surface(package, None, tuple(others))


def _modules_in(package: Package, scene: Scene) -> Iterator[tuple[str, str]]:
    """Yield the name and the path of each module, less tests and scripts."""
    finder = scene.modules.finder
    for path in package.files:
        name = finder.name_of(path) if path.endswith((".py", ".so", ".pyd")) else None
        if name and not finder.is_standard(name) and scene.prefix.owners.get(path) is package:
            parts = [part for part in name.split(".") if not package.namesakes_among([part])]
            is_spelt_right = all(part.isidentifier() and not keyword.iskeyword(part) for part in name.split("."))
            if not path.endswith(".py"):
                # An extension's own name tells nothing, and libraries are often kept in `bin`.
                parts = [part for part in parts if part not in ("bin", name.rpartition(".")[2])]
            if is_spelt_right and not any(map(wants.NOT_FOR_USERS.fullmatch, parts)):
                yield name, path


def _outermost(name: str, finder: Finder) -> str:
    """Return the first module on the way to one that is not a namespace package."""
    parts = name.split(".")
    for depth in range(1, len(parts)):
        parent = finder.find(".".join(parts[:depth]))
        if parent and parent.kind is not ModuleKind.NAMESPACE:
            return parent.name
    return name


def _tops(package: Package, outermost_names: list[str], finder: Finder) -> list[str]:
    """Return the module with the project's name, or else every public one.

    Within a namespace package, a lone package is the top level. Where there are more, they are the level below it.
    """
    own = [name for name in outermost_names if _is_public(name) and _is_owned(name, package, finder)]
    namesakes = package.namesakes_among(own)
    in_namespaces = [name for name in own if "." in name]
    is_lone = len(in_namespaces) == 1 and _is_package(in_namespaces[0], finder)
    return namesakes or [name for name in own if "." not in name or is_lone]


def _is_owned(name: str, package: Package, finder: Finder) -> bool:
    """A plugin may put its files into the package of another project."""
    module = finder.find(name)
    return module is not None and module.path in package.files


def _is_package(name: str, finder: Finder) -> bool:
    module = finder.find(name)
    return bool(module and module.folders)


def _is_public(name: str) -> bool:
    return not any(part.startswith("_") for part in name.split("."))


def _is_script(package: Package, path: str) -> bool:
    """Whether importing the file would start a program: it calls `main()` or the like, without a guard."""
    member = package.files[path]
    if path.endswith("/__init__.py") or package.store.facts(member).size > _LARGEST_SCRIPT:
        return False
    return bool(_STARTS_A_PROGRAM.search(package.store.python_source(member)))
