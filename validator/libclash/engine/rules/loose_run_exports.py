"""A conda package's run_exports let in releases that the packages built against it cannot load."""

import re
from collections.abc import Iterator

from libclash.engine.rules import declarations
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.knowledge import conda_forge
from libclash.model import conda_specs
from libclash.model.platforms import OS, Version, leading_version
from libclash.model.results import Severity
from libclash.packages.binaries.model import Binary
from libclash.packages.sources import conda_libraries, conda_recipe
from libclash.packages.sources.package import Package
from libclash.support import paths

RULE = "loose-run-exports"
_UNVERSIONED = re.compile(r"lib[^/]*\.so|lib[^/]*(?<!\.\d)(?<!\.\d\d)\.dylib")
_HEADER = re.compile(r"(Library/)?include/.*\.(h|hh|hpp|hxx|mod)")
# The 2 of `libxml2` is part of its name. A version follows a separator, or has a dot in it.
_VERSION_IN_NAME = re.compile(r"(?<=[-._])\d+(?:\.\d+)*|\d+(?:\.\d+)+")


def run(scene: Scene) -> Iterator[Judgement]:
    for declared in declarations.of_judged_packages(scene):
        package = declared.package
        if declared.run_exports is None or conda_forge.is_toolchain_runtime(package.name):
            continue
        linkable = _behind_unversioned_links(scene, package)
        libraries = linkable or conda_libraries.public_libraries(package, scene.prefix)
        if declared.run_exports:
            yield from _looser_than_the_name(scene, package, declared.run_exports, libraries)
        elif libraries:
            yield from _missing(scene, package, libraries, has_links=bool(linkable))


def _behind_unversioned_links(scene: Scene, package: Package) -> dict[str, Binary]:
    """Return the libraries that `-lNAME` reaches through this package's links. They may be a dependency's files."""
    prefix = scene.prefix
    libraries = {}
    for link in package.links:
        if paths.parent(link) == prefix.layout.library_folder and _UNVERSIONED.fullmatch(paths.base_name(link)):
            real = prefix.file(link)
            binary = prefix.binary(real) if real in prefix.owners else None
            if real and binary and binary.is_library:
                libraries[real] = binary
    return libraries


def _asked_name(scene: Scene, path: str, binary: Binary) -> str:
    """For a library with no SONAME, the linker records the name that `-lNAME` found: that of the unversioned link."""
    if binary.os is OS.LINUX and not binary.name:
        unversioned = paths.base_name(path).partition(".so")[0] + ".so"
        if scene.prefix.file(paths.join(paths.parent(path), unversioned)) == path:
            return unversioned
    return conda_libraries.link_name(path, binary)


def _places_in_name(name: str, package: Package) -> int:
    """Return how many leading numbers of the package's version a library's name repeats."""
    version = leading_version(package.version)
    places = 0
    for text in _VERSION_IN_NAME.findall(name):
        numbers = leading_version(text)
        is_in_package_name = package.name.endswith(text) and len(numbers) == 1
        if numbers == version[: len(numbers)] and not is_in_package_name:
            places = max(places, len(_without_final_zeros(numbers)))
    return places


def _without_final_zeros(numbers: Version) -> Version:
    """The 0 of `libbz2.so.1.0` is no sign that the name follows the minor version."""
    while len(numbers) > 1 and numbers[-1] == 0:
        numbers = numbers[:-1]
    return numbers


def _looser_than_the_name(
    scene: Scene, package: Package, specs: tuple[str, ...], libraries: dict[str, Binary]
) -> Iterator[Judgement]:
    names = {path: _asked_name(scene, path, binary) for path, binary in libraries.items()}
    places = {path: _places_in_name(name, package) for path, name in names.items()}
    if not any(places.values()):
        return
    path = max(places, key=lambda path: places[path])
    following = conda_specs.next_version(leading_version(package.version), places[path])
    own_names = {package.name, scene.prefix.owners[path].name}
    if own_names.isdisjoint(map(conda_specs.name_in, specs)):
        return
    pins = [spec for spec in specs if conda_specs.admits(spec, package.version)]
    if pins and all(conda_specs.admits(spec, following) for spec in pins):
        yield _judge(
            scene,
            package,
            f"The run_exports of {package} are looser than the name of its library {names[path]}.\n"
            f"`{'`, `'.join(pins)}` admits {following}, where that name will change. "
            "Packages built against this one will then fail to load.",
            places[path],
            [path],
        )


def _missing(scene: Scene, package: Package, libraries: dict[str, Binary], *, has_links: bool) -> Iterator[Judgement]:
    has_headers = any(map(_HEADER.fullmatch, package.files))
    if not has_headers and (not has_links or conda_recipe.has_sibling_with_run_exports(package)):
        return
    names = [_asked_name(scene, path, binary) for path, binary in libraries.items()]
    offer = "headers" if has_headers else "an unversioned link"
    yield _judge(
        scene,
        package,
        f"{package} ships {offer} for building against {listing(names, 3)}, but has no run_exports.\n"
        "Packages built against it get no pin, so a later release can break them.",
        max(1, *(_places_in_name(name, package) for name in names)),
        list(libraries),
    )


def _judge(scene: Scene, package: Package, message: str, places: int, files: list[str]) -> Judgement:
    pattern = ".".join("x" for _ in range(places))
    return scene.judge(
        RULE,
        Severity.NOTE if declarations.is_partner(scene, package) else Severity.WARNING,
        [package.name],
        message=message,
        remedy=f"Put `pin_subpackage('{package.name}', max_pin='{pattern}')` under the recipe's `run_exports`. "
        "In recipe.yaml, `max_pin` is called `upper_bound`.",
        files=files,
        owners=[package],
    )
