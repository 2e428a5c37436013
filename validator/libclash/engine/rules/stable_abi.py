"""An abi3 wheel uses parts of Python's C API that some of the Pythons which its tag admits lack."""

import functools
from collections.abc import Iterator

from libclash.engine.rules import impact as impacts
from libclash.engine.rules.scene import Judgement, Scene, counted, listing
from libclash.knowledge import python_api
from libclash.knowledge.early_exports import EXPORTED_SINCE
from libclash.model.platforms import OS, Version, dotted
from libclash.model.results import Severity
from libclash.packages.binaries import c_api
from libclash.packages.binaries.model import Binary
from libclash.packages.sources.package import Package

RULE = "stable-abi"
Users = dict[str, list[str]]
"""A symbol -> the files that use it."""


@functools.cache
def _stable_since() -> dict[str, Version]:
    """Return each symbol of the stable ABI, with the version in which it joined."""
    import abi3info  # Slow to import, and few wheels are abi3.

    members = [*abi3info.FUNCTIONS.values(), *abi3info.DATAS.values()]
    return {member.symbol.name: (member.added.major, member.added.minor) for member in members}


def run(scene: Scene) -> Iterator[Judgement]:
    for package, binaries in scene.judged_binaries():
        if package.is_abi3:
            yield from _judge_package(scene, package, binaries)


def _judge_package(scene: Scene, package: Package, binaries: dict[str, Binary]) -> Iterator[Judgement]:
    oldest = package.pythons[0].oldest.version
    since = _stable_since()
    too_new: Users = {}
    unstable: Users = {}
    for path, binary in binaries.items():
        for symbol in sorted(c_api.symbols_used(binary) - python_api.INLINE_IN_HEADERS) if binary.is_library else ():
            if symbol not in since:
                unstable.setdefault(symbol, []).append(path)
            elif since[symbol] > oldest:
                too_new.setdefault(symbol, []).append(path)
    if too_new:
        yield _too_new(scene, package, too_new, oldest)
    unstable = {symbol: files for symbol, files in unstable.items() if _is_pythons(scene, symbol, files)}
    if unstable:
        yield _unstable(scene, package, unstable)


def _is_pythons(scene: Scene, symbol: str, users: list[str]) -> bool:
    """Other libraries have names that begin with `Py` too. One that could not be read may be the one meant."""
    for binary in scene.binaries.values():
        if symbol in binary.exports.set and "Py_Initialize" not in binary.exports.set:
            return False
    images = (image for process in scene.processes for image in (*process.images, *process.dropped))
    return not any(link.image and link.image.missing for image in images if image.path in users for link in image.links)


def _files(users: Users) -> list[str]:
    return list(dict.fromkeys(path for files in users.values() for path in files))


def _too_new(scene: Scene, package: Package, users: Users, oldest: Version) -> Judgement:
    since = _stable_since()
    symbols = sorted(users, key=since.__getitem__, reverse=True)
    needed = since[symbols[0]]
    impact = impacts.of_files(scene, _files(users))
    examples = listing(f"{symbol} ({dotted(since[symbol])})" for symbol in symbols)
    lines = [
        f"{package} is tagged for Python {dotted(oldest)} and later, but needs the stable ABI of {dotted(needed)}.",
        f"{listing(map(scene.prefix.short, _files(users)))} uses {examples}.",
    ]
    first_exported = max(EXPORTED_SINCE.get(symbol, since[symbol]) for symbol in symbols)
    loads_from = needed if scene.system.platform.os is OS.WINDOWS else first_exported
    loads_here = scene.prefix.layout.python.version >= loads_from
    if loads_from <= oldest:
        lines.append("It loads all the same, because older Pythons happen to export these. Nothing promises that.")
    return scene.judge(
        RULE,
        impact.severity if loads_from > oldest else Severity.WARNING,
        [package.name, "newer"],
        message="\n".join(lines),
        remedy=f"Tag it cp3{needed[1]}-abi3, or define Py_LIMITED_API as 0x03{oldest[1]:02X}0000 and build it again.",
        for_users=f"Use Python {dotted(loads_from)} or later, or choose another release.",
        is_about_other_machines=loads_here,
        files=_files(users),
        effects={} if loads_here else impact.effects(),
        symbols=symbols,
    )


def _unstable(scene: Scene, package: Package, users: Users) -> Judgement:
    return scene.judge(
        RULE,
        Severity.WARNING,
        [package.name, "unstable"],
        message=f"{package} is tagged abi3, but uses {counted(len(users), 'symbol')} outside the stable ABI: "
        f"{listing(users)}.\nUsed by {listing(map(scene.prefix.short, _files(users)))}. Python may drop them.",
        remedy="Define Py_LIMITED_API for every source file, or build a wheel for each Python.",
        for_users="Check it again before you move to a newer Python.",
        is_about_other_machines=True,
        files=_files(users),
        symbols=users,
    )
