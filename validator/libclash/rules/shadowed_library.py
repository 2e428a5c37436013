"""The first-loaded copy of a name serves a later user that needs another."""

from collections.abc import Iterator

from libclash.knowledge import runtimes, systems
from libclash.loaders.process import Failure, Fault, Image, Link, Process
from libclash.platforms import OS, dotted
from libclash.results import Severity, Verdict
from libclash.rules import impact as impacts
from libclash.rules.scene import Judgement, Scene, listing, spell

RULE = "shadowed-library"


def culprit(scene: Scene, failure: Failure) -> Link | None:
    """The reuse that explains a lacking symbol or version: the copy that it displaced has them."""
    if failure.fault not in (Fault.NO_SYMBOL, Fault.NO_VERSION) or failure.requester is None:
        return None
    for link in [failure.link] if failure.link else failure.requester.links:
        real = scene.prefix.file(link.displaced) if link.displaced else None
        if real and (other := scene.prefix.binary(real)):
            offered = other.versions if failure.fault is Fault.NO_VERSION else other.exports.set
            if not offered.isdisjoint(failure.names):
                return link
    return None


def run(scene: Scene) -> Iterator[Judgement]:
    def key(failure: Failure) -> str | None:
        link = culprit(scene, failure)
        return link.image.path if link and link.image else None

    reported = set()
    for winner, impact in impacts.of_failures(scene, key):
        reported.add(winner)
        yield _lacking(scene, impact)
    reuses: dict[str, list[tuple[Process, Link]]] = {}
    for process in scene.processes:
        for link in process.links:
            if link.image and link.image.path not in reported and _is_notable(scene, link):
                reuses.setdefault(link.image.path, []).append((process, link))
    yield from (_substitute(scene, found) for found in reuses.values())


def _first_user(image: Image) -> str:
    return image.parent.path if image.parent and image.parent.path else image.path


def _identity(scene: Scene, winner: Image) -> list[str]:
    return [runtimes.stem(winner.path), scene.owner_name(winner.path)]


def _lacking(scene: Scene, impact: impacts.Impact) -> Judgement:
    links = [link for failure in impact.failures if (link := culprit(scene, failure))]
    winner, displaced, prefix = links[0].image, links[0].displaced, scene.prefix
    assert winner
    assert displaced
    users = listing(str(prefix.owners.get(path, path)) for path in impact.requesters)
    lines = [
        f"{prefix.describe(winner.path)} is loaded first, and lacks {listing(impact.names, 3)} that {users} needs.",
        f"It is loaded by {scene.chain(winner)}.",
        f"{listing(map(prefix.short, impact.requesters), 2)} would otherwise get {prefix.describe(displaced)}.",
        impact.consequence(),
    ]
    hider = next(
        (one for one in winner.ancestry() if one.inside and one.binary and one.binary.runpaths is not None), None
    )
    remedy = "Give each copy a name of its own, or keep only the newer. Until then, import the user of the newer first."
    hidden = not winner.inside and scene.prefix.layout.conda
    if hider and hidden:
        lines.insert(2, f"{prefix.describe(hider.path)} has DT_RUNPATH, which hides the prefix's lib from the search.")
        remedy = "Use DT_RPATH there: link with --disable-new-dtags."
    first_users = [_first_user(link.image) for link in links if link.image]
    return scene.judge(
        RULE,
        impact.severity,
        _identity(scene, winner),
        message="\n".join(lines),
        remedy=remedy,
        files=[winner.path, displaced, *first_users, *impact.requesters],
        effects=impact.effects(),
        mendable=bool(hider and hidden),
        location=winner.cause.location,
    )


def _is_notable(scene: Scene, link: Link) -> bool:
    winner, asker = link.image, link.requester
    if not winner or not asker or not asker.inside or winner.assumed:
        return False
    if _is_older_than_its_user(link):
        return True
    if not link.displaced or (winner.binary is None and not _is_risky(scene, link)):
        return False
    owners, displaced = scene.prefix.owners, link.displaced
    if (
        displaced not in owners
        or owners.get(winner.path) is owners[displaced]
        or winner.runtime
        or runtimes.is_hashed(displaced)
    ):
        return False
    return not winner.binary or scene.prefix.facts(winner.path).sha256 != scene.prefix.facts(displaced).sha256


def _is_older_than_its_user(link: Link) -> bool:
    """Microsoft's C++ runtime must be at least as new as the toolset that linked its user."""
    if not (link.image and link.image.binary and link.requester and link.requester.binary):
        return False
    have, need = link.image.binary.file_version, link.requester.binary.linker_version
    return bool(systems.WINDOWS_CXX_RUNTIME.fullmatch(link.image.name.lower()) and have and need and have[:2] < need)


def _substitute(scene: Scene, found: list[tuple[Process, Link]]) -> Judgement:
    risky = [(process, link) for process, link in found if _is_risky(scene, link)]
    process, link = (risky or found)[0]
    winner, asker, prefix = link.image, link.requester, scene.prefix
    assert winner
    assert asker
    detail = "Every symbol that is used is there, but the two builds differ."
    if winner.binary and asker.binary and _is_older_than_its_user(link):
        have, need = dotted(winner.binary.file_version or ()), dotted(asker.binary.linker_version or ())
        detail = f"It is version {have}, and its user was linked by MSVC {need}, which may crash with an older runtime."
    elif winner.binary is None:
        detail = "The system's copy cannot be read from here, and may lack what is needed."
    other = prefix.describe(link.displaced) if link.displaced else "the system's copy"
    return scene.judge(
        RULE,
        Severity.WARNING if risky else Severity.NOTE,
        _identity(scene, winner),
        message=f"{prefix.describe(winner.path)} is loaded first and also serves {prefix.describe(asker.path)}.\n"
        f"After {spell(process.imports)}, it takes the place of {other}. {detail}\n"
        f"It is loaded by {scene.chain(winner)}.",
        remedy="Give the bundled copy a name of its own, or leave it out. Until then, import the other package first.",
        files=[
            winner.path,
            *filter(None, [link.displaced]),
            _first_user(winner),
            *(k.requester.path for _, k in risky or found if k.requester),
        ],
        effects={process.imports: Verdict.RISK for process, _ in risky},
        location=winner.cause.location,
    )


def _is_risky(scene: Scene, link: Link) -> bool:
    unread = link.image and link.image.binary is None and scene.system.platform.os is OS.LINUX
    cxx = any(version.startswith(("GLIBCXX", "CXXABI")) for version in link.dependency.versions)
    return (_is_older_than_its_user(link) and not _is_tried_by_its_maker(scene, link)) or bool(unread and cxx)


def _is_tried_by_its_maker(scene: Scene, link: Link) -> bool:
    """A package's own pairing of runtime and user, with no known break between their versions."""
    winner, asker = link.image, link.requester
    if not (winner and winner.binary and asker and asker.binary):
        return False
    have, need = winner.binary.file_version or (), asker.binary.linker_version or ()
    same_owner = scene.owner_name(winner.path) == scene.owner_name(asker.path)
    return same_owner and not have < systems.MSVC_MUTEX_CHANGE <= need
