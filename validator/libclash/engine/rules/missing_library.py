"""A request that nothing answers, or only a path outside the targets does."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from libclash.engine.loaders.process import Failure, Fault, Link, Phase
from libclash.engine.loaders.simulation import is_expected_outside
from libclash.engine.rules import culprits, image_packages, leaning, library_wheels, machine_libraries, wrong_tag
from libclash.engine.rules import impact as impacts
from libclash.engine.rules.impact import Impact
from libclash.engine.rules.scene import Judgement, Scene, finding_id, listing
from libclash.knowledge import conda_forge, distribution_libraries, runtimes, system_packages
from libclash.model.results import FindingPart, Severity, Verdict
from libclash.packages.sources import conda_libraries, conda_recipe
from libclash.packages.sources.package import Form, Package
from libclash.support import paths

RULE = "missing-library"
_MOST_LINES = 8
_BUNDLE_IT = "Bundle it (auditwheel, delocate, delvewheel), or depend on a package that provides it."
_REQUIRE_IT = "Add the conda package that provides it to the recipe's `host` requirements, and link to that copy."


class _Reason(enum.Enum):
    """Why nothing answers. It decides the severity, and which libraries share one finding."""

    PACKAGE_MANAGER = enum.auto()
    """It is Homebrew's or MacPorts' OpenMP, which the wheel asks for on purpose."""
    DISTRIBUTION = enum.auto()
    """It is a well-known library of Linux distributions, which the wheel's tag does not promise."""
    NOT_IN_THE_IMAGE = enum.auto()
    """The described image lacks it, and its distribution has a package for it."""
    OPTIONAL = enum.auto()
    OUT_OF_REACH = enum.auto()
    """The package holds it, where the loader does not look."""
    RENAMED = enum.auto()
    """A conda package's dependency has it under another version of its name."""
    OTHER_GENERATION = enum.auto()
    """The same for a wheel that only holds libraries."""
    ABSENT_REQUIREMENT = enum.auto()
    NOWHERE = enum.auto()


class _Key(NamedTuple):
    owner: Package | None
    library_or_folder: str


@dataclass(frozen=True)
class _Lack:
    """One library that a package lacks, or all those of one folder outside the prefix."""

    owner: Package | None
    impact: Impact
    link: Link
    """The first request for it."""

    @property
    def key(self) -> list[str]:
        """The words of its id. The optional parts of a package share one."""
        subject = runtimes.stem(self.link.request) if self.impact.required else "optional"
        return [self.owner.name if self.owner else "system", subject]


def run(scene: Scene) -> Iterator[Judgement]:
    yield from machine_libraries.judge(scene, RULE)
    shared: dict[Package, dict[_Reason, list[_Lack]]] = {}
    not_in_the_image = []
    wrong_links = wrong_tag.wrong_links(scene)
    for key, impact in impacts.of_failures(scene, lambda failure: _key(scene, failure)):
        if all((asker, key.library_or_folder) in wrong_links for asker in impact.requesters):
            continue  # Another Python's library has one cause, which wrong-tag reports.
        link = impact.failures[0].link
        assert link
        lack = _Lack(key.owner, impact, link)
        reason = _reason(scene, lack)
        if reason is _Reason.NOT_IN_THE_IMAGE:
            not_in_the_image.append(impact)
        elif reason not in (_Reason.DISTRIBUTION, _Reason.OPTIONAL, _Reason.ABSENT_REQUIREMENT):
            yield _alone(scene, lack, reason)
        elif key.owner and (key.owner.judged or impact.required):
            shared.setdefault(key.owner, {}).setdefault(reason, []).append(lack)
    yield from image_packages.judge(scene, RULE, not_in_the_image)
    from_this_machine = {} if scene.system.is_image else leaning.answered_by_this_machine(scene)
    for owner in dict.fromkeys([*shared, *from_this_machine]):
        lacks = shared.get(owner, {})
        if _Reason.ABSENT_REQUIREMENT in lacks:
            yield _left_to_requirements(scene, owner, lacks[_Reason.ABSENT_REQUIREMENT])
        if _Reason.OPTIONAL in lacks:
            yield _optional(scene, owner, lacks[_Reason.OPTIONAL])
        if _Reason.DISTRIBUTION in lacks or owner in from_this_machine:
            yield _unpromised(scene, owner, lacks.get(_Reason.DISTRIBUTION, []), from_this_machine.get(owner, []))


