"""How the packages of a finding came into the set: by which line of a project file, and whether by a solve."""

import collections
from dataclasses import replace

from packaging.utils import canonicalize_name

from libclash.engine import suspects
from libclash.engine.assembly import Assembly
from libclash.engine.rules.scene import Judgement, Scene
from libclash.model.results import Finding, Location, Severity
from libclash.model.terms import Terms
from libclash.packages.sources import holders

_OF_VERSIONS = frozenset(
    {"duplicate-pybind11-type", "interposed-symbol", "mismatched-copies", "missing-module", "missing-symbol"}
    | {"numpy-abi", "os-too-old", "pybind11-abi", "shadowed-library", "split-cxx-runtime", "symbol-version"}
)
"""The rules whose warnings come and go with releases. The others warn of how a project always builds."""


def located(judgement: Judgement, assembly: Assembly, scene: Scene) -> Judgement:
    """Return the judgement with the project's line as its location. Its own place then goes into the message."""
    finding = judgement.finding
    location = _bringing_line(finding, assembly.install_set.terms, scene)
    if location is None:
        return judgement
    message = finding.message
    if finding.location:
        message += f"\nSee {finding.location.file}:{finding.location.line}"
    return replace(judgement, finding=replace(finding, location=location, message=message))


def offering_solve(judgement: Judgement, assembly: Assembly, scene: Scene) -> Judgement:
    """Return the judgement with `solve` among its remedies, if another version of one of its packages can help."""
    finding = judgement.finding
    may_help = finding.severity is Severity.ERROR or (
        finding.severity is Severity.WARNING and finding.rule in _OF_VERSIONS
    )
    if not may_help or not _has_fetched_package(finding, assembly, scene):
        return judgement
    command = f"libclash solve {scene.request.arguments()}"
    if finding.severity is Severity.WARNING:
        command += " --fail-on warning"
    remedy = f"{finding.remedy}\nTo find versions without it: {command}"
    return replace(judgement, finding=replace(finding, remedy=remedy))


def _bringing_line(finding: Finding, terms: Terms, scene: Scene) -> Location | None:
    """Return the line that names one of the finding's packages, or else the nearest package that requires one."""
    if not terms.locations:
        return None
    packages = {canonicalize_name(package.name): package for package in scene.prefix.packages}
    names = [name for name in map(canonicalize_name, finding.packages) if name in packages]
    # What the project asks for goes before what only came along.
    pending = collections.deque(sorted(names, key=lambda name: not packages[name].judged))
    while pending:
        name = pending.popleft()
        if name in terms.locations:
            return terms.locations[name]
        users = [user for user in packages if user not in names and name in packages[user].requirement_names]
        names += users
        pending += users
    # It may have come through an extra, which a package's plain requirements do not show.
    with_extras = (spec.partition("[")[0] for spec in terms.pip if "[" in spec)
    fallback = next(iter(terms.locations.values()))
    return terms.locations.get(canonicalize_name(next(with_extras, "")), Location(fallback.file, 1))


def _has_fetched_package(finding: Finding, assembly: Assembly, scene: Scene) -> bool:
    request = scene.request
    if request.building or not (assembly.install_set.terms.tool or request.pip or request.conda or request.deps):
        return False
    given = set(holders.expand(request.targets))
    sources = (*assembly.named, *assembly.dependencies)
    names = set(suspects.names_behind(finding, scene)) - assembly.install_set.terms.unmovable
    return any(canonicalize_name(source.name) in names and source.path not in given for source in sources)
