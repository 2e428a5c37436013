"""Two packages register one C++ class in the same pybind11 registry."""

from collections.abc import Iterator
from typing import NamedTuple

from libclash.loaders.crossings import linked_from
from libclash.loaders.pairs import registered_types
from libclash.loaders.process import Image, Phase
from libclash.request import Imports
from libclash.results import Severity, Verdict
from libclash.rules.pybind11_abi import names_module
from libclash.rules.scene import Judgement, Scene, listing, spell

RULE = "duplicate-pybind11-type"


class _Registration(NamedTuple):
    """A class that is registered for the second time."""

    order: Imports
    type_name: str
    earlier: Image
    later: Image


def run(scene: Scene) -> Iterator[Judgement]:
    by_owners: dict[tuple[str, ...], list[_Registration]] = {}
    for registration in _registrations(scene):
        owners = {scene.owner_name(registration.earlier.path), scene.owner_name(registration.later.path)}
        by_owners.setdefault(tuple(sorted(owners)), []).append(registration)
    for owner_names, registrations in by_owners.items():
        first = registrations[0]
        types = list(dict.fromkeys(registration.type_name for registration in registrations))
        files = [image.path for each in registrations for image in (each.earlier, each.later)]
        owners_shown = " and ".join(str(scene.prefix.owners[image.path]) for image in (first.earlier, first.later))
        yield scene.judge(
            RULE,
            Severity.WARNING,
            ["+".join(owner_names)],
            message=f"{owners_shown} both bind the C++ type {listing(types, 3)} with pybind11.\n"
            f"{listing(map(scene.prefix.short, files))} share one registry of types. Unless a binding is module-local, "
            f'{spell(first.order)} raises "type is already registered", and so does the other order.',
            remedy="Maintainers: bind the type with py::module_local(), or put it in a namespace of your own. "
            "Users: choose another release of either package, or import them in separate processes.",
            files=files,
            effects={registration.order: Verdict.RISK for registration in registrations},
            location=first.later.cause.location,
            symbols=types,
        )


def _registrations(scene: Scene) -> Iterator[_Registration]:
    for process in scene.processes:
        first_binders: dict[tuple[str, str], Image] = {}
        for image in process.images:
            registry = image.binary.partners.type_registry if image.binary else None
            if registry is None or image.cause.phase is Phase.PROBE:
                continue
            for type_name in registered_types(registry):
                earlier = first_binders.setdefault((registry.key, type_name), image)
                if earlier is not image and not _are_partners(scene, earlier, image):
                    yield _Registration(process.imports, type_name, earlier, image)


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
