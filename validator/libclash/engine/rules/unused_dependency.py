"""A conda package requires a library package that none of its files links to."""

from collections.abc import Iterator

from libclash.engine.rules import declarations
from libclash.engine.rules.declarations import Declarations
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.knowledge import conda_forge, runtimes
from libclash.model import conda_specs
from libclash.model.results import Severity
from libclash.packages.sources import conda_libraries
from libclash.packages.sources.package import Package
from libclash.support import paths

RULE = "unused-dependency"


def run(scene: Scene) -> Iterator[Judgement]:
    with_code = {package for package, _ in scene.judged_binaries()}
    for declared in declarations.of_judged_packages(scene):
        if declared.package not in with_code:
            continue
        unused = list(_unused(declared))
        if unused:
            names = listing((package.name for package in unused), 12)
            yield scene.judge(
                RULE,
                Severity.NOTE,
                [declared.package.name],
                message=f"{declared.package} requires library packages that none of its files links to: {names}.\n"
                "Each narrows what can be installed beside it. One that is opened at run time is still needed.",
                remedy="Take them out of the recipe's `host` requirements, or list them under `ignore_run_exports`.",
                files=[],
                owners=[declared.package],
            )


def _unused(declared: Declarations) -> Iterator[Package]:
    used = {provider for link in declared.links for provider in link.providers}
    # A library that changed its name answers no link, but it is still wanted.
    binaries = dict(declared.scene.judged_binaries())[declared.package]
    wanted = {runtimes.stem(needed.name) for binary in binaries.values() for needed in binary.dependencies}
    exported = set(map(conda_specs.name_in, declared.run_exports or ()))
    for requirement, parts in declared.required.items():
        is_sibling = requirement.version == declared.package.version or requirement.name in exported
        if is_sibling or used.intersection(parts) or _serves_without_a_link(declared.scene, requirement):
            continue
        libraries = [path for part in parts for path in conda_libraries.public_libraries(part, declared.scene.prefix)]
        if libraries and wanted.isdisjoint(map(runtimes.stem, libraries)):
            yield requirement


def _serves_without_a_link(scene: Scene, package: Package) -> bool:
    if package.name in conda_forge.INTERPRETERS or conda_forge.is_toolchain_runtime(package.name):
        return True
    if conda_forge.COMPILERS.fullmatch(package.name):
        return True
    return any(paths.is_within(path, scene.prefix.layout.site_packages) for path in package.files)
