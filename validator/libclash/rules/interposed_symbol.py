"""One package's definitions answer the lookups of another, which has its own."""

import enum
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from libclash.binaries.model import Binary
from libclash.knowledge import embedded
from libclash.knowledge.embedded import EmbeddedLibrary
from libclash.loaders.crossings import Crossing, CrossingFinder
from libclash.loaders.process import Phase, Process
from libclash.platforms import OS, dotted
from libclash.request import Imports
from libclash.results import Severity, Verdict
from libclash.rules.impact import is_required
from libclash.rules.scene import Judgement, Scene, counted, listing, spell, symbol_listing

RULE = "interposed-symbol"
_VERDICTS = {Severity.ERROR: Verdict.FAILS, Severity.WARNING: Verdict.RISK}
_PREDICTIONS = {Severity.ERROR: "fails", Severity.WARNING: "is at risk", Severity.NOTE: "shares them"}
HIDING = {
    OS.LINUX: "-fvisibility=hidden, and -Wl,--exclude-libs,ALL or a version script",
    OS.MACOS: "-fvisibility=hidden, and -Wl,-exported_symbols_list",
}


class _Harm(enum.Enum):
    """What a crossing does, with its severity and the words for it."""

    INCOMPATIBLE_STATE = (
        Severity.ERROR,
        "Two generations then use one variable, each with its own layout, and the process aborts or hangs.",
    )
    DIFFERENT_SIZES = Severity.WARNING, "The copies disagree on the size of a variable that they now share."
    STATE_OF_TWO_VERSIONS = Severity.WARNING, "Two versions then share variables, whose layouts may differ."
    REPLACED_CODE = Severity.WARNING, "Its calls run the other package's code, which can give wrong results or crash."
    SAME_VERSION = Severity.NOTE, "Both copies are of one version."
    SHARED_STATE = Severity.NOTE, "The copies share variables. Nothing shows that their layouts differ."
    INLINE_CODE = Severity.NOTE, "These are inline definitions, which are harmless if both come from the same source."

    def __init__(self, severity: Severity, explanation: str) -> None:
        self.severity = severity
        self.explanation = explanation


class _Weighed(NamedTuple):
    """What crosses of one library."""

    library: EmbeddedLibrary
    harm: _Harm
    symbols: list[str]
    """The most telling come first."""


@dataclass(frozen=True)
class _Clash:
    process: Process
    crossing: Crossing
    weighed: _Weighed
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
    for owner_names, clashes in by_owners.items():
        yield _judge(scene, owner_names, clashes)


def _clashes(scene: Scene, process: Process, crossing: Crossing) -> Iterator[_Clash]:
    user, winner, loser, symbols = crossing
    if not loser.inside or loser.binary is None or winner.binary is None or loser.runtime or winner.runtime:
        return
    if scene.prefix.facts(winner.path).sha256 == scene.prefix.facts(loser.path).sha256:
        return
    for weighed in _weigh(winner.binary, loser.binary, symbols):
        severity = weighed.harm.severity
        if severity is Severity.ERROR and not all(is_required(scene, image.cause) for image in (user, winner)):
            severity = Severity.WARNING
        # A file that no order reaches was loaded only to see whether it can be.
        if Phase.PROBE not in (user.cause.phase, winner.cause.phase) or not process.imports:
            yield _Clash(process, crossing, weighed, severity)


@functools.lru_cache(maxsize=4096)
def _weigh(winner: Binary, loser: Binary, symbols: frozenset[str]) -> list[_Weighed]:
    by_library: dict[EmbeddedLibrary, list[str]] = {}
    for symbol in sorted(symbols):
        by_library.setdefault(embedded.library_of(symbol), []).append(symbol)
    weighed = (_weigh_library(library, winner, loser, names) for library, names in by_library.items())
    return list(filter(None, weighed))


def _weigh_library(library: EmbeddedLibrary, winner: Binary, loser: Binary, symbols: list[str]) -> _Weighed | None:
    def found(harm: _Harm, telling: list[str]) -> _Weighed:
        return _Weighed(library, harm, list(dict.fromkeys([*telling, *symbols])))

    state = [name for name in symbols if name in loser.mutable_data.set and not name.startswith("_ZGV")]
    versions = {_version(library, winner), _version(library, loser)}
    differ = len(versions) == 2 and None not in versions
    fatal = [name for name in state if library.state and re.search(library.state, name)]
    if fatal and differ:
        return found(_Harm.INCOMPATIBLE_STATE, fatal)
    resized = [name for name in state if winner.size_of_data.get(name) != loser.size_of_data.get(name)]
    if resized:
        return found(_Harm.DIFFERENT_SIZES, resized)
    inline = loser.weak_definitions.set, loser.unique_definitions.set
    strong = [name for name in symbols if not any(name in names for names in inline)]
    if strong:
        is_one_version = len(versions) == 1 and library.title in winner.partners.library_versions
        return found(_Harm.SAME_VERSION if is_one_version else _Harm.REPLACED_CODE, strong)
    if state:
        return found(_Harm.STATE_OF_TWO_VERSIONS if differ else _Harm.SHARED_STATE, state)
    return None if library.is_known else found(_Harm.INLINE_CODE, [])


