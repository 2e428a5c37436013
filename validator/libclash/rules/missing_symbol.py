"""The copy that answers lacks a symbol, or nothing defines one that is looked up globally."""

from collections.abc import Iterator

from libclash import paths
from libclash.knowledge import runtimes
from libclash.loaders.process import Failure, Fault, Phase
from libclash.results import Severity, Verdict
from libclash.rules import impact as impacts
from libclash.rules.scene import Judgement, Scene, listing
from libclash.rules.shadowed_library import culprit

RULE = "missing-symbol"


def run(scene: Scene) -> Iterator[Judgement]:
    def key(failure: Failure) -> tuple[str, str] | None:
        if failure.fault is not Fault.NO_SYMBOL or culprit(scene, failure) or _has_unknown_host(scene, failure):
            return None
        provider = failure.link.image if failure.link else None
        return scene.owner_name(impacts.asker(failure)), provider.path if provider else ""

    for (name, provider), impact in impacts.of_failures(scene, key):
        owner = scene.prefix.owners.get(impact.requesters[0])
        severity, effects, ending = impact.severity, impact.effects(), impact.consequence()
        remedy = "Link it to the library that defines them, and have the linker refuse undefined symbols."
        if provider:
            remedy = f"Use the version of {scene.owner_name(provider)} that {name} was built against, and pin it."
        elif not _links_to_a_partner(scene, impact) and (absent := impacts.absent_requirements(scene, owner)):
            severity, effects, remedy = (
                Severity.WARNING,
                impact.effects(Verdict.UNKNOWN),
                f"Check again with --deps. Otherwise: {remedy}",
            )
            ending = f"One of its absent requirements may define them: {listing(absent, 6)}."
        source = f"{scene.prefix.describe(provider)} lacks" if provider else "nothing in the process defines"
        count = f"{len(impact.names)} symbols" if len(impact.names) > 1 else "a symbol"
        yield scene.judge(
            RULE,
            severity,
            [name, runtimes.stem(provider) or "global"],
            message=f"{owner or name} needs {count} that {source}: {listing(impact.names, 3)}.\n"
            f"Used by {listing(map(scene.prefix.short, impact.requesters))}. {ending}",
            remedy=remedy,
            files=[*impact.requesters, *filter(None, [provider])],
            effects=effects,
            location=impact.location,
        )


def _links_to_a_partner(scene: Scene, impact: impacts.Impact) -> bool:
    """A file that links to another package's library expects the symbols there, not in a package that is absent."""
    requesters = (failure.requester for failure in impact.failures if failure.requester)
    pairs = (
        (one.path, link.image.path) for one in requesters for link in one.links if link.image and link.image.inside
    )
    site = scene.prefix.layout.site_packages
    return any(scene.owner_name(user) != scene.owner_name(used) and paths.is_within(used, site) for user, used in pairs)


def _has_unknown_host(scene: Scene, failure: Failure) -> bool:
    """A plugin takes symbols from whatever opens it: a JVM, Erlang, or another library."""
    opened = scene.binaries.get(failure.cause.target)
    by_python = failure.cause.phase in (Phase.START, Phase.IMPORT) or failure.cause.modules
    return failure.link is None and not by_python and bool(opened and opened.is_library)