def _key(scene: Scene, failure: Failure) -> _Key | None:
    if failure.fault is not Fault.NO_LIBRARY or not failure.link:
        return None
    if not failure.requester and failure.cause.optional:
        return None  # Python code often tries a few names in turn.
    owner = scene.prefix.owners.get(impacts.asker(failure))
    request = failure.link.request
    # The libraries of one folder outside have one cause.
    if _is_outside(scene, request) and not _own_copies(owner, request):
        return _Key(owner, paths.parent(request))
    return _Key(owner, paths.base_name(request))


def _reason(scene: Scene, lack: _Lack) -> _Reason:
    if all(map(is_expected_outside, lack.impact.failures)):
        return _Reason.PACKAGE_MANAGER
    has_own_copy = bool(_own_copies(lack.owner, lack.link.request))
    if not has_own_copy and _is_the_images_to_supply(scene, lack):
        return _Reason.NOT_IN_THE_IMAGE
    if not has_own_copy and _is_left_to_the_distribution(scene, lack):
        return _Reason.DISTRIBUTION
    blamed = None if has_own_copy else culprits.of_library(scene, lack.owner, lack.link.request)
    # A part that a declared dependency serves is not optional.
    if blamed and blamed.pin and lack.link.requester:
        lack.impact.required = True
        return _Reason.RENAMED
    if not has_own_copy and _other_generation(scene, lack):
        lack.impact.required = True
        return _Reason.OTHER_GENERATION
    if _is_allowed_by_the_recipe(scene, lack):
        lack.impact.required = False
    if not lack.impact.required:
        return _Reason.OPTIONAL
    if blamed:
        return _Reason.RENAMED
    if has_own_copy:
        return _Reason.OUT_OF_REACH
    if impacts.absent_requirements(scene, lack.owner) and _could_be_anothers(scene, lack):
        return _Reason.ABSENT_REQUIREMENT
    return _Reason.NOWHERE


def _other_generation(scene: Scene, lack: _Lack) -> str | None:
    if lack.owner is None or library_wheels.libraries(scene, lack.owner).isdisjoint(lack.impact.requesters):
        return None
    return library_wheels.other_generation(scene, lack.owner, lack.link.request)


def _is_allowed_by_the_recipe(scene: Scene, lack: _Lack) -> bool:
    """A recipe's allowance says that users supply the library. It cannot excuse an import that fails."""
    if lack.owner is None or not lack.owner.is_conda:
        return False
    if any(failure.cause.phase is Phase.IMPORT for failure in lack.impact.failures):
        return False
    if conda_libraries.is_left_to_users(lack.owner, lack.link.request, scene.prefix):
        return True
    allowances = conda_recipe.allowances_of(lack.owner)
    return all(allowances.cover(file, lack.link.request) for file in lack.impact.requesters)


def _is_outside(scene: Scene, request: str) -> bool:
    return paths.is_absolute(scene.prefix.inside(request))


def _own_copies(owner: Package | None, request: str) -> list[str]:
    """Return the package's own files that have the name which is asked for."""
    if owner is None:
        return []
    ending = "/" + paths.base_name(request)
    return [path for path in (*owner.files, *owner.links) if path.endswith(ending)]


def _is_the_images_to_supply(scene: Scene, lack: _Lack) -> bool:
    name = lack.link.request
    if not scene.system.is_image:
        return False
    if image_packages.awaits_ldconfig(scene, name):
        return True
    if not system_packages.is_offered(name):
        return False
    if lack.owner is None or not lack.owner.is_conda:
        return True
    return conda_forge.is_left_to_the_system(name) or conda_libraries.is_left_to_users(lack.owner, name, scene.prefix)


def _is_left_to_the_distribution(scene: Scene, lack: _Lack) -> bool:
    owner = lack.owner
    if owner is None or owner.is_conda or not distribution_libraries.is_well_known(lack.link.request):
        return False
    # An environment on this machine runs nowhere else, so what the machine lacks does stop it.
    return not (owner.form is Form.INSTALLED and scene.system.on_host)


def _could_be_anothers(scene: Scene, lack: _Lack) -> bool:
    """A path into the package's own folder, or a name that a wheel repairer has hashed, is nobody else's to supply."""
    request = lack.link.request
    if _is_outside(scene, request):
        return False
    if lack.owner is None or lack.owner.is_conda:
        return True
    is_in_own_folder = request.startswith("@loader_path/") and "/../" not in request
    return not is_in_own_folder and not runtimes.is_hashed(request)


