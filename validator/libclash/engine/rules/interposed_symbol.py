"""One package's definitions answer the lookups of another, which has its own."""

from collections.abc import Iterator
from dataclasses import dataclass

from libclash.engine.loaders.crossings import Crossing, CrossingFinder
from libclash.engine.loaders.process import Image, Phase, Process
from libclash.engine.rules.crossing_harm import Harm, Weighed, version_of, weigh
from libclash.engine.rules.impact import is_required
from libclash.engine.rules.scene import Judgement, Scene, counted, listing, spell, symbol_listing
from libclash.model.platforms import OS
from libclash.model.request import Imports
from libclash.model.results import Severity, Verdict

RULE = "interposed-symbol"
_VERDICTS = {Severity.ERROR: Verdict.FAILS, Severity.WARNING: Verdict.RISK}
_IF_OPTIONAL = {Harm.INCOMPATIBLE_STATE: Severity.WARNING, Harm.SPLIT_LIBRARY: Severity.NOTE}
"""The severity where a package can do without one of the two files."""
_PREDICTIONS = {Severity.ERROR: "fails", Severity.WARNING: "is at risk", Severity.NOTE: "shares them"}
_HIDING = {
    OS.LINUX: "-fvisibility=hidden, and -Wl,--exclude-libs,ALL or a version script",
    OS.MACOS: "-fvisibility=hidden, and -Wl,-exported_symbols_list",
}


@dataclass(frozen=True)
class _Clash:
    process: Process
    crossing: Crossing
    weighed: Weighed
    severity: Severity


def run(scene: Scene) -> Iterator[Judgement]:
    if scene.system.platform.os is OS.WINDOWS:
        return
    finder = CrossingFinder(scene.machine)
    by_owners: dict[tuple[str, ...], list[_Clash]] = {}
    for process in scene.processes:
        for crossing in finder.of(process):
            owners = sorted({scene.owner_name(crossing.winner.path), scene.owner_name(crossing.user.path)})
            for clash in _clashes(scene, process, crossing):
                by_owners.setdefault(tuple(owners), []).append(clash)
    all_clashes = (clash for clashes in by_owners.values() for clash in clashes)
    harmed = {clash.process.imports for clash in all_clashes if clash.severity is not Severity.NOTE}
    for owner_names, clashes in by_owners.items():
        yield _judge(scene, owner_names, clashes, harmed)


def _clashes(scene: Scene, process: Process, crossing: Crossing) -> Iterator[_Clash]:
    user, winner, loser, symbols = crossing
    if not loser.inside or loser.binary is None or winner.binary is None or loser.runtime or winner.runtime:
        return
    if scene.prefix.facts(winner.path).sha256 == scene.prefix.facts(loser.path).sha256:
        return
    # A file that no order reaches was loaded only to see whether it can be.
    if process.imports and Phase.PROBE in (user.cause.phase, winner.cause.phase):
        return
    for weighed in weigh(winner.binary, loser.binary, symbols):
        severity = weighed.harm.severity
        if weighed.harm in _IF_OPTIONAL and not all(is_required(scene, image.cause) for image in (user, winner)):
            severity = _IF_OPTIONAL[weighed.harm]
        if severity is not Severity.NOTE and any(_is_idle_plugin(scene, image) for image in (user, winner)):
            severity = Severity.NOTE
        yield _Clash(process, crossing, weighed, severity)


def _is_idle_plugin(scene: Scene, image: Image) -> bool:
    """Whether it came with a library that no import loads, and that its package's Python never names."""
    cause = image.cause
    if cause.phase is not Phase.ON_DEMAND or cause.modules or cause.target not in scene.prefix.owners:
        return False
    return not is_required(scene, cause) and not scene.modules.usage.is_named(cause.target)


def _judge(scene: Scene, owner_names: tuple[str, ...], clashes: list[_Clash], harmed: set[Imports]) -> Judgement:
    worst = max(clashes, key=_gravity)
    shown = [worst, *(clash for clash in clashes if clash.severity is worst.severity)]
    effects: dict[Imports, Verdict] = {}
    for clash in sorted(clashes, key=_gravity):
        if clash.severity in _VERDICTS:
            effects[clash.process.imports] = _VERDICTS[clash.severity]
    better_order = _better_order(scene, worst, harmed)
    remedy, for_users = _remedies(scene, worst, better_order)
    return scene.judge(
        RULE,
        worst.severity,
        ["+".join(owner_names)],
        message="\n".join(_describe(scene, shown, effects, better_order)),
        remedy=remedy,
        for_users=for_users,
        files=[image.path for clash in shown for image in (clash.crossing.winner, clash.crossing.loser)],
        effects=effects,
        location=worst.crossing.user.cause.location,
        symbols=dict.fromkeys(symbol for clash in shown for symbol in clash.weighed.symbols),
    )


