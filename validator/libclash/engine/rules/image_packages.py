"""For `missing-library`: the system packages that a described image lacks, as one line to run in it."""

from collections.abc import Iterator

from libclash.engine.loaders.process import Failure, Phase
from libclash.engine.rules.impact import Impact
from libclash.engine.rules.scene import Judgement, Scene, finding_id, listing, spell
from libclash.knowledge import runtimes, system_packages
from libclash.model.request import Imports
from libclash.model.results import FindingPart, Severity, Verdict
from libclash.packages.systems import linux

_MOST_LINES = 12


def judge(scene: Scene, rule: str, impacts: list[Impact]) -> Iterator[Judgement]:
    """Each impact is that of one library on one package. What imports need is one finding, and the rest another."""
    needed = [impact for impact in impacts if impact.required]
    needed_names = {name for impact in needed for name in impact.requests}
    optional = [impact for impact in impacts if needed_names.isdisjoint(impact.requests)]
    if needed:
        yield _judge(scene, rule, needed, "imports need")
    if optional:
        yield _judge(scene, rule, optional, "only plugins and optional parts need")


def _judge(scene: Scene, rule: str, impacts: list[Impact], need: str) -> Judgement:
    total = Impact.together(impacts)
    by_library: dict[str, list[Impact]] = {}
    for impact in sorted(impacts, key=lambda impact: not impact.stops_the_first_import):
        by_library.setdefault(impact.requests[0], []).append(impact)
    lines = [f"{scene.request.machine.image} lacks libraries that {need}: {listing(by_library, 6)}."]
    lines += [_line(scene, name, Impact.together(each)) for name, each in list(by_library.items())[:_MOST_LINES]]
    command = _install_command(scene, list(by_library))
    stopped = _stopped_orders(scene, total)
    severity = Severity.NOTE
    if total.required:
        # The user may never import the submodule that needs a library.
        is_certain = any(impact.stops_the_first_import or not impact.later_imports for impact in impacts)
        severity = Severity.ERROR if is_certain else Severity.WARNING
    kind = "image" if total.required else "image-optional"
    parts = [
        FindingPart(
            finding_id(rule, [scene.owner_name(impact.requesters[0]), kind, runtimes.stem(impact.requests[0])]),
            tuple(impact.requesters),
        )
        for impact in impacts
    ]
    return scene.judge(
        rule,
        severity,
        ["system", kind],
        message="\n".join(lines),
        remedy=f"Run in the image: {command}" if total.required else f"Nothing, if those are unused. Else: {command}",
        files=total.requesters,
        effects=total.effects(Verdict.RISK) | dict.fromkeys(stopped, Verdict.FAILS),
        location=total.location,
        parts=parts,
    )


def _line(scene: Scene, name: str, impact: Impact) -> str:
    users = map(scene.prefix.short, impact.requesters)
    importers = [failure.cause.modules[0] for failure in impact.failures if _stops_an_import(failure)]
    modules = [spell((module,)) for module in (*importers, *impact.later_imports)]
    return f"  {name}, for {listing(users, 2)}" + (f", stops {listing(modules, 3)}" if modules else "")


def _stopped_orders(scene: Scene, impact: Impact) -> list[Imports]:
    """Return the orders whose own imports fail, and not only those of a submodule."""
    fatal = {failure for failure in impact.failures if failure.cause.phase is Phase.START or _stops_an_import(failure)}
    return [process.imports for process in scene.processes if not fatal.isdisjoint(process.failures)]


def _stops_an_import(failure: Failure) -> bool:
    return failure.cause.phase is Phase.IMPORT and not failure.cause.optional and bool(failure.cause.modules)


def awaits_ldconfig(scene: Scene, name: str) -> bool:
    """Whether a library lies in a folder of ld.so.conf, and the loader's cache does not know it yet."""
    files = scene.system.files
    if files is None or scene.system.platform.musl or "/" in name:
        return False
    return any(files.file(f"{folder}/{name}") for folder in linux.configured_folders(files))


def _install_command(scene: Scene, sonames: list[str]) -> str:
    files = scene.system.files
    assert files
    absent = [name for name in sonames if not awaits_ldconfig(scene, name)]
    if not absent:
        return "ldconfig"
    tools = [name for name in system_packages.MANAGERS if files.file(f"/usr/bin/{name}") or files.file(f"/sbin/{name}")]
    release = linux.os_release(files) or ({"ID": "alpine"} if scene.system.platform.musl else {})
    command = system_packages.install_command(absent, release, scene.system.platform.machine, tools)
    return command if absent == sonames else f"ldconfig && {command}"
