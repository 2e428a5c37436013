"""A pybind11 extension uses the classes of a partner that keeps them in another registry."""

from collections.abc import Iterator

from libclash.engine.loaders.pairs import registered_types
from libclash.engine.rules import impact as impacts
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.model.results import Severity, Verdict
from libclash.packages.binaries.model import TypeRegistry

RULE = "pybind11-abi"


def run(scene: Scene) -> Iterator[Judgement]:
    registries = {
        path: binary.partners.type_registry
        for path, binary in scene.binaries.items()
        if binary.is_extension and binary.partners.type_registry
    }
    reported = set()
    for provider, theirs in registries.items():
        for user, own in registries.items():
            owners = scene.owner_name(user), scene.owner_name(provider)
            if own.key == theirs.key or owners[0] == owners[1] or owners in reported:
                continue
            types = _unseen_types(own, theirs)
            if types and names_module(scene, user, provider):
                reported.add(owners)
                yield _judge(scene, user, provider, types, (own.key, theirs.key))


def _unseen_types(own: TypeRegistry, theirs: TypeRegistry) -> list[str]:
    """Return the partner's classes that a file knows, and does not register itself."""
    known = own.known_types.set
    return [name for name in registered_types(theirs) if name in known and name not in own.shared_types.set]


def names_module(scene: Scene, user: str, provider: str) -> bool:
    """Whether one file's strings hold the name of another's module or package, as an import from C++ needs."""
    binary = scene.binaries.get(user)
    module = scene.modules.finder.name_of(provider)
    if binary is None or module is None:
        return False
    registry = binary.partners.type_registry
    top_level = module.partition(".")[0]
    return module in binary.python_modules or (registry is not None and top_level in registry.plain_names.set)


def _judge(scene: Scene, user: str, provider: str, types: list[str], keys: tuple[str, str]) -> Judgement:
    prefix = scene.prefix
    user_package = prefix.owners[user]
    provider_package = prefix.owners[provider]
    impact = impacts.of_files(scene, [user])
    own_key, their_key = keys
    return scene.judge(
        RULE,
        Severity.WARNING,
        [user_package.name, provider_package.name],
        message=f"{user_package} uses C++ types of {provider_package}, but was built with another pybind11 ABI.\n"
        f"{prefix.short(user)} looks for {listing(types, 3)} in {own_key}, and {prefix.short(provider)} registers "
        f'them in {their_key}. That raises "referenced unknown base type" at the import, or "Unregistered type" later.',
        remedy=f"Build with the pybind11 and the compiler that {provider_package.name} uses, and require "
        "the releases that were built so.",
        for_users=f"Install the {provider_package.name} that came out with {user_package}.",
        files=[user, provider],
        effects=impact.effects(Verdict.RISK),
        location=impact.location,
        symbols=types,
    )
