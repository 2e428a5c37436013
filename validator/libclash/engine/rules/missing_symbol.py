"""The copy that answers lacks a symbol, or nothing defines one that is looked up globally."""

from collections.abc import Iterator
from typing import NamedTuple

from libclash.engine.loaders.process import Failure, Fault, Image, Phase
from libclash.engine.rules import culprits, file_clobber, library_wheels
from libclash.engine.rules import impact as impacts
from libclash.engine.rules.culprits import CulpritLibrary
from libclash.engine.rules.impact import Impact
from libclash.engine.rules.scene import Judgement, Scene, counted, listing, symbol_listing
from libclash.engine.rules.shadowed_library import culprit
from libclash.knowledge import runtimes, systems
from libclash.model.results import Severity, Verdict
from libclash.support import paths

RULE = "missing-symbol"
_LINK_IT = "Link it to the library that defines them, and have the linker refuse undefined symbols."


class _Key(NamedTuple):
    user: str
    """The name of the package that needs the symbols."""
    provider: str
    """The path of the library that should have them. Empty for symbols that are looked up globally."""


def run(scene: Scene) -> Iterator[Judgement]:
    for key, impact in impacts.of_failures(scene, lambda failure: _key(scene, failure)):
        yield _judge(scene, key, impact)


def _key(scene: Scene, failure: Failure) -> _Key | None:
    if failure.fault is not Fault.NO_SYMBOL or culprit(scene, failure) or _has_unknown_host(scene, failure):
        return None
    if file_clobber.explains(scene, failure):
        return None
    provider = failure.link.image if failure.link else None
    return _Key(scene.owner_name(impacts.asker(failure)), provider.path if provider else "")


def _judge(scene: Scene, key: _Key, impact: Impact) -> Judgement:
    owner = scene.prefix.owners.get(impact.requesters[0])
    absent = impacts.absent_requirements(scene, owner)
    is_offered = any(_is_offered_to_others(scene, failure) for failure in impact.failures if not failure.link)
    may_guess = owner is not None and (owner.is_conda or is_offered) and not absent
    blames = (culprits.of_symbols(scene, failure, may_guess=may_guess) for failure in impact.failures)
    blamed = next(filter(None, blames), None)
    # A part that a declared dependency serves is not optional.
    if _is_declared(blamed) or is_offered:
        impact.required = True
    severity = impact.severity
    effects = impact.effects()
    ending = impact.consequence()
    source = "nothing in the process defines"
    remedy = _LINK_IT
    if key.provider:
        source = f"{scene.prefix.describe(key.provider)} lacks"
        remedy = f"Use the version of {scene.owner_name(key.provider)} that {key.user} was built against, and pin it."
    elif absent and not _links_to_a_partner(scene, impact) and not _is_declared(blamed):
        blamed = None
        severity = Severity.WARNING
        effects = impact.effects(Verdict.UNKNOWN)
        ending = f"One of its absent requirements may define them: {listing(absent, 6)}."
        remedy = f"Check again with --deps. Otherwise: {_LINK_IT}"
    elif not blamed and all(_is_opened_by_another(scene, failure) for failure in impact.failures):
        severity = Severity.WARNING
        effects = {}
        ending = "It loads only in a program that defines them."
    if blamed:
        source = f"{scene.prefix.describe(blamed.library)} lacks"
        ending = f"{ending} {blamed.admission()}"
        remedy = blamed.remedy()
    summary = f"{owner or key.user} needs {counted(len(impact.names), 'symbol')} that {source}"
    return scene.judge(
        RULE,
        severity,
        [key.user, runtimes.stem(key.provider) or "global"],
        message=f"{summary}: {symbol_listing(impact.names)}.\n"
        f"Used by {listing(map(scene.prefix.short, impact.requesters))}. {ending}",
        remedy=remedy,
        files=filter(None, [*impact.requesters, blamed.library if blamed else key.provider]),
        effects=effects,
        location=impact.location,
        symbols=impact.names,
    )


def _is_declared(blamed: CulpritLibrary | None) -> bool:
    """Whether a conda package's declared dependency is to blame."""
    return blamed is not None and blamed.pin is not None and blamed.user.is_conda


def _links_to_a_partner(scene: Scene, impact: Impact) -> bool:
    """A file that links to another package's library expects the symbols there, not in a package that is absent."""
    users = (failure.requester for failure in impact.failures if failure.requester)
    return any(_is_a_partners(scene, user, link.image) for user in users for link in user.links)


def _is_a_partners(scene: Scene, user: Image, library: Image | None) -> bool:
    if library is None or not library.inside or not paths.is_within(library.path, scene.prefix.layout.site_packages):
        return False
    return scene.owner_name(library.path) != scene.owner_name(user.path)


def _is_opened_by_another(scene: Scene, failure: Failure) -> bool:
    """Whether a global lookup fails in a library that is not Python's to open."""
    is_opened_by_python = failure.cause.phase in (Phase.START, Phase.IMPORT) or failure.cause.modules
    if failure.link is not None or is_opened_by_python:
        return False
    opened = scene.binaries.get(failure.cause.target)
    return opened is not None and opened.is_library and not _is_offered_to_others(scene, failure)


def _is_offered_to_others(scene: Scene, failure: Failure) -> bool:
    """Whether the file is a library of a wheel without modules, and its symbols are to come from another package.

    Such a wheel is there to be linked to. A plugin, which takes symbols from its host, links to no other package.
    """
    user = failure.requester
    if user is None or not library_wheels.is_offered(scene, failure.cause.target):
        return False
    partners = [link for link in user.links if _is_a_partners(scene, user, link.image)]
    versions = {version for link in partners for version in link.dependency.versions}
    if any(name.partition("@")[2] in versions for name in failure.names):
        return True
    is_defined = any(not binary.exports.set.isdisjoint(failure.names) for binary in scene.binaries.values())
    is_pythons = any(map(systems.PYTHON_API.match, failure.names))
    return bool(partners) and not is_defined and not is_pythons


def _has_unknown_host(scene: Scene, failure: Failure) -> bool:
    """A plugin takes symbols from whatever opens it: a JVM, Erlang, or another library."""
    if not _is_opened_by_another(scene, failure):
        return False
    user = scene.prefix.owners.get(impacts.asker(failure))
    if user is None or not user.is_conda:
        return True
    if any(not binary.exports.set.isdisjoint(failure.names) for binary in scene.binaries.values()):
        return True
    # A `lib...` file in a conda environment's own library folder is there to be linked to.
    folder, _, name = failure.cause.target.rpartition("/")
    is_public = folder == scene.prefix.layout.library_folder and name.startswith("lib")
    if is_public and scene.binaries[failure.cause.target].name:
        return False
    return culprits.of_symbols(scene, failure, may_guess=is_public) is None