def _message(scene: Scene, owner: Package | None, impact: Impact, problem: str, ending: str) -> str:
    askers = listing(map(scene.prefix.short, impact.requesters))
    return f"{owner or askers} needs {listing(impact.requests)}, which {problem}.\nAsked for by {askers}. {ending}"


def _alone(scene: Scene, lack: _Lack, reason: _Reason) -> Judgement:
    """Judge a library that gets a finding of its own."""
    owner = lack.owner
    impact = lack.impact
    own_copies = _own_copies(owner, lack.link.request)
    blamed = culprits.of_library(scene, owner, lack.link.request) if reason is _Reason.RENAMED else None
    breaks_users = True
    ending = impact.consequence()
    if reason is _Reason.PACKAGE_MANAGER and lack.link.image:
        breaks_users = False
        problem = "only Homebrew or MacPorts provides"
        ending = f"It is assumed present as {lack.link.image.path}."
        remedy = "Tell users to install libomp, or use it in a conda environment."
    elif reason is _Reason.OUT_OF_REACH:
        problem = f"the loader cannot reach, although it is there as {scene.prefix.short(own_copies[0])}"
        remedy = "Give the library's folder as a relative run path."
        if owner and owner.form is Form.LOOSE and not owner.import_root:
            breaks_users = False
            ending = "It loads only if the program has opened that file first."
        elif _is_extension(scene, own_copies[0]):
            breaks_users = False
            ending = "It loads only if that module has been imported first."
    elif reason is _Reason.OTHER_GENERATION:
        other = _other_generation(scene, lack) or ""
        problem = f"the set has only as {scene.prefix.describe(other)}"
        remedy = f"Use the version of {scene.owner_name(other)} that it was built against, and pin it."
    elif blamed:
        problem = f"{blamed.package} does not have: its library is {culprits.offered_name(scene, blamed)}"
        ending = f"{ending} {blamed.admission()}"
        remedy = blamed.remedy(is_too_new=culprits.is_newer(scene, blamed, lack.link.request))
    else:
        problem = "only the build machine provides" if _is_outside(scene, lack.link.request) else "nothing provides"
        remedy = _remedy_for_nowhere(scene, lack)
    return scene.judge(
        RULE,
        Severity.ERROR if breaks_users else Severity.WARNING,
        [scene.owner_name(impact.requesters[0]), runtimes.stem(lack.link.request)],
        message=_message(scene, owner, impact, problem, ending),
        remedy=remedy,
        files=[*impact.requesters, *own_copies[:1]],
        effects=impact.effects() if breaks_users else {},
        location=impact.location,
        owners=[blamed.user, blamed.package] if blamed else [],
        mendable=bool(own_copies),
        failures=impact.failures,
    )


def _is_extension(scene: Scene, path: str) -> bool:
    binary = scene.binaries.get(path)
    return binary is not None and binary.is_extension


def _remedy_for_nowhere(scene: Scene, lack: _Lack) -> str:
    if lack.owner is None:
        return _BUNDLE_IT
    if lack.owner.form is not Form.INSTALLED:
        return _REQUIRE_IT if lack.owner.is_conda else _BUNDLE_IT
    unmet = impacts.unmet_requirements(scene, lack.owner)
    if unmet:
        return f"Install what {lack.owner.name} requires and this environment lacks: {listing(unmet, 6)}."
    if lack.owner.is_conda:
        return f"Install the conda package, in the version, that holds {paths.base_name(lack.link.request)}."
    if distribution_libraries.is_well_known(lack.link.request):
        return f"Install the system package that holds {lack.link.request}."
    return _BUNDLE_IT


def _parts(lacks: list[_Lack]) -> list[FindingPart]:
    files_by_id: dict[str, dict[str, None]] = {}
    for lack in lacks:
        files_by_id.setdefault(finding_id(RULE, lack.key), {}).update(dict.fromkeys(lack.impact.requesters))
    return [FindingPart(part_id, tuple(files)) for part_id, files in files_by_id.items()]


