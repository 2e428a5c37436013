"""Two OpenMP runtimes, or two BLAS libraries, in one process."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from libclash.knowledge import runtimes
from libclash.knowledge.runtimes import Kind
from libclash.loaders.process import Cause, Image, Phase, Process
from libclash.platforms import OS
from libclash.results import Severity, Verdict
from libclash.rules.impact import is_required
from libclash.rules.scene import Judgement, Scene, listing, spell

RULE = "duplicate-runtime"
_VERDICTS = {Severity.ERROR: Verdict.FAILS, Severity.WARNING: Verdict.RISK}


@dataclass(frozen=True)
class _Clash:
    process: Process
    copies: tuple[Image, ...]
    severity: Severity
    why: str


def is_static(image: Image) -> bool:
    return runtimes.is_static(image.path, image.binary.name if image.binary else None)


def run(scene: Scene) -> Iterator[Judgement]:
    for kind in Kind:
        clashes = [clash for process in scene.processes for clash in _clashes(scene, process, kind)]
        for severe in (True, False):
            for related in _connected([c for c in clashes if (c.severity is not Severity.NOTE) is severe]):
                yield _judge(scene, kind, related)


def _clashes(scene: Scene, process: Process, kind: Kind) -> Iterator[_Clash]:
    copies = [image for image in process.images if image.runtime and image.runtime.kind is kind and not image.missing]
    serving = {copy for copy in copies if len(copies) > 1 and kind is Kind.OPENMP and _serves(process, copy)}
    for first, second in itertools.combinations(copies, 2):
        if scene.are_alternatives(first, second):
            continue
        severity, why = _weigh(scene, first, second, both_serve={first, second} <= serving)
        if severity is Severity.ERROR and any(_is_optional(scene, copy.cause) for copy in (first, second)):
            severity, why = Severity.WARNING, why + " One of them is only loaded by an optional part of its package."
        yield _Clash(process, (first, second), severity, why)


def _serves(process: Process, copy: Image) -> bool:
    """Whether anything calls into it. A runtime that is only mapped never starts."""
    if is_static(copy):
        return True
    if copy.binary is None:
        return any(link.image is copy for link in process.links)
    callers = (image for image in process.images if image is not copy and copy in image.bound)
    return any(runtimes.OPENMP_ENTRY.match(name) or name[0] == "#" for one in callers for name in one.bound[copy])


def _is_optional(scene: Scene, cause: Cause) -> bool:
    return cause.phase is not Phase.IMPORT and not is_required(scene, cause)


def _weigh(scene: Scene, first: Image, second: Image, *, both_serve: bool) -> tuple[Severity, str]:
    assert first.runtime
    assert second.runtime
    families = {first.runtime, second.runtime}
    if first.runtime.kind is Kind.BLAS:
        return Severity.NOTE, "They work side by side, but each starts its own threads."
    if not all(family.exclusive for family in families):
        if runtimes.MSVC in families or len(families) == 1 or not both_serve:
            return Severity.NOTE, "These runtimes work side by side, but each starts its own threads."
        return Severity.WARNING, "Both serve callers, so their thread pools compete and nested work can hang."
    if not both_serve:
        return Severity.WARNING, "Every caller binds to one copy, so the other is mapped but never starts."
    if (
        scene.prefix.layout.platform.os is not OS.MACOS
        or families != {runtimes.LLVM}
        or is_static(first)
        or is_static(second)
    ):
        return Severity.ERROR, 'Both serve callers, so the second to start aborts the process with "OMP: Error #15".'
    crossing = _crossing(first, second)
    if not crossing:
        return (
            Severity.WARNING,
            "Both serve callers. Their thread-control symbols do not cross, but they may still abort.",
        )
    return Severity.ERROR, (
        f"dyld binds {len(crossing)} weak thread-control symbols of the second copy to the first, so its workers "
        "sleep through the wrong runtime and the first parallel work segfaults."
    )


def _crossing(first: Image, second: Image) -> list[str]:
    """A copy that cannot be read is taken to be built like the one that can."""
    if first.binary and second.binary:
        names = second.coalesced.get(first, frozenset()) | first.coalesced.get(second, frozenset())
    else:
        names = frozenset().union(*(copy.binary.weak_lookups.set for copy in (first, second) if copy.binary))
    return [name for name in names if runtimes.THREAD_CONTROL.search(name)]


def _connected(clashes: list[_Clash]) -> list[list[_Clash]]:
    """Clashes that share a copy have one cause."""
    groups: list[tuple[set[str], list[_Clash]]] = []
    for clash in clashes:
        files = {copy.path for copy in clash.copies}
        touching = [group for group in groups if group[0] & files]
        if len(touching) == 1:
            touching[0][0].update(files)
            touching[0][1].append(clash)
            continue
        groups = [group for group in groups if not group[0] & files]
        groups.append((files.union(*(one[0] for one in touching)), [*(c for one in touching for c in one[1]), clash]))
    return [related for _, related in groups]


def _judge(scene: Scene, kind: Kind, clashes: list[_Clash]) -> Judgement:
    worst = max(clashes, key=lambda clash: (clash.severity.rank, -len(clash.process.imports)))
    copies: dict[str, Image] = {}
    for copy in (copy for clash in (worst, *clashes) for copy in clash.copies):
        copies.setdefault(copy.path, copy)
    effects: dict[tuple[str, ...], Verdict] = {}
    for clash in sorted(clashes, key=lambda clash: clash.severity.rank):
        if clash.severity in _VERDICTS:
            effects[clash.process.imports] = _VERDICTS[clash.severity]
    names = listing(scene.owner_name(path) if copy.inside else path for path, copy in copies.items())
    count = "Two" if len(copies) == 2 else str(len(copies))
    lines = [f"{count} {kind} {'runtimes' if kind is Kind.OPENMP else 'libraries'} meet in one process ({names})."]
    for copy in copies.values():
        assert copy.runtime
        form = f"{copy.runtime.title}, linked statically" if is_static(copy) else copy.runtime.title
        lines += [f"  {scene.prefix.describe(copy.path)}: {form}", f"    loaded by {scene.chain(copy)}"]
    lines += _orders(scene, clashes, worst, effects, set(copies))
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


def _orders(
    scene: Scene, clashes: list[_Clash], worst: _Clash, effects: dict[tuple[str, ...], Verdict], files: set[str]
) -> Iterator[str]:
    outcome = {Severity.ERROR: "fails", Severity.WARNING: "is at risk", Severity.NOTE: "loads two"}[worst.severity]
    yield f"{spell(worst.process.imports)} {outcome}. {_second_copy(worst.copies[1])}{worst.why}"
    reverse = worst.process.imports[::-1]
    for process in (one for one in scene.processes if one.imports == reverse != worst.process.imports):
        other = max((c for c in clashes if c.process is process), key=lambda c: c.severity.rank, default=None)
        reuse = next((k for k in process.links if k.displaced in files and k.requester and k.image), None)
        if other and other.severity is worst.severity:
            yield f"So does {spell(reverse)}." if worst.severity is not Severity.WARNING else f"So is {spell(reverse)}."
        elif other:
            yield f"{spell(reverse)} is only at risk. {other.why}"
        elif reuse and reuse.requester and reuse.image:
            yield (
                f"{spell(reverse)} is fine: {reuse.requester.name} asks for {reuse.request}, and "
                f"{scene.owner_name(reuse.image.path)}'s copy is already loaded under that name, so there is only one."
            )
        else:
            yield f"{spell(reverse)} is fine: it loads one copy."
        break
    if others := [",".join(order) for order in effects if order and order not in (worst.process.imports, reverse)]:
        yield f"Also affected: {listing(others, 6)}."


def _second_copy(copy: Image) -> str:
    request = next((link.request for link in copy.parent.links if link.image is copy), None) if copy.parent else None
    if copy.parent is None or request is None or "/" not in request:
        return ""
    return f"{copy.parent.name} asks for {request}, which the copy already loaded does not answer. "


def _remedy(copies: list[Image], severity: Severity) -> str:
    if severity is Severity.NOTE:
        return "Nothing needs to change. If the machine is oversubscribed, limit the threads of each copy."
    if static := [copy.name for copy in copies if is_static(copy)]:
        return f"Rebuild {listing(static)} against a shared runtime: a statically linked one cannot be taken out."
    return "Keep one copy."
