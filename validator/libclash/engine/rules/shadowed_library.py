"""The first-loaded copy of a name serves a later user that needs another."""

from collections.abc import Iterator
from typing import NamedTuple

from libclash.engine.loaders.process import Failure, Fault, Image, Link, Process
from libclash.engine.rules import impact as impacts
from libclash.engine.rules.msvc_runtime import needs_new_mutex
from libclash.engine.rules.scene import Judgement, Scene, listing, spell, symbol_listing
from libclash.knowledge import partners, runtimes, systems
from libclash.model.platforms import OS, Version, dotted
from libclash.model.results import Severity, Verdict

RULE = "shadowed-library"


class _Reuse(NamedTuple):
    """A request that an image which was already loaded answers."""

    process: Process
    link: Link
    winner: Image
    user: Image


class _SplitDependency(NamedTuple):
    """The names under which a user, and the file that serves it, ask for one library."""

    users: str
    winners: str


class _RuntimeVersions(NamedTuple):
    loaded: Version
    needed: Version


def culprit(scene: Scene, failure: Failure) -> Link | None:
    """Return the reuse that explains a lacking symbol or version: the copy that it displaced has them."""
    if failure.fault not in (Fault.NO_SYMBOL, Fault.NO_VERSION) or failure.requester is None:
        return None
    for link in [failure.link] if failure.link else failure.requester.links:
        real = scene.prefix.file(link.displaced) if link.displaced else None
        displaced = scene.prefix.binary(real) if real else None
        if displaced:
            offered = displaced.versions if failure.fault is Fault.NO_VERSION else displaced.exports.set
            if not offered.isdisjoint(failure.names):
                return link
    return None


def run(scene: Scene) -> Iterator[Judgement]:
    def winner_path(failure: Failure) -> str | None:
        link = culprit(scene, failure)
        return link.image.path if link and link.image else None

    reported = set()
    for path, impact in impacts.of_failures(scene, winner_path):
        reported.add(path)
        yield _lacking(scene, impact)
    by_winner: dict[str, list[_Reuse]] = {}
    by_owners: dict[tuple[str, ...], list[_Reuse]] = {}
    for reuse in _reuses(scene):
        if reuse.winner.path in reported:
            continue
        if _split_dependency(scene, reuse):
            owners = sorted({scene.owner_name(reuse.winner.path), scene.owner_name(reuse.user.path)})
            by_owners.setdefault(tuple(owners), []).append(reuse)
        elif _is_notable(scene, reuse):
            by_winner.setdefault(reuse.winner.path, []).append(reuse)
    for reuses in by_winner.values():
        yield _substitute(scene, reuses)
    for owner_names, reuses in by_owners.items():
        yield _false_twins(scene, owner_names, reuses)


def _reuses(scene: Scene) -> Iterator[_Reuse]:
    for process in scene.processes:
        for link in process.links:
            could_matter = link.displaced or scene.system.platform.os is OS.WINDOWS
            if could_matter and link.image and not link.image.assumed and link.requester and link.requester.inside:
                yield _Reuse(process, link, link.image, link.requester)


def _first_user(image: Image) -> str:
    """Return the path of the file that brought an image in, or its own if Python did."""
    return image.parent.path if image.parent and image.parent.path else image.path


def _key(scene: Scene, winner: Image) -> list[str]:
    return [runtimes.stem(winner.path), scene.owner_name(winner.path)]


def _lacking(scene: Scene, impact: impacts.Impact) -> Judgement:
    """Judge a first-loaded copy that lacks what a later user needs."""
    prefix = scene.prefix
    links = list(filter(None, (culprit(scene, failure) for failure in impact.failures)))
    winner = links[0].image
    displaced = links[0].displaced
    assert winner
    assert displaced
    users = listing(str(prefix.owners.get(path, path)) for path in impact.requesters)
    lines = [
        f"{prefix.describe(winner.path)} is loaded first, and lacks {symbol_listing(impact.names)} that {users} needs.",
        f"It is loaded by {scene.chain(winner)}.",
        f"{listing(map(prefix.short, impact.requesters), 2)} would otherwise get {prefix.describe(displaced)}.",
        impact.consequence(),
    ]
    remedy = "Give each copy a name of its own, or keep only the newer. Until then, import the user of the newer first."
    hider = _hider_of_the_prefix(scene, winner)
    if hider:
        lines.insert(2, f"{prefix.describe(hider.path)} has DT_RUNPATH, which hides the prefix's lib from the search.")
        remedy = "Use DT_RPATH there: link with --disable-new-dtags."
    first_users = [_first_user(link.image) for link in links if link.image]
    return scene.judge(
        RULE,
        impact.severity,
        _key(scene, winner),
        message="\n".join(lines),
        remedy=remedy,
        files=[winner.path, displaced, *first_users, *impact.requesters],
        effects=impact.effects(),
        mendable=hider is not None,
        location=winner.cause.location,
        symbols=impact.names,
    )


def _hider_of_the_prefix(scene: Scene, winner: Image) -> Image | None:
    """Return the file whose DT_RUNPATH let the system's copy win in a conda prefix."""
    if winner.inside or not scene.prefix.layout.conda:
        return None
    for image in winner.ancestry():
        if image.inside and image.binary and image.binary.runpaths is not None:
            return image
    return None


