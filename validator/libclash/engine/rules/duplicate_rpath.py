"""A repeated LC_RPATH."""

from collections.abc import Iterator

from libclash.engine.rules.defects import judge_files
from libclash.engine.rules.scene import Judgement, Scene
from libclash.knowledge import macos
from libclash.model.platforms import OS
from libclash.model.results import Severity
from libclash.packages.binaries.model import Binary

RULE = "duplicate-rpath"


def run(scene: Scene) -> Iterator[Judgement]:
    return judge_files(
        scene,
        RULE,
        has_defect=_repeats_an_rpath,
        is_refused=_is_refused,
        otherwise=Severity.NOTE,
        summary="repeats an LC_RPATH",
        why="From macOS 15.4, dyld refuses that in a file built with SDK 15.4 or later, but not in an older one.",
        remedy="Add each rpath once.",
    )


def _repeats_an_rpath(path: str, binary: Binary) -> bool:
    return binary.os is OS.MACOS and len(set(binary.rpaths)) < len(binary.rpaths)


def _is_refused(path: str, binary: Binary) -> bool:
    return macos.is_refused(macos.DUPLICATE_RPATH, binary.sdk, is_library=binary.is_library)
