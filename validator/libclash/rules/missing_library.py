"""A request that nothing answers, or only a path outside the targets does."""

from collections.abc import Iterator

from libclash import paths
from libclash.knowledge import runtimes
from libclash.loaders.process import Failure, Fault, Link
from libclash.loaders.simulation import is_expected_outside
from libclash.platforms import OS
from libclash.results import Severity, Verdict
from libclash.rules import impact as impacts
from libclash.rules.impact import Impact
from libclash.rules.scene import Judgement, Scene, listing
from libclash.sources.package import Form, Package

RULE = "missing-library"
_MOST_LINES = 8


def run(scene: Scene) -> Iterator[Judgement]:
    def key(failure: Failure) -> tuple[Package | None, str] | None:
        # Python code often tries a few names in turn.
        if (
            failure.fault is not Fault.NO_LIBRARY
            or not failure.link
            or (not failure.requester and failure.cause.optional)
        ):
            return None
        owner, request = scene.prefix.owners.get(impacts.asker(failure)), failure.link.request
        # The libraries of one folder outside have one cause.
        together = _is_outside(scene, request) and not _unreached(owner, request)
        return owner, paths.parent(request) if together else paths.base_name(request)

    optional: dict[Package | None, dict[str, Impact]] = {}
    for (owner, name), impact in impacts.of_failures(scene, key):
        if impact.required or all(map(is_expected_outside, impact.failures)):
            yield _unanswered(scene, owner, impact)
        elif owner and owner.judged:
            optional.setdefault(owner, {})[_wanted(impact) if paths.is_absolute(name) else name] = impact
    yield from (_optional(scene, owner, libraries) for owner, libraries in optional.items())
    yield from _unpromised(scene)


def _wanted(impact: Impact) -> str:
    return listing(failure.link.request for failure in impact.failures if failure.link)


def _is_outside(scene: Scene, request: str) -> bool:
    return paths.is_absolute(scene.prefix.inside(request))


def _unreached(owner: Package | None, request: str) -> list[str]:
    name = "/" + paths.base_name(request)
    return [path for path in (*owner.files, *owner.links) if path.endswith(name)] if owner else []


def _unanswered(scene: Scene, owner: Package | None, impact: Impact) -> Judgement:
    link = impact.failures[0].link
    assert link
    askers = listing(map(scene.prefix.short, impact.requesters))
    severity, effects, ending = Severity.ERROR, impact.effects(), impact.consequence()
    outside, unreached = _is_outside(scene, link.request), _unreached(owner, link.request)
    absent = impacts.absent_requirements(scene, owner)
    if all(map(is_expected_outside, impact.failures)) and link.image:
        severity, effects, problem = Severity.WARNING, {}, "only Homebrew or MacPorts provides"
        ending, remedy = (
            f"It is assumed present as {link.image.path}.",
            "Tell users to install libomp, or use it in a conda environment.",
        )
    elif unreached:
        problem = f"the loader cannot reach, although it is there as {scene.prefix.short(unreached[0])}"
        remedy = "Give the library's folder as a relative run path."
        if owner and owner.form is Form.LOOSE and not owner.import_root:
            severity, effects, ending = Severity.WARNING, {}, "It loads only if the program has opened that file first."
    elif absent and not outside and _could_be_anothers(scene, link, owner):
        severity, effects, problem = Severity.WARNING, impact.effects(Verdict.UNKNOWN), "no target provides"
        ending, remedy = (
            f"One of its absent requirements may supply it: {listing(absent, 6)}.",
            "Check again with --deps.",
        )
    else:
        problem = "only the build machine provides" if outside else "nothing provides"
        remedy = "Bundle it (auditwheel, delocate, delvewheel), or depend on a package that provides it."
    return scene.judge(
        RULE,
        severity,
        [owner.name if owner else "system", runtimes.stem(link.request)],
        message=f"{owner or askers} needs {_wanted(impact)}, which {problem}.\nAsked for by {askers}. {ending}",
        remedy=remedy,
        files=[*impact.requesters, *unreached[:1]],
        effects=effects,
        location=impact.location,
        mendable=bool(unreached),
    )


def _could_be_anothers(scene: Scene, link: Link, owner: Package | None) -> bool:
    """A path into the package's own folder, or a name that a wheel repairer has hashed, is nobody else's to supply."""
    if owner is None or owner.is_conda:
        return True
    return not runtimes.is_hashed(link.request) and not (
        link.request.startswith("@loader_path/") and "/../" not in link.request
    )


def _optional(scene: Scene, owner: Package | None, libraries: dict[str, Impact]) -> Judgement:
    assert owner
    lines = [f"  {name}, for {listing(map(scene.prefix.short, one.requesters), 2)}" for name, one in libraries.items()]
    causes = [failure.cause for impact in libraries.values() for failure in impact.failures]
    programs_only = all((binary := scene.binaries.get(cause.target)) and not binary.is_library for cause in causes)
    absent = impacts.absent_requirements(scene, owner)
    return scene.judge(
        RULE,
        Severity.NOTE if programs_only and not owner.is_conda else Severity.WARNING,
        [owner.name, "optional"],
        message="\n".join(
            [
                f"Optional parts of {owner} need libraries that nothing provides: {listing(libraries)}.",
                *lines[:_MOST_LINES],
            ]
        ),
        remedy="Nothing, if those parts are unused. Otherwise install or bundle the libraries."
        + " Or check again with --deps." * bool(absent),
        files=[path for impact in libraries.values() for path in impact.requesters],
    )


def _unpromised(scene: Scene) -> Iterator[Judgement]:
    """What this machine happens to have, although the wheel's tag does not promise it."""
    leaning: dict[Package, dict[str, list[str]]] = {}
    for link in (link for process in scene.processes for link in process.links):
        image, asker = link.image, link.requester
        if not image or image.inside or not image.binary or link.displaced or not asker or not asker.inside:
            continue
        owner, name = scene.prefix.owners[asker.path], paths.base_name(link.request)
        portable = (
            not owner.is_conda
            and owner.promises.get(scene.system.platform)
            and scene.system.platform.os is not OS.WINDOWS
        )
        by_build_path = link.step.startswith(("DT_R", "LC_R", "its path")) and owner.form is not Form.INSTALLED
        if (
            owner.judged
            and (portable or by_build_path)
            and not scene.system.promises(name)
            and not name.startswith("libpython")
        ):
            leaning.setdefault(owner, {}).setdefault(name, []).append(asker.path)
    for owner, libraries in leaning.items():
        askers = [path for users in libraries.values() for path in users]
        yield scene.judge(
            RULE,
            Severity.WARNING,
            [owner.name, "unpromised"],
            message=f"{owner} leans on libraries that this machine has but others may lack: {listing(libraries, 12)}.\n"
            f"Asked for by {listing(map(scene.prefix.short, askers))}.",
            remedy="Bundle them, or tell users to install them.",
            files=askers,
        )
