"""Requests that load here only because this machine happens to have the library."""

from libclash.engine.loaders.process import Link
from libclash.engine.rules.scene import Scene
from libclash.knowledge import conda_forge
from libclash.model.platforms import OS
from libclash.packages.sources import conda_libraries
from libclash.packages.sources.package import Form, Package
from libclash.support import paths


def answered_by_this_machine(scene: Scene) -> dict[Package, list[Link]]:
    """Return each package's requests for libraries that only this machine happens to have."""
    leaning: dict[Package, list[Link]] = {}
    for process in scene.processes:
        for link in process.links:
            if link.requester and link.requester.inside and _leans_on_this_machine(scene, link, link.requester.path):
                leaning.setdefault(scene.prefix.owners[link.requester.path], []).append(link)
    return leaning


def _leans_on_this_machine(scene: Scene, link: Link, asker: str) -> bool:
    image = link.image
    if image is None or image.inside or image.binary is None or link.displaced:
        return False
    owner = scene.prefix.owners[asker]
    name = paths.base_name(link.request)
    if not owner.judged or name.startswith("libpython"):
        return False
    if owner.is_conda and scene.system.platform.os is OS.LINUX:
        # Only in an environment that is installed here does this machine answer a conda package at all.
        is_declared = conda_libraries.is_left_to_users(owner, name, scene.prefix)
        return not is_declared and not conda_forge.is_left_to_the_system(name)
    if scene.system.promises(name):
        return False
    platform = scene.system.platform
    claims_to_be_portable = not owner.is_conda and platform.os is not OS.WINDOWS and owner.promises.get(platform)
    found_by_build_path = link.route.is_builders_choice and owner.form is not Form.INSTALLED
    return bool(claims_to_be_portable or found_by_build_path)
