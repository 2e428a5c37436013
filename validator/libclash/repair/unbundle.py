"""Plan the removal of a wheel's runtime in favour of the environment's copy."""

import posixpath
from collections.abc import Iterator

from libclash.binaries.model import Binary, Dependency
from libclash.platforms import OS
from libclash.repair.plan import AddRpath, Plan, Redirect, RefusedError, Remove, Step
from libclash.results import Finding
from libclash.rules.scene import Scene, listing
from libclash.sources import paths
from libclash.sources.package import Form


def plan(scene: Scene, finding: Finding) -> Plan | None:
    """Return None if no copy belongs to a named wheel, or none to the environment."""
    prefix = scene.prefix
    owned = {path: prefix.owners[path] for path in finding.files if path in prefix.owners}
    copies = [path for path, owner in owned.items() if owner.form is Form.WHEEL and owner.judged]
    survivor = next((path for path, owner in owned.items() if owner.is_conda), None)
    if not copies or survivor is None:
        return None
    steps: list[Step] = []
    used: set[str] = set()
    for copy in copies:
        for user, dependency in _users(scene, copy):
            used |= _prove(scene, user, dependency, copy, survivor)
            steps += _relink(scene, user, dependency, survivor)
        steps.append(Remove(copy))
    return Plan(finding, tuple(steps), f"{prefix.describe(survivor)} exports all {len(used)} symbols that are used")


def _users(scene: Scene, copy: str) -> Iterator[tuple[str, Dependency]]:
    for path, native in scene.prefix.owners[copy].natives():
        for dependency in (one for binary in native.slices for one in binary.dependencies):
            if paths.base_name(dependency.name) == paths.base_name(copy):
                yield path, dependency


def _prove(scene: Scene, user: str, dependency: Dependency, copy: str, survivor: str) -> frozenset[str]:
    asker, old, new = (_binary(scene, path) for path in (user, copy, survivor))
    used = dependency.symbols.set | (asker.imports.set & old.exports.set)
    if lacking := sorted((used - new.exports.set) | (set(dependency.versions) - new.versions)):
        raise RefusedError(f"{scene.prefix.describe(survivor)} lacks {listing(lacking)}, which {user} uses")
    return used


def _binary(scene: Scene, path: str) -> Binary:
    if (binary := scene.prefix.binary(path)) is None:
        raise RefusedError(f"{path} has no code for {scene.prefix.layout.platform}")
    return binary


def _relink(scene: Scene, user: str, dependency: Dependency, survivor: str) -> Iterator[Step]:
    macos = scene.prefix.layout.platform.os is OS.MACOS
    request = ("@rpath/" if macos else "") + paths.base_name(survivor)
    if request != dependency.name:
        yield Redirect(user, dependency.name, request)
    route = posixpath.relpath("/" + paths.parent(survivor), "/" + paths.parent(user))
    yield AddRpath(user, f"{'@loader_path' if macos else '$ORIGIN'}/{route}")
