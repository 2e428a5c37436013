"""A package exports its own copy of a part of the C++ library, which gets mixed with another package's."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from libclash.engine.loaders import runtime_copies
from libclash.engine.loaders.process import Image, Phase, Process
from libclash.engine.rules import split_strings
from libclash.engine.rules.scene import Judgement, Scene, listing, spell, symbol_listing
from libclash.knowledge import embedded
from libclash.knowledge.embedded import RuntimePart
from libclash.model.platforms import OS
from libclash.model.request import Imports
from libclash.model.results import Severity, Verdict

RULE = "split-cxx-runtime"


class _Mixture(NamedTuple):
    """How two copies of a part meet."""

    how: str
    symbols: tuple[str, ...]


class _Split(NamedTuple):
    order: Imports
    part: RuntimePart
    holder: Image
    victim: Image
    mixture: _Mixture


def run(scene: Scene) -> Iterator[Judgement]:
    if scene.system.platform.os is OS.MACOS:
        yield from split_strings.judge(scene, RULE)
    if scene.system.platform.os is not OS.LINUX:
        return
    by_holder: dict[str, list[_Split]] = {}
    for process in scene.processes:
        for split in _splits(scene, process):
            by_holder.setdefault(scene.owner_name(split.holder.path), []).append(split)
    for owner_name, splits in by_holder.items():
        yield _judge(scene, owner_name, splits)


def _splits(scene: Scene, process: Process) -> Iterator[_Split]:
    for holder, parts in runtime_copies.holders(process.images):
        if holder.cause.phase is Phase.PROBE:
            continue
        owner = scene.owner_name(holder.path)
        others = [image for image in process.images if image.inside and scene.owner_name(image.path) != owner]
        for part in parts:
            for victim in others:
                split = _split(scene, process, part, holder, victim)
                if split and victim.cause.phase is not Phase.PROBE:
                    yield split


def _split(scene: Scene, process: Process, part: RuntimePart, holder: Image, victim: Image) -> _Split | None:
    if _runtime_of(victim) is holder:
        return None
    ways = [_by_direct_calls, _by_relayed_calls]
    if not scene.system.platform.musl:
        ways.append(_by_unique_state)
    for find in ways:
        mixture = find(part, holder, victim)
        if mixture:
            return _Split(process.imports, part, holder, victim, mixture)
    return None


def _by_direct_calls(part: RuntimePart, holder: Image, victim: Image) -> _Mixture | None:
    """The copy answers some of the victim's imports. Unless the part has state, answering all of them does no harm."""
    runtime = _runtime_of(victim)
    taken = _taken(part, holder, victim)
    if runtime is None or not taken or (part.unique is None and taken == _used(part, victim)):
        return None
    return _Mixture(f"{holder.name} is searched before {runtime.name}, and so answers {victim.name}", taken)


def _by_relayed_calls(part: RuntimePart, holder: Image, victim: Image) -> _Mixture | None:
    """The victim calls the shared library, which passes the call on to the copy."""
    runtime = _runtime_of(victim)
    if runtime is None or not _comes_first(holder, runtime, runtime) or not runtime_copies.takes_relays(holder, part):
        return None
    taken = _taken(part, holder, victim)
    relayed = tuple(name for name in _used(part, victim) if name not in taken and re.match(part.relayed, name))
    if not relayed:
        return None
    return _Mixture(f"{holder.name} brings {runtime.name} in, and so answers that library's calls to itself", relayed)


def _by_unique_state(part: RuntimePart, holder: Image, victim: Image) -> _Mixture | None:
    state = runtime_copies.unique_state(holder, part)
    # A whole second library serves its own package's later loads, so the victim need only have brought the first.
    is_used = _used(part, victim) or runtime_copies.is_shared_runtime(holder)
    other_copy = _runtime_of(victim) if is_used else None
    if part in runtime_copies.parts_held(victim) and runtime_copies.unique_state(victim, part):
        other_copy = victim
    if not state or other_copy is None or _is_replaced_whole(holder, other_copy):
        return None
    how = f"{holder.name} and {other_copy.name} share GNU-unique variables, though each runs its own code"
    return _Mixture(how, state)


def _runtime_of(image: Image) -> Image | None:
    return next(filter(runtime_copies.is_shared_runtime, image.dependencies()), None)


def _used(part: RuntimePart, image: Image) -> tuple[str, ...]:
    return runtime_copies.imports_of(image.binary, part) if image.binary else ()


def _taken(part: RuntimePart, holder: Image, victim: Image) -> tuple[str, ...]:
    """Return the victim's imports of a part that the copy answers. The shared library may be unreadable."""
    runtime = _runtime_of(victim)
    if runtime is None or not _comes_first(holder, runtime, victim):
        return ()
    return tuple(name for name in _used(part, victim) if name in victim.bound.get(holder, ()))


def _comes_first(first: Image, second: Image, asker: Image) -> bool:
    """Whether the lookups of `asker` reach one image before another."""
    scope = asker.scope.images
    return first in scope and (second not in scope or scope.index(first) < scope.index(second))


def _is_replaced_whole(holder: Image, other_copy: Image) -> bool:
    """Whether one copy answers all lookups of the other, which then never runs."""
    return _comes_first(other_copy, holder, holder) or _comes_first(holder, other_copy, other_copy)


def _judge(scene: Scene, owner_name: str, splits: list[_Split]) -> Judgement:
    first = min(splits, key=lambda split: len(split.order))
    how, symbols = first.mixture
    effects = {split.order: Verdict.RISK for split in splits}
    victims = listing(str(scene.prefix.owners[split.victim.path]) for split in (first, *splits))
    lines = [
        f"{scene.prefix.describe(first.holder.path)} exports its own copy of {first.part.title} from "
        f"{embedded.CXX_RUNTIME}, which gets mixed with the one that {victims} uses.",
        f"{spell(first.order)} is at risk: {how}: {symbol_listing(symbols, 2)}. {first.part.harm}",
        f"It is loaded by {scene.chain(first.holder)}.",
    ]
    reverse = first.order[::-1]
    for_users = f"Choose a release of {owner_name} that does not export it"
    if reverse not in effects and any(process.imports == reverse for process in scene.processes):
        for_users = f"Import in the order {spell(reverse)}"
    others = [spell(order) for order in effects if order and order != first.order]
    if others:
        lines.append(f"Also affected: {listing(others, 3)}.")
    return scene.judge(
        RULE,
        Severity.WARNING,
        [owner_name],
        message="\n".join(lines),
        remedy=f"Use the system's {embedded.CXX_RUNTIME}, or hide the copy with -Wl,--exclude-libs,ALL "
        "or a version script.",
        for_users=f"{for_users}.",
        files=[image.path for split in (first, *splits) for image in (split.holder, split.victim)],
        effects=effects,
        location=first.holder.cause.location,
        symbols=symbols,
    )
