"""`split-cxx-runtime` on macOS: a file with its own libc++ takes `std::string` from the one that came before it."""

from collections.abc import Iterator
from typing import NamedTuple

from libclash.engine.loaders import runtime_copies
from libclash.engine.loaders.process import Image, Phase, Process
from libclash.engine.rules.scene import Judgement, Scene, spell, symbol_listing
from libclash.knowledge import embedded
from libclash.model.request import Imports
from libclash.model.results import Severity, Verdict


class _StringSplit(NamedTuple):
    order: Imports
    holder: Image
    bringer: Image
    """The other package's file, which links to the shared libc++."""


def judge(scene: Scene, rule: str) -> Iterator[Judgement]:
    by_holder: dict[str, list[_StringSplit]] = {}
    for process in scene.processes:
        for split in _splits(scene, process):
            by_holder.setdefault(scene.owner_name(split.holder.path), []).append(split)
    for owner_name, splits in by_holder.items():
        yield _judge(scene, rule, owner_name, splits)


def _splits(scene: Scene, process: Process) -> Iterator[_StringSplit]:
    images = [image for image in process.images if image.inside and image.cause.phase is not Phase.PROBE]
    for position, holder in enumerate(images):
        if not runtime_copies.exposed_strings(holder):
            continue
        owner_name = scene.owner_name(holder.path)
        earlier = (image for image in images[:position] if scene.owner_name(image.path) != owner_name)
        bringer = next(filter(runtime_copies.links_apple_runtime, earlier), None)
        if bringer:
            yield _StringSplit(process.imports, holder, bringer)


def _remoteness(split: _StringSplit) -> tuple[int, bool]:
    """The split to show has the shortest order, and a file that the import itself loads."""
    return len(split.order), split.holder.cause.phase is not Phase.IMPORT


def _judge(scene: Scene, rule: str, owner_name: str, splits: list[_StringSplit]) -> Judgement:
    order, holder, bringer = min(splits, key=_remoteness)
    effects = {split.order: Verdict.RISK for split in splits}
    for_users = f"Choose a release of {owner_name} that does not export it"
    reverse = order[::-1]
    if reverse not in effects and any(process.imports == reverse for process in scene.processes):
        for_users = f"Import in the order {spell(reverse)}"
    symbols = runtime_copies.exposed_strings(holder)
    runtime = embedded.APPLE_CXX_RUNTIME
    return scene.judge(
        rule,
        Severity.WARNING,
        [owner_name],
        message=f"{scene.prefix.describe(holder.path)} exports its own copy of std::string from {runtime}, which "
        f"gets mixed with the one that {scene.prefix.owners[bringer.path]} uses.\n"
        f"{spell(order)} is at risk: {bringer.name} brings the shared {runtime} in, and dyld merges weak definitions: "
        f"{symbol_listing(symbols, 2)}. If the copies were built with different layouts, strings are garbled.\n"
        f"It is loaded by {scene.chain(holder)}.",
        remedy=f"Use the system's {runtime}, or hide the copy with -Wl,-unexported_symbols_list.",
        for_users=f"{for_users}.",
        files=[image.path for split in splits for image in (split.holder, split.bringer)],
        effects=effects,
        location=holder.cause.location,
        symbols=symbols,
    )
