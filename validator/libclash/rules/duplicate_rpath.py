"""A repeated LC_RPATH."""

from collections.abc import Iterator

from libclash.binaries.model import Binary
from libclash.knowledge.systems import DYLD_REFUSES_DUPLICATE_RPATH_FROM_SDK
from libclash.platforms import OS
from libclash.results import Severity
from libclash.rules.defects import judge_files
from libclash.rules.scene import Judgement, Scene

RULE = "duplicate-rpath"


def _is_refused(_: str, binary: Binary) -> bool:
    """dyld takes an SDK of 0 for a far-future one."""
    return binary.sdk == (0, 0) or (binary.sdk or ()) >= DYLD_REFUSES_DUPLICATE_RPATH_FROM_SDK


def run(scene: Scene) -> Iterator[Judgement]:
    return judge_files(
        scene,
        RULE,
        has_defect=lambda _, binary: binary.os is OS.MACOS and len(set(binary.rpaths)) < len(binary.rpaths),
        is_refused=_is_refused,
        otherwise=Severity.NOTE,
        summary="repeats an LC_RPATH",
        why="From macOS 15.4, dyld refuses that in a file built with SDK 15.4 or later, but not in an older one.",
        remedy="Add each rpath once.",
    )
