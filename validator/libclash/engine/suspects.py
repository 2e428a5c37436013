"""The packages of which another version may end a finding."""

from packaging.utils import canonicalize_name

from libclash.engine.rules import missing_library, missing_module, missing_symbol, refused_import
from libclash.engine.rules.scene import Scene
from libclash.model.results import Finding, Severity


def names_behind(finding: Finding, scene: Scene) -> list[str]:
    """Return the finding's packages. Where it names only who lacks something, add those that could have it."""
    names = list(finding.packages)
    if len(names) == 1 and finding.rule == missing_symbol.RULE:
        names += _linked_packages(finding, scene) or _native_requirements(finding, scene)
    elif len(names) == 1 and finding.rule == missing_library.RULE and finding.severity is Severity.ERROR:
        # A warning is about a library that is left to the system, which no requirement was to bring.
        names += _native_requirements(finding, scene)
    elif finding.rule == refused_import.RULE or _lacks_another_project(finding):
        # It tests the version of a requirement, or imports what a requirement once brought along.
        names += _requirements(finding, scene)
    return list(dict.fromkeys(map(canonicalize_name, names)))


def _lacks_another_project(finding: Finding) -> bool:
    return finding.rule == missing_module.RULE and finding.id.endswith(":requirement")


def _requirements(finding: Finding, scene: Scene) -> list[str]:
    users = (package for package in scene.prefix.packages if package.name in finding.packages)
    return sorted({name for package in users for name in package.requirement_names} & scene.present)


def _linked_packages(finding: Finding, scene: Scene) -> list[str]:
    links = (link for process in scene.processes for link in process.links)
    own_links = (link for link in links if link.requester and link.requester.path in finding.files)
    libraries = {link.image.path for link in own_links if link.image}
    owners = {scene.prefix.owners[path].name for path in libraries if path in scene.prefix.owners}
    return sorted(owners - set(finding.packages))


def _native_requirements(finding: Finding, scene: Scene) -> list[str]:
    native = {canonicalize_name(scene.owner_name(path)) for path in scene.binaries}
    return [name for name in _requirements(finding, scene) if name in native]