def _left_to_requirements(scene: Scene, owner: Package, lacks: list[_Lack]) -> Judgement:
    impact = Impact.together(lack.impact for lack in lacks)
    is_one = len(lacks) == 1
    absent = listing(impacts.absent_requirements(scene, owner), 6)
    ending = f"Its absent requirements may supply {'it' if is_one else 'them'}: {absent}."
    return scene.judge(
        RULE,
        Severity.WARNING,
        lacks[0].key if is_one else [owner.name, "requirements"],
        message=_message(scene, owner, impact, "no target provides", ending),
        remedy="Check again with --deps.",
        files=impact.requesters,
        effects=impact.effects(Verdict.UNKNOWN),
        location=impact.location,
        parts=[] if is_one else _parts(lacks),
    )


def _optional(scene: Scene, owner: Package, lacks: list[_Lack]) -> Judgement:
    impact = Impact.together(lack.impact for lack in lacks)
    names = listing(impact.requests)
    lines = [
        f"  {listing(lack.impact.requests)}, for {listing(map(scene.prefix.short, lack.impact.requesters), 2)}"
        for lack in lacks[:_MOST_LINES]
    ]
    supply = "the conda packages that hold the libraries" if owner.is_conda else "or bundle the libraries"
    if _no_extension_loads(scene, owner, impact):
        severity = Severity.WARNING
        summary = f"No extension module of {owner} can load. They need libraries that nothing provides: {names}."
        remedy = f"Install {supply}."
    elif _no_library_loads(scene, owner, impact):
        severity = Severity.WARNING
        summary = f"No library of {owner} can load. They need libraries that nothing provides: {names}."
        remedy = "Require the packages that hold them, or tell users to install them."
    else:
        severity = Severity.NOTE
        summary = f"Optional parts of {owner} need libraries that nothing provides: {names}."
        remedy = f"Nothing, if those parts are unused. Otherwise install {supply}."
    if impacts.absent_requirements(scene, owner):
        remedy += " Or check again with --deps."
    return scene.judge(
        RULE,
        severity,
        [owner.name, "optional"],
        message="\n".join([summary, *lines]),
        remedy=remedy,
        files=impact.requesters,
        failures=impact.failures,
    )


def _no_extension_loads(scene: Scene, owner: Package, impact: Impact) -> bool:
    """Whether these failures stop every extension module that the package has for this Python."""
    stopped = {failure.cause.target for failure in impact.failures}
    extensions = {
        path
        for path, binary in scene.binaries.items()
        if binary.is_extension and scene.prefix.owners[path] is owner and scene.modules.finder.extension_name(path)
    }
    return bool(extensions) and extensions <= stopped


def _no_library_loads(scene: Scene, owner: Package, impact: Impact) -> bool:
    offered = library_wheels.libraries(scene, owner)
    if not offered or impacts.absent_requirements(scene, owner) or library_wheels.is_anywhere(scene, impact.requests):
        return False
    return offered <= {*impact.requesters, *(failure.cause.target for failure in impact.failures)}


def _unpromised(scene: Scene, owner: Package, lacks: list[_Lack], answered_here: list[Link]) -> Judgement:
    """Judge the libraries that a package leaves to the machine, whether or not this one has them."""
    key = [owner.name, "unpromised"]
    lacking = Impact.together(lack.impact for lack in lacks)
    askers_here = [link.requester.path for link in answered_here if link.requester]
    parts = _parts(lacks)
    if parts and answered_here:
        parts.append(FindingPart(finding_id(RULE, key), tuple(dict.fromkeys(askers_here))))
    names = listing(map(paths.base_name, [*lacking.requests, *(link.request for link in answered_here)]), 12)
    is_needed = (
        lacking.required
        or any(impacts.is_required(scene, link.cause) for link in answered_here)
        or _no_extension_loads(scene, owner, lacking)
    )
    askers = [*lacking.requesters, *askers_here]
    promise = "that its tag does not promise"
    remedy = "Bundle them, or tell users to install them from their distribution."
    if owner.is_conda:
        promise = "that no conda package here provides"
        remedy = "Install the conda packages that hold them, in the versions that it was built against."
    return scene.judge(
        RULE,
        Severity.WARNING if is_needed else Severity.NOTE,
        key,
        message=f"{owner} leans on system libraries {promise}: {names}.\n"
        f"Asked for by {listing(map(scene.prefix.short, askers))}. A machine without them cannot load those files.",
        remedy=remedy,
        files=askers,
        parts=parts,
    )