@functools.lru_cache(maxsize=4096)
def _version(library: EmbeddedLibrary, binary: Binary) -> str | None:
    """Return the version or the generation of the copy in a file, where that can be told."""
    if library.title in binary.partners.library_versions:
        return dotted(binary.partners.library_versions[library.title])
    for generation in library.generations:
        if re.search(generation.exports, binary.exports.joined):
            return generation.title
    return None


def _judge(scene: Scene, owner_names: tuple[str, ...], clashes: list[_Clash]) -> Judgement:
    worst = max(clashes, key=_gravity)
    shown = [worst, *(clash for clash in clashes if clash.severity is worst.severity)]
    effects: dict[Imports, Verdict] = {}
    for clash in sorted(clashes, key=_gravity):
        if clash.severity in _VERDICTS:
            effects[clash.process.imports] = _VERDICTS[clash.severity]
    safe_order = _safe_order(scene, worst.process.imports, effects)
    return scene.judge(
        RULE,
        worst.severity,
        ["+".join(owner_names)],
        message="\n".join(_describe(scene, shown, effects, safe_order)),
        remedy=_remedy(scene, worst, safe_order),
        files=[image.path for clash in shown for image in (clash.crossing.winner, clash.crossing.loser)],
        effects=effects,
        location=worst.crossing.user.cause.location,
        symbols=dict.fromkeys(symbol for clash in shown for symbol in clash.weighed.symbols),
    )


def _gravity(clash: _Clash) -> tuple[int, int, bool, int]:
    """Of equally severe clashes, the one to show has the shortest order, a known library and the most symbols."""
    weighed = clash.weighed
    return clash.severity.rank, -len(clash.process.imports), weighed.library.is_known, len(weighed.symbols)


def _safe_order(scene: Scene, order: Imports, effects: dict[Imports, Verdict]) -> Imports | None:
    reverse = order[::-1]
    was_simulated = any(process.imports == reverse for process in scene.processes)
    return reverse if was_simulated and effects and reverse not in effects else None


def _describe(
    scene: Scene, shown: list[_Clash], effects: dict[Imports, Verdict], safe_order: Imports | None
) -> Iterator[str]:
    worst = shown[0]
    user, winner, loser, _ = worst.crossing
    library, harm, symbols = worst.weighed
    owners = scene.prefix.owners
    titles = listing((clash.weighed.library.title for clash in shown), 3)
    yield f"Symbols of {titles} in {owners[winner.path]} answer in the place of those that {owners[user.path]} has."
    for copy in (winner, loser):
        version = _version(library, copy.binary) if copy.binary else None
        yield f"  {scene.prefix.describe(copy.path)}" + (f": {library.title} {version}" if version else "")
        yield f"    loaded by {scene.chain(copy)}"
    order = worst.process.imports
    yield (
        f"{spell(order)} {_PREDICTIONS[worst.severity]}: {user.name} takes {counted(len(symbols), 'symbol')} from "
        f"{winner.name}{_mechanism(scene, worst.crossing)}: {symbol_listing(symbols, 2)}. {harm.explanation}"
    )
    if safe_order:
        yield f"{spell(safe_order)} is fine."
    others = [",".join(other) for other in effects if other and other != order]
    if others:
        yield f"Also affected: {listing(others, 6)}."


def _mechanism(scene: Scene, crossing: Crossing) -> str:
    if scene.system.platform.os is OS.MACOS:
        is_weak = crossing.winner in crossing.user.coalesced
        return ", since dyld merges weak definitions" if is_weak else ", since it looks in every loaded image"
    if crossing.winner in crossing.user.scope.images:
        return ", which is loaded with RTLD_GLOBAL"
    return ", since a process has one of each GNU-unique symbol"


def _remedy(scene: Scene, worst: _Clash, safe_order: Imports | None) -> str:
    if worst.severity is Severity.NOTE:
        return "Nothing needs to change. Hiding the symbols in either package would end the sharing."
    user, winner, _, _ = worst.crossing
    title = worst.weighed.library.title
    cure = f"Maintainers: hide the symbols of {title} ({HIDING[scene.system.platform.os]})"
    if winner.is_global:
        cure += f", or load {winner.name} without RTLD_GLOBAL"
    if safe_order:
        return f"{cure}. Users: import in the order {spell(safe_order)}."
    packages = f"{scene.owner_name(winner.path)} and {scene.owner_name(user.path)}"
    return f"{cure}. Users: choose releases of {packages} that hold the same version of {title}, or that hide it."
