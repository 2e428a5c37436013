"""For `missing-library`: the system packages that a described image lacks, as one line to run in it."""

from collections.abc import Iterator

from libclash.engine.rules.impact import Impact
from libclash.engine.rules.scene import Judgement, Scene, finding_id, listing
from libclash.knowledge import runtimes, system_packages
from libclash.model.results import FindingPart, Severity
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
    askers: dict[str, list[str]] = {}
    for impact in impacts:
        askers.setdefault(impact.requests[0], []).extend(map(scene.prefix.short, impact.requesters))
    lines = [f"{scene.request.machine.image} lacks libraries that {need}: {listing(askers, 6)}."]
    lines += [f"  {name}, for {listing(files, 2)}" for name, files in list(askers.items())[:_MOST_LINES]]
    command = _install_command(scene, list(askers))
    if total.required:
        lines.append(total.consequence())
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
        Severity.ERROR if total.required else Severity.NOTE,
        ["system", kind],
        message="\n".join(lines),
        remedy=f"Run in the image: {command}" if total.required else f"Nothing, if those are unused. Else: {command}",
        files=total.requesters,
        effects=total.effects(),
        location=total.location,
        parts=parts,
    )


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