def _split_dependency(scene: Scene, reuse: _Reuse) -> _SplitDependency | None:
    """Return a library that the user links to, and of which the winner uses another copy than the displaced file would.

    A repair tool hashes a file before it rewrites what the file needs, so one hashed name can stand for two such files.
    """
    displaced = reuse.link.displaced
    meant = scene.prefix.binary(displaced) if displaced and runtimes.is_hashed(displaced) else None
    if meant is None:
        return None
    meant_names = {dependency.name for dependency in meant.dependencies}
    shared = {runtimes.stem(link.request): link for link in reuse.user.links if link.request in meant_names}
    for link in reuse.winner.links:
        stem = runtimes.stem(link.request)
        if stem in shared and stem not in partners.SELF_CONTAINED and link.image is not shared[stem].image:
            return _SplitDependency(users=shared[stem].request, winners=link.request)
    return None


def _false_twins(scene: Scene, owner_names: tuple[str, ...], reuses: list[_Reuse]) -> Judgement:
    """Judge files of one hashed name that need different copies of another library."""
    prefix = scene.prefix
    process, link, winner, user = reuses[0]
    split = _split_dependency(scene, reuses[0])
    assert split
    assert link.displaced
    return scene.judge(
        RULE,
        Severity.WARNING,
        ["hashed", "+".join(owner_names)],
        message=f"{prefix.describe(winner.path)} has the name of {prefix.describe(link.displaced)}, "
        "but needs other libraries.\n"
        f"After {spell(process.imports)}, it serves {prefix.short(user.path)}. That file uses {split.users}, and the "
        f"copy that it gets uses {split.winners}, so objects of one are handed to the other, which can hang or crash.\n"
        f"It is loaded by {scene.chain(winner)}.",
        remedy="Repair both wheels under the same policy, or give the files names of their own.",
        for_users=f"Import {scene.owner_name(user.path)} first if you use that part of it, or choose another release.",
        files=filter(
            None, (path for each in reuses for path in (each.winner.path, each.link.displaced, each.user.path))
        ),
        effects={reuse.process.imports: Verdict.RISK for reuse in reuses},
        location=winner.cause.location,
    )


def _is_notable(scene: Scene, reuse: _Reuse) -> bool:
    """Whether a different build takes the place of the one that its user was meant to get."""
    if _outdated_runtime(reuse):
        return True
    winner = reuse.winner
    displaced = reuse.link.displaced
    owners = scene.prefix.owners
    if displaced is None or displaced not in owners or owners.get(winner.path) is owners[displaced]:
        return False
    # Runtimes have a rule of their own, and files of one hashed name are one build.
    if winner.runtime or runtimes.is_hashed(displaced):
        return False
    if winner.binary is None:
        return _is_risky(scene, reuse)
    return scene.prefix.facts(winner.path).sha256 != scene.prefix.facts(displaced).sha256


def _outdated_runtime(reuse: _Reuse) -> _RuntimeVersions | None:
    """Microsoft's C++ runtime must be at least as new as the toolset that linked its user. Return both if it is not."""
    runtime = reuse.winner.binary
    user = reuse.user.binary
    if not runtime or not user or not runtime.file_version or not user.linker_version:
        return None
    if runtime.file_version[:2] < user.linker_version and systems.WINDOWS_CXX_RUNTIME.fullmatch(
        reuse.winner.name.lower()
    ):
        return _RuntimeVersions(runtime.file_version, user.linker_version)
    return None


def _is_risky(scene: Scene, reuse: _Reuse) -> bool:
    versions = _outdated_runtime(reuse)
    if versions:
        assert reuse.user.binary
        is_too_old = versions.loaded[:2] < systems.MSVC_MUTEX_CHANGE
        return is_too_old and needs_new_mutex(reuse.user.binary, reuse.link.request)
    is_unreadable = reuse.winner.binary is None and scene.system.platform.os is OS.LINUX
    return is_unreadable and any(name.startswith(("GLIBCXX", "CXXABI")) for name in reuse.link.dependency.versions)


def _substitute(scene: Scene, reuses: list[_Reuse]) -> Judgement:
    """Judge a first-loaded copy that has every symbol, but is another build."""
    prefix = scene.prefix
    risky = [reuse for reuse in reuses if _is_risky(scene, reuse)]
    shown = risky or reuses
    process, link, winner, user = shown[0]
    replaced = prefix.describe(link.displaced) if link.displaced else "the system's copy"
    files = [winner.path, link.displaced, _first_user(winner), *(reuse.user.path for reuse in shown)]
    return scene.judge(
        RULE,
        Severity.WARNING if risky else Severity.NOTE,
        _key(scene, winner),
        message=f"{prefix.describe(winner.path)} is loaded first and also serves {prefix.describe(user.path)}.\n"
        f"After {spell(process.imports)}, it takes the place of {replaced}. "
        f"{_difference(shown[0], is_risky=bool(risky))}\n"
        f"It is loaded by {scene.chain(winner)}.",
        remedy="Give the bundled copy a name of its own, or leave it out. Until then, import the other package first.",
        files=filter(None, files),
        effects={reuse.process.imports: Verdict.RISK for reuse in risky},
        location=winner.cause.location,
    )


def _difference(reuse: _Reuse, *, is_risky: bool) -> str:
    versions = _outdated_runtime(reuse)
    if versions:
        ages = f"It is version {dotted(versions.loaded)}, and its user was linked by MSVC {dotted(versions.needed)}"
        if is_risky:
            return f"{ages}, whose std::mutex crashes with a runtime older than {dotted(systems.MSVC_MUTEX_CHANGE)}."
        return f"{ages}, but uses nothing that is known to break."
    if reuse.winner.binary is None:
        return "The system's copy cannot be read from here, and may lack what is needed."
    return "Every symbol that is used is there, but the two builds differ."