def _gravity(clash: _Clash) -> tuple[int, int, int, bool, int]:
    """Of equally grave clashes, the one to show has the shortest order, a known library and the most symbols."""
    library, harm, symbols = clash.weighed
    return clash.severity.rank, harm.gravity, -len(clash.process.imports), library.is_known, len(symbols)


def _better_order(scene: Scene, worst: _Clash, harmed: set[Imports]) -> Imports | None:
    """Return the reverse of the worst order, if nothing harmful crosses in it, between whichever packages."""
    reverse = worst.process.imports[::-1]
    if worst.severity is Severity.NOTE or reverse in harmed:
        return None
    is_sound = any(process.imports == reverse and not _fails(process) for process in scene.processes)
    return reverse if is_sound else None


def _fails(process: Process) -> bool:
    return any(failure.cause.phase is Phase.IMPORT and not failure.cause.optional for failure in process.failures)


def _describe(
    scene: Scene, shown: list[_Clash], effects: dict[Imports, Verdict], better_order: Imports | None
) -> Iterator[str]:
    worst = shown[0]
    user, winner, loser, _ = worst.crossing
    library, harm, symbols = worst.weighed
    owners = scene.prefix.owners
    listed = [clash for clash in shown if clash is worst or clash.weighed.library.is_known]
    titles = listing((clash.weighed.library.title for clash in listed), 3)
    yield f"Symbols of {titles} in {owners[winner.path]} answer in the place of those that {owners[user.path]} has."
    for copy in (winner, loser):
        version = version_of(library, copy.binary) if copy.binary else None
        yield f"  {scene.prefix.describe(copy.path)}" + (f": {library.title} {version}" if version else "")
        yield f"    loaded by {scene.chain(copy)}"
    order = worst.process.imports
    yield (
        f"{spell(order)} {_PREDICTIONS[worst.severity]}: {user.name} takes {counted(len(symbols), 'symbol')} from "
        f"{winner.name}{_mechanism(scene, worst.crossing)}: {symbol_listing(symbols, 2)}. {harm.explanation}"
    )
    if better_order:
        yield f"{spell(better_order)} is fine."
    others = [spell(other) for other in effects if other and other not in (order, better_order)]
    if others:
        yield f"Also affected: {listing(others, 3)}."


def _mechanism(scene: Scene, crossing: Crossing) -> str:
    if scene.system.platform.os is OS.MACOS:
        is_weak = crossing.winner in crossing.user.coalesced
        return ", since dyld merges weak definitions" if is_weak else ", since it looks in every loaded image"
    if crossing.winner in crossing.user.scope.own_load:
        return ", which comes before it in the same load"
    if crossing.winner in crossing.user.scope.images:
        return ", which is loaded with RTLD_GLOBAL"
    return ", since a process has one of each GNU-unique symbol"


def _remedies(scene: Scene, worst: _Clash, better_order: Imports | None) -> tuple[str, str]:
    """Return what the author can do, and what a user can."""
    if worst.severity is Severity.NOTE:
        unless = "" if worst.weighed.harm.severity is Severity.NOTE else ", unless you use that optional part"
        return f"Nothing needs to change{unless}. Hiding the symbols in either package would end the sharing.", ""
    user, winner, _, _ = worst.crossing
    title = worst.weighed.library.title
    cure = f"Hide the symbols of {title} ({_HIDING[scene.system.platform.os]})"
    if winner.is_global and winner in user.scope.images and winner not in user.scope.own_load:
        cure += f", or have {scene.owner_name(winner.path)} load its files without RTLD_GLOBAL"
    if better_order:
        return f"{cure}.", f"Import in the order {spell(better_order)}."
    choice = f"that hold the same build of {title}, or of which one hides it"
    if worst.weighed.harm is Harm.SPLIT_LIBRARY:
        choice = f"that hold different releases of {title}, or of which one hides it"
    packages = f"{scene.owner_name(winner.path)} and {scene.owner_name(user.path)}"
    return f"{cure}.", f"Choose releases of {packages} {choice}."
