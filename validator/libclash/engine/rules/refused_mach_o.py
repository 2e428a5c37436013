"""A Mach-O file that dyld finds and refuses: its header has a flaw, or it is linked to and is no dylib."""

from collections.abc import Iterator
from typing import NamedTuple

from libclash.engine.loaders.process import Failure, Fault
from libclash.engine.rules import impact as impacts
from libclash.engine.rules.defects import judge_files
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.knowledge import macos
from libclash.model.results import Severity
from libclash.packages.binaries.model import Binary, Flaw

RULE = "refused-mach-o"


class _Refusal(NamedTuple):
    key: str
    enforcement: macos.Enforcement
    summary: str
    remedy: str


_RELINK = "Link it with a current linker, and drop any -segprot or -rename_segment that causes this."
_REFUSALS = {
    Flaw.NO_UUID: _Refusal(
        "no-uuid", macos.NO_UUID, "has no LC_UUID", "Link without -no_uuid. For Go, use version 1.24 or later."
    ),
    Flaw.DUPLICATE_DYLIB: _Refusal(
        "duplicate-dylib",
        macos.DUPLICATE_DYLIB,
        "links to one dylib twice",
        "Link each library once. Look for two names that a later step, such as delocate, rewrites to the same path.",
    ),
    Flaw.NO_DYLIB: _Refusal("no-dylib", macos.NO_DYLIB, "links to no dylib at all", "Link with -lSystem."),
    Flaw.DATA_CONST_NOT_READ_ONLY: _Refusal(
        "data-const",
        macos.DATA_PERMISSIONS,
        "has a __DATA_CONST segment without the SG_READ_ONLY flag",
        "Link it with a current linker, or with -no_data_const.",
    ),
    Flaw.DATA_PERMISSIONS: _Refusal(
        "data-permissions", macos.DATA_PERMISSIONS, "has a data segment whose permissions are not rw-", _RELINK
    ),
    Flaw.TEXT_PERMISSIONS: _Refusal(
        "text-permissions", macos.TEXT_PERMISSIONS, "has a __TEXT segment whose permissions are not r-x", _RELINK
    ),
    Flaw.DUPLICATE_SEGMENT: _Refusal(
        "duplicate-segment", macos.DUPLICATE_SEGMENT, "has two segments of one name", _RELINK
    ),
}


def run(scene: Scene) -> Iterator[Judgement]:
    present = {flaw for binary in scene.binaries.values() for flaw in binary.flaws}
    for flaw in _REFUSALS:
        if flaw in present:
            yield from _flawed(scene, flaw)
    yield from _not_dylibs(scene)


def _flawed(scene: Scene, flaw: Flaw) -> Iterator[Judgement]:
    refusal = _REFUSALS[flaw]

    def is_refused(path: str, binary: Binary) -> bool:
        return flaw in binary.flaws and macos.is_refused(refusal.enforcement, binary.sdk, is_library=binary.is_library)

    return judge_files(
        scene,
        RULE,
        has_defect=is_refused,
        is_refused=is_refused,
        otherwise=Severity.ERROR,
        summary=refusal.summary,
        why=macos.describe(refusal.enforcement),
        remedy=refusal.remedy,
        mendable=False,
        kind=refusal.key,
    )


def _not_dylibs(scene: Scene) -> Iterator[Judgement]:
    def refused_file(failure: Failure) -> str | None:
        """A search passes over a file of the right platform only for being of the wrong kind."""
        if failure.fault is not Fault.UNFIT_FILE or failure.link is None or failure.link.unfit is None:
            return None
        return failure.link.unfit if scene.prefix.binary(failure.link.unfit) else None

    for path, impact in impacts.of_failures(scene, refused_file):
        binary = scene.prefix.binary(path)
        kind = "a bundle" if binary and binary.is_bundle else "a program"
        yield scene.judge(
            RULE,
            impact.severity,
            [scene.owner_name(path), "not-a-dylib"],
            message=f"{scene.prefix.describe(path)} is {kind}, and dyld links only to dylibs.\n"
            f"Linked to by {listing(map(scene.prefix.short, impact.requesters))}. {impact.consequence()}",
            remedy="Build it with -dynamiclib. In CMake, make it a SHARED library and not a MODULE.",
            files=[path, *impact.requesters],
            effects=impact.effects(),
            location=impact.location,
        )
