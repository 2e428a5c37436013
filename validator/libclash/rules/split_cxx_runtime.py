"""A package exports its own copy of a part of libstdc++, which gets mixed with the copy that another package uses."""

from collections.abc import Iterator
from typing import NamedTuple

from libclash.knowledge import embedded
from libclash.knowledge.embedded import RuntimePart
from libclash.loaders import runtime_copies
from libclash.loaders.process import Image, Phase, Process
from libclash.platforms import OS
from libclash.request import Imports
from libclash.results import Severity, Verdict
from libclash.rules.scene import Judgement, Scene, listing, spell, symbol_listing

RULE = "split-cxx-runtime"


class _Split(NamedTuple):
    order: Imports
    part: RuntimePart
    holder: Image
    victim: Image
    how: str
    symbols: tuple[str, ...]


def run(scene: Scene) -> Iterator[Judgement]:
    if scene.system.platform.os is not OS.LINUX:
        return
    by_holder: dict[str, list[_Split]] = {}
    for process in scene.processes:
        for split in _splits(scene, process):
            by_holder.setdefault(scene.owner_name(split.holder.path), []).append(split)
    for owner_name, splits in by_holder.items():
        yield _judge(scene, owner_name, splits)


def _splits(scene: Scene, process: Process) -> Iterator[_Split]:
    for holder in process.images:
        parts = runtime_copies.parts_held(holder)
        if not parts or holder.cause.phase is Phase.PROBE:
            continue
        owner = scene.owner_name(holder.path)
        others = [image for image in process.images if image.inside and scene.owner_name(image.path) != owner]
        for part in parts:
            for victim in others:
                split = _split(scene, process, part, holder, victim)
                if split and victim.cause.phase is not Phase.PROBE:
                    yield split


def _split(scene: Scene, process: Process, part: RuntimePart, holder: Image, victim: Image) -> _Split | None:
    if victim.binary is None or holder.binary is None:
        return None
    runtime = next(filter(runtime_copies.is_shared_runtime, victim.dependencies()), None)
    used = runtime_copies.imports_of(victim.binary, part) if runtime else ()
    if runtime and used and _comes_first(holder, runtime, victim):
        how = f"{holder.name} is searched before {runtime.name}, and so answers {victim.name}"
        return _Split(process.imports, part, holder, victim, how, used)
    if runtime and used and _comes_first(holder, runtime, runtime):
        how = f"{holder.name} brings {runtime.name} in, and so answers that library's calls to itself"
        return _Split(process.imports, part, holder, victim, how, used)
    state = () if scene.system.platform.musl else runtime_copies.unique_state(holder.binary, part)
    other_copy = runtime if used else None
    if part in runtime_copies.parts_held(victim) and runtime_copies.unique_state(victim.binary, part):
        other_copy = victim
    if state and other_copy and not _is_replaced_whole(holder, other_copy):
        how = f"{holder.name} and {other_copy.name} share GNU-unique variables, though each runs its own code"
        return _Split(process.imports, part, holder, victim, how, state)
    return None


def _comes_first(first: Image, second: Image, asker: Image) -> bool:
    """Whether the lookups of `asker` reach one image before another."""
    scope = asker.scope.images
    return first in scope and (second not in scope or scope.index(first) < scope.index(second))


def _is_replaced_whole(holder: Image, other_copy: Image) -> bool:
    """Whether one copy answers all lookups of the other, which then never runs."""
    return _comes_first(other_copy, holder, holder) or _comes_first(holder, other_copy, other_copy)


def _judge(scene: Scene, owner_name: str, splits: list[_Split]) -> Judgement:
    first = min(splits, key=lambda split: len(split.order))
    effects = {split.order: Verdict.RISK for split in splits}
    victims = listing(str(scene.prefix.owners[split.victim.path]) for split in (first, *splits))
    lines = [
        f"{scene.prefix.describe(first.holder.path)} exports its own copy of {first.part.title} from "
        f"{embedded.CXX_RUNTIME}, which gets mixed with the one that {victims} uses.",
        f"{spell(first.order)} is at risk: {first.how}: {symbol_listing(first.symbols, 2)}. {first.part.harm}",
        f"It is loaded by {scene.chain(first.holder)}.",
    ]
    reverse = first.order[::-1]
    for_users = f"choose a release of {owner_name} that does not export it"
    if reverse not in effects and any(process.imports == reverse for process in scene.processes):
        for_users = f"import in the order {spell(reverse)}"
    others = [",".join(order) for order in effects if order and order != first.order]
    if others:
        lines.append(f"Also affected: {listing(others, 6)}.")
    return scene.judge(
        RULE,
        Severity.WARNING,
        [owner_name],
        message="\n".join(lines),
        remedy=f"Maintainers: use the system's {embedded.CXX_RUNTIME}, or hide the copy with -Wl,--exclude-libs,ALL "
        f"or a version script. Users: {for_users}.",
        files=[image.path for split in (first, *splits) for image in (split.holder, split.victim)],
        effects=effects,
        location=first.holder.cause.location,
        symbols=first.symbols,
    )
