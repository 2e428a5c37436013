"""A conda package links to a library of a package that it does not require."""

from collections.abc import Iterator

from libclash.engine.rules import declarations, impact
from libclash.engine.rules.declarations import Declarations, ForeignLink
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.knowledge import conda_forge
from libclash.model import conda_specs
from libclash.model.platforms import OS
from libclash.model.results import Severity
from libclash.packages.sources import conda_libraries, conda_recipe
from libclash.packages.sources.package import Form, Package
from libclash.support import paths

RULE = "undeclared-library"


def run(scene: Scene) -> Iterator[Judgement]:
    for declared in declarations.of_judged_packages(scene):
        by_provider: dict[Package, list[ForeignLink]] = {}
        for link in declared.links:
            if _is_undeclared(declared, link):
                by_provider.setdefault(link.providers[0], []).append(link)
        for provider, links in by_provider.items():
            yield _judge(declared, provider, links)


def _is_undeclared(declared: Declarations, link: ForeignLink) -> bool:
    scene = declared.scene
    if link.file not in scene.binaries or not all(provider.is_conda for provider in link.providers):
        return False
    # A compiler adds its own runtimes. Those of OpenMP come with them.
    has_compiler = any(_is_toolchain(package) for package in declared.required)
    if has_compiler and all(map(_is_toolchain, link.providers)):
        return False
    if any(provider in parts for parts in declared.required.values() for provider in link.providers):
        return False
    # A constraint is how a recipe declares what an optional part links to.
    constrained = set(map(conda_specs.name_in, declared.package.constrains))
    if any(provider.name in constrained for provider in link.providers):
        return False
    if scene.system.platform.os is OS.WINDOWS and scene.system.promises(link.request):
        return False
    return not conda_recipe.allowances_of(declared.package).cover(link.file, link.request, link.answer)


def _is_toolchain(package: Package) -> bool:
    return conda_forge.is_toolchain_runtime(package.name)


def _judge(declared: Declarations, provider: Package, links: list[ForeignLink]) -> Judgement:
    scene = declared.scene
    package = declared.package
    carriers = [
        requirement.name
        for requirement in declared.required
        if provider in conda_libraries.brought_by(requirement.requires, declared.by_name)
    ]
    files = [link.file for link in links]
    severity = Severity.WARNING
    if carriers:
        route = f"It comes only through {listing(carriers)}, which may drop it or admit another version of it."
    elif _knows_every_requirement(declared):
        route = "None of its requirements brings that package, so users will not have the library."
        if package.form is Form.BUILDING and impact.of_files(scene, files).required:
            severity = Severity.ERROR
    else:
        route = "Nothing holds that package to a version that has the library."
    libraries = listing(paths.base_name(link.request) for link in links)
    return scene.judge(
        RULE,
        severity,
        [package.name, provider.name],
        message=f"{package} links to {libraries} of {provider}, which it does not require.\n"
        f"Asked for by {listing(map(scene.prefix.short, files))}. {route}",
        remedy=_remedy(provider),
        files=files,
        owners=[package, provider],
    )


def _knows_every_requirement(declared: Declarations) -> bool:
    names = map(conda_specs.name_in, declared.specs)
    return all(name in declared.by_name or name.startswith("__") for name in names)


def _remedy(provider: Package) -> str:
    if provider.run_exports:
        return f"Add {provider.name} to the recipe's `host` requirements, and do not ignore its run_exports."
    return f"Add {provider.name} to the recipe's `host` and `run` requirements, with a version bound."
