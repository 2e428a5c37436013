"""What a project and the command line say of one group's packages, as Terms."""

import contextlib
import copy
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from libclash.installs.projects.document import Document
from libclash.installs.projects.model import CondaNeed, Lock, Needs, PipNeed, parse_requirement
from libclash.installs.projects.project import Project
from libclash.installs.projects.pyproject import StandardTables
from libclash.installs.resolve import pip
from libclash.installs.resolve.locked import Locked, applies
from libclash.model import conda_specs
from libclash.model.install_set import Target
from libclash.model.request import Request
from libclash.model.results import Location
from libclash.model.terms import Terms
from libclash.support.errors import TargetError


def terms_of(project: Project, request: Request, needs: Needs, locked: Locked, target: Target) -> Terms:
    """A spec on the command line takes the place of what the manifest says of that package."""
    asked_pip = [PipNeed(Requirement(spec)) for spec in request.pip if pip.spec_name(spec)]
    asked_conda = [CondaNeed(conda_specs.name_in(spec), spec) for spec in request.conda]
    restated = {need.name for need in asked_pip} | {need.name for need in asked_conda}
    unbuilt = {
        each.name for each in (*needs.unbuilt, *locked.unbuilt) if each.is_package and applies(each.marker, target)
    }
    own_pip = [need for need in needs.pip if applies(need.requirement.marker, target)]
    of_local = [need for need in _of_local_projects(needs, locked) if applies(need.requirement.marker, target)]
    own_conda = needs.conda
    pip_needs = own_pip
    if isinstance(project.file, Lock):
        # They are bounds for what the lock holds. What it lacks is listed as not checked.
        held = {ref.name: ref for ref in locked.files}
        pip_needs = [need for need in (*own_pip, *of_local) if need.name in held and not need.requirement.url]
        own_conda = [need for need in own_conda if need.name in held]
    pip_needs = [need for need in pip_needs if need.name not in restated | unbuilt]
    pip_needs += [need for need in asked_pip if applies(need.requirement.marker, target)]

    indexes = copy.deepcopy(needs.indexes)
    indexes.folder = indexes.folder or project.file.document.folder
    indexes.default = request.index_url or indexes.default
    indexes.by_package |= {need.name: need.index for need in own_pip if need.index} | locked.indexes
    indexes.find_links += locked.folders

    written: list[PipNeed | CondaNeed] = [*own_pip, *needs.conda, *of_local]
    lines: list[tuple[str, Location | None]] = [(need.name, need.location) for need in written]
    if not project.without_lock and any(locked.files.values()):
        lines = [(ref.name, line) for ref, line in locked.files.items()]
    locations: dict[str, Location] = {}
    for name, line in lines:
        if line:
            locations.setdefault(canonicalize_name(name), line)

    written_specs = {need.name: need.spec for need in needs.conda}
    written_specs |= {need.name: _without_marker(need.requirement) for need in own_pip}
    first_line = project.file.document.at(1)
    return Terms(
        pip=list(dict.fromkeys(_without_marker(need.requirement) for need in pip_needs)),
        conda=[need.spec for need in (*(need for need in own_conda if need.name not in restated), *asked_conda)],
        pip_constraints=_applying(needs.constraints, target, first_line),
        pip_overrides=_applying(needs.overrides, target, first_line),
        conda_constraints=needs.conda_constraints,
        restated={name: spec for name, spec in written_specs.items() if name in restated},
        hashes={need.name: need.hashes for need in pip_needs if need.hashes},
        indexes=indexes,
        channels=request.channels or locked.channels or needs.channels,
        conda_files=tuple(needs.conda_files),
        conda_rules=needs.conda_rules,
        virtual_packages=needs.virtual_packages | project.file.system(target),
        unbuilt=unbuilt | ({needs.own_name} if needs.own_name else set()),
        unmovable=locked.unmovable | {need.name for need in pip_needs if need.requirement.url},
        tool=(project.manifest or project.file).tool,
        manifest=project.manifest.path if project.manifest else None,
        locations=locations,
    )


def _of_local_projects(needs: Needs, locked: Locked) -> Iterator[PipNeed]:
    for folder in dict.fromkeys([*needs.local_projects, *(entry.folder for entry in locked.unbuilt if entry.folder)]):
        with contextlib.suppress(TargetError):
            yield from StandardTables(Document(Path(os.path.relpath(folder / "pyproject.toml")))).requirements(None)


def _applying(specs: Iterable[str], target: Target, location: Location) -> list[str]:
    requirements = (parse_requirement(spec, location) for spec in specs)
    return [_without_marker(each) for each in requirements if applies(each.marker, target)]


def _without_marker(requirement: Requirement) -> str:
    plain = copy.copy(requirement)
    plain.marker = None
    return str(plain)
