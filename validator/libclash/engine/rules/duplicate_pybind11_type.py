"""Two packages register one C++ class in the same pybind11 registry, or in the same module."""

from collections.abc import Iterator
from typing import NamedTuple

from libclash.engine.loaders.crossings import linked_from
from libclash.engine.loaders.pairs import common_classes, registered_types
from libclash.engine.loaders.process import Image, Phase, Process
from libclash.engine.rules.pybind11_abi import names_module
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.model.request import Imports
from libclash.model.results import Severity, Verdict
from libclash.packages.binaries.model import Binary, TypeRegistry

RULE = "duplicate-pybind11-type"


class _Registration(NamedTuple):
    """A class that is registered for the second time."""

    order: Imports
    type_name: str
    earlier: Image
    later: Image
    common_module: str | None = None
    """The module in which both define the class, if that is the trouble, and not the registry."""


def run(scene: Scene) -> Iterator[Judgement]:
    by_owners: dict[tuple[str, ...], list[_Registration]] = {}
    for process in scene.processes:
        for registration in (*_in_one_registry(scene, process), *_in_one_module(scene, process)):
            owners = {scene.owner_name(registration.earlier.path), scene.owner_name(registration.later.path)}
            by_owners.setdefault(tuple(sorted(owners)), []).append(registration)
    for owner_names, registrations in by_owners.items():
        yield _judge(scene, owner_names, registrations)


def _judge(scene: Scene, owner_names: tuple[str, ...], registrations: list[_Registration]) -> Judgement:
    first = registrations[0]
    types = list(dict.fromkeys(registration.type_name for registration in registrations))
    files = [image.path for each in registrations for image in (each.earlier, each.later)]
    pair = first.earlier.path, first.later.path
    owners = " and ".join(str(scene.prefix.owners[path]) for path in pair)
    modules = " and ".join(scene.modules.finder.name_of(path) or scene.prefix.short(path) for path in pair)
    if first.common_module:
        trouble = (
            f"{modules} each define it in the module {first.common_module}, and cannot see the other's type. "
            'The second to load raises "an object with that name is already defined".'
        )
        cure = "Link the bindings' own extension module, and do not compile them into yours"
    else:
        trouble = (
            f"{modules} share one registry of types. "
            'Unless a binding is module-local, the second to load raises "type is already registered".'
        )
        cure = "Bind the type with py::module_local(), or put it in a namespace of your own"
    return scene.judge(
        RULE,
        Severity.WARNING,
        ["+".join(owner_names)],
        message=f"{owners} both bind the C++ type {listing(types, 3)} with pybind11.\n{trouble}",
        remedy=f"{cure}.",
        for_users="Choose another release of either package, or import them in separate processes.",
        files=files,
        effects={registration.order: Verdict.RISK for registration in registrations},
        location=first.later.cause.location,
        symbols=types,
    )


def _binders(process: Process) -> Iterator[tuple[Image, Binary, TypeRegistry]]:
    for image in process.images:
        if image.binary and image.binary.partners.type_registry and image.cause.phase is not Phase.PROBE:
            yield image, image.binary, image.binary.partners.type_registry


def _in_one_registry(scene: Scene, process: Process) -> Iterator[_Registration]:
    first_binders: dict[tuple[str, str], Image] = {}
    for image, _, registry in _binders(process):
        for type_name in registered_types(registry):
            earlier = first_binders.setdefault((registry.key, type_name), image)
            if earlier is not image and not _are_partners(scene, earlier, image):
                yield _Registration(process.imports, type_name, earlier, image)


def _in_one_module(scene: Scene, process: Process) -> Iterator[_Registration]:
    first_makers: dict[str, tuple[Image, str, str]] = {}
    for image, binary, registry in _binders(process):
        for module, type_name in common_classes(binary).items():
            earlier, earlier_key, earlier_type = first_makers.setdefault(module, (image, registry.key, type_name))
            finds_it = earlier_key == registry.key and earlier_type == type_name
            if not finds_it and scene.owner_name(earlier.path) != scene.owner_name(image.path):
                yield _Registration(process.imports, type_name, earlier, image, module)


def _are_partners(scene: Scene, earlier: Image, later: Image) -> bool:
    """Whether one is built on the other. It then names the other's types in order to use them."""
    return _builds_on(scene, later, earlier) or _builds_on(scene, earlier, later)


def _builds_on(scene: Scene, user: Image, provider: Image) -> bool:
    user_package = scene.prefix.owners.get(user.path)
    provider_package = scene.prefix.owners.get(provider.path)
    if user_package is None or provider_package is None or user_package is provider_package:
        return True
    if provider_package.name in user_package.requirement_names or names_module(scene, user.path, provider.path):
        return True
    return any(scene.prefix.owners.get(image.path) is provider_package for image in linked_from(user, as_built=True))
