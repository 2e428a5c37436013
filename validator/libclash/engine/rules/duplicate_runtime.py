"""Two OpenMP runtimes, or two BLAS libraries, in one process."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from libclash.engine.loaders.process import Cause, Image, Phase, Process
from libclash.engine.rules.impact import is_required
from libclash.engine.rules.scene import Judgement, Scene, listing, spell
from libclash.knowledge import meetings, runtimes
from libclash.knowledge.meetings import MeetingOutcome
from libclash.knowledge.runtimes import RuntimeKind
from libclash.model.request import Imports
from libclash.model.results import Severity, Verdict

RULE = "duplicate-runtime"
_VERDICTS = {Severity.ERROR: Verdict.FAILS, Severity.WARNING: Verdict.RISK}
_PREDICTIONS = {Severity.ERROR: "fails", Severity.WARNING: "is at risk", Severity.NOTE: "loads two"}
_PLURALS = {RuntimeKind.OPENMP: "OpenMP runtimes", RuntimeKind.BLAS: "BLAS libraries"}
_MEANINGS = {
    MeetingOutcome.SEPARATE_BLAS: (Severity.NOTE, "They work side by side, but each starts its own threads."),
    MeetingOutcome.SEPARATE_POOLS: (
        Severity.NOTE,
        "These runtimes work side by side, but each starts its own threads.",
    ),
    MeetingOutcome.COMPETING_POOLS: (
        Severity.WARNING,
        "Both serve callers, so their thread pools compete and nested work can hang.",
    ),
    MeetingOutcome.ONE_NEVER_STARTS: (
        Severity.WARNING,
        "Every caller binds to one copy, so the other is mapped but never starts.",
    ),
    MeetingOutcome.SECOND_ABORTS: (
        Severity.ERROR,
        'Both serve callers, so the second to start aborts the process with "OMP: Error #15".',
    ),
    MeetingOutcome.MAY_ABORT: (
        Severity.WARNING,
        "Both serve callers. Their thread-control symbols do not cross, but they may still abort.",
    ),
    MeetingOutcome.CROSSED_THREADS: (
        Severity.ERROR,
        "dyld binds {crossing} weak thread-control symbols of the second copy to the first, so its workers "
        "sleep through the wrong runtime and the first parallel work segfaults.",
    ),
}


@dataclass(frozen=True)
class _Clash:
    """Two copies in one process, in the order in which they load."""

    process: Process
    copies: tuple[Image, Image]
    severity: Severity
    why: str


@dataclass
class _Cluster:
    """Clashes that are joined by shared copies, and so have one cause."""

    files: set[str] = field(default_factory=set)
    clashes: list[_Clash] = field(default_factory=list)


def is_static(image: Image) -> bool:
    return runtimes.is_static(image.path, image.binary.name if image.binary else None)


def run(scene: Scene) -> Iterator[Judgement]:
    for kind in RuntimeKind:
        clashes = [clash for process in scene.processes for clash in _clashes(scene, process, kind)]
        harmful = [clash for clash in clashes if clash.severity is not Severity.NOTE]
        harmless = [clash for clash in clashes if clash.severity is Severity.NOTE]
        for cluster in (*_clusters(harmful), *_clusters(harmless)):
            yield _judge(scene, kind, cluster.clashes)


def _clashes(scene: Scene, process: Process, kind: RuntimeKind) -> Iterator[_Clash]:
    copies = [image for image in process.images if image.runtime and image.runtime.kind is kind and not image.missing]
    serving = set()
    if len(copies) > 1 and kind is RuntimeKind.OPENMP:
        serving = {copy for copy in copies if _serves(process, copy)}
    for first, second in itertools.combinations(copies, 2):
        if scene.are_alternatives(first, second):
            continue
        severity, why = _weigh(scene, first, second, both_serve={first, second} <= serving)
        if severity is Severity.ERROR and (_is_optional(scene, first.cause) or _is_optional(scene, second.cause)):
            severity = Severity.WARNING
            why += " One of them is only loaded by an optional part of its package."
        yield _Clash(process, (first, second), severity, why)


def _serves(process: Process, copy: Image) -> bool:
    """Whether anything calls into a copy."""
    if is_static(copy):
        return True
    if copy.binary is None:
        return any(link.image is copy for link in process.links)
    for caller in process.images:
        if caller is not copy and any(map(_is_entry_point, caller.bound.get(copy, ()))):
            return True
    return False


def _is_entry_point(symbol: str) -> bool:
    is_pe_ordinal = symbol.startswith("#")
    return is_pe_ordinal or bool(runtimes.OPENMP_ENTRY.match(symbol))


def _is_optional(scene: Scene, cause: Cause) -> bool:
    return cause.phase is not Phase.IMPORT and not is_required(scene, cause)


def _weigh(scene: Scene, first: Image, second: Image, *, both_serve: bool) -> tuple[Severity, str]:
    """Return how bad it is that two copies meet, and why."""
    crossing = _crossing(first, second)
    meeting = meetings.Meeting(
        system=scene.prefix.layout.platform.os,
        families=frozenset(copy.runtime for copy in (first, second) if copy.runtime),
        both_serve=both_serve,
        has_static_copy=is_static(first) or is_static(second),
        has_crossed_threads=bool(crossing),
    )
    severity, why = _MEANINGS[meetings.outcome_of(meeting)]
    return severity, why.format(crossing=len(crossing))


def _crossing(first: Image, second: Image) -> list[str]:
    """Return the thread-control symbols that dyld binds from one copy to the other."""
    names: set[str] = set()
    if first.binary and second.binary:
        names.update(second.coalesced.get(first, ()), first.coalesced.get(second, ()))
    else:
        # A copy that cannot be read is taken to be built like the one that can.
        readable = first.binary or second.binary
        if readable:
            names.update(readable.weak_lookups.set)
    return [name for name in names if runtimes.THREAD_CONTROL.search(name)]


def _clusters(clashes: list[_Clash]) -> list[_Cluster]:
    clusters: list[_Cluster] = []
    for clash in clashes:
        files = {copy.path for copy in clash.copies}
        touching = [cluster for cluster in clusters if cluster.files & files]
        if not touching:
            touching = [_Cluster()]
            clusters += touching
        joined, *others = touching
        for other in others:
            clusters.remove(other)
            joined.files |= other.files
            joined.clashes += other.clashes
        joined.files |= files
        joined.clashes.append(clash)
    return clusters


def _judge(scene: Scene, kind: RuntimeKind, clashes: list[_Clash]) -> Judgement:
    worst = max(clashes, key=lambda clash: (clash.severity.rank, -len(clash.process.imports)))
    copies: dict[str, Image] = {}
    for clash in (worst, *clashes):
        for copy in clash.copies:
            copies.setdefault(copy.path, copy)
    effects: dict[Imports, Verdict] = {}
    for clash in sorted(clashes, key=lambda clash: clash.severity.rank):
        if clash.severity in _VERDICTS:
            effects[clash.process.imports] = _VERDICTS[clash.severity]
    lines = [*_describe_copies(scene, kind, copies), *_describe_orders(scene, clashes, worst, effects, set(copies))]
    return scene.judge(
        RULE,
        worst.severity,
        [kind.lower(), "+".join(sorted(set(map(scene.owner_name, copies))))],
        message="\n".join(lines),
        remedy=_remedy(list(copies.values()), worst.severity),
        files=copies,
        effects=effects,
        mendable=worst.severity is not Severity.NOTE and not any(map(is_static, copies.values())),
        location=worst.copies[1].cause.location,
    )


def _describe_copies(scene: Scene, kind: RuntimeKind, copies: dict[str, Image]) -> Iterator[str]:
    owners = listing(scene.owner_name(path) if copy.inside else path for path, copy in copies.items())
    count = "Two" if len(copies) == 2 else str(len(copies))
    yield f"{count} {_PLURALS[kind]} meet in one process ({owners})."
    for copy in copies.values():
        assert copy.runtime
        form = copy.runtime.title
        if is_static(copy):
            form += ", linked statically"
        yield f"  {scene.prefix.describe(copy.path)}: {form}"
        yield f"    loaded by {scene.chain(copy)}"


def _describe_orders(
    scene: Scene, clashes: list[_Clash], worst: _Clash, effects: dict[Imports, Verdict], files: set[str]
) -> Iterator[str]:
    """Yield a line for the worst order, one for its reverse, and one for the rest."""
    order = worst.process.imports
    reverse = order[::-1]
    yield f"{spell(order)} {_PREDICTIONS[worst.severity]}. {_why_a_second_copy(worst.copies[1])}{worst.why}"
    reversed_process = next((process for process in scene.processes if process.imports == reverse), None)
    if reversed_process and reverse != order:
        yield _describe_reverse(scene, reversed_process, clashes, worst.severity, files)
    others = [spell(other) for other in effects if other and other not in (order, reverse)]
    if others:
        yield f"Also affected: {listing(others, 3)}."


def _describe_reverse(scene: Scene, process: Process, clashes: list[_Clash], worst: Severity, files: set[str]) -> str:
    order = spell(process.imports)
    own_clashes = [clash for clash in clashes if clash.process is process]
    if own_clashes:
        clash = max(own_clashes, key=lambda clash: clash.severity.rank)
        if clash.severity is not worst:
            return f"{order} is only at risk. {clash.why}"
        return f"So is {order}." if worst is Severity.WARNING else f"So does {order}."
    for link in process.links:
        if link.displaced in files and link.requester and link.image:
            return (
                f"{order} is fine: {link.requester.name} asks for {link.request}, and "
                f"{scene.owner_name(link.image.path)}'s copy is already loaded under that name, so there is only one."
            )
    return f"{order} is fine: it loads one copy."


def _why_a_second_copy(copy: Image) -> str:
    """Return a sentence on the request by path that brought a copy in, or nothing."""
    if copy.parent is None:
        return ""
    request = next((link.request for link in copy.parent.links if link.image is copy), "")
    if "/" not in request:
        return ""
    return f"{copy.parent.name} asks for {request}, which the copy already loaded does not answer. "


def _remedy(copies: list[Image], severity: Severity) -> str:
    if severity is Severity.NOTE:
        return "Nothing needs to change. If the machine is oversubscribed, limit the threads of each copy."
    static = [copy.name for copy in copies if is_static(copy)]
    if static:
        return f"Rebuild {listing(static)} against a shared runtime: a statically linked one cannot be taken out."
    return "Keep one copy."
