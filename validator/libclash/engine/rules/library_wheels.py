"""Wheels that hold libraries and no extension module, as NVIDIA's do. They are there to be linked to."""

from collections.abc import Collection

from libclash.engine.rules.scene import Scene
from libclash.knowledge import runtimes
from libclash.packages.sources.package import Package
from libclash.support import paths


def libraries(scene: Scene, package: Package | None) -> set[str]:
    """Return the libraries that such a wheel offers to others. Any other package has none."""
    if package is None or package.is_conda or not package.installer:
        return set()
    if any(binary.is_extension for _, native in package.natives() for binary in native.slices):
        return set()
    own = ((path, scene.binaries.get(path)) for path, _ in package.natives())
    return {path for path, binary in own if binary and binary.name and paths.base_name(path).startswith("lib")}


def is_offered(scene: Scene, path: str) -> bool:
    return path in libraries(scene, scene.prefix.owners.get(path))


def other_generation(scene: Scene, package: Package, request: str) -> str | None:
    """Return a requirement's library that has the name asked for, but with another version in it."""
    required = (other for other in scene.prefix.packages if other.name in package.requirement_names)
    files = (path for other in required for path, _ in other.natives())
    namesakes = [path for path in files if runtimes.stem(path) == runtimes.stem(request)]
    return None if is_anywhere(scene, [request]) else next(iter(namesakes), None)


def is_anywhere(scene: Scene, requests: Collection[str]) -> bool:
    """Whether the set has all of these libraries. The wheel's users may then open them first, as torch does."""
    names = set(map(paths.base_name, scene.prefix.owners))
    return names.issuperset(map(paths.base_name, requests))
