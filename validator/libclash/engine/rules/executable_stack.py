"""A library that asks for an executable stack."""

from collections.abc import Iterator

from libclash.engine.rules.defects import judge_files
from libclash.engine.rules.scene import Judgement, Scene
from libclash.knowledge.systems import GLIBC_REFUSES_EXECUTABLE_STACK
from libclash.model.results import Severity
from libclash.packages.binaries.model import Binary

RULE = "executable-stack"


def run(scene: Scene) -> Iterator[Judgement]:
    machine_refuses = (scene.system.version or ()) >= GLIBC_REFUSES_EXECUTABLE_STACK

    def asks_for_one(path: str, binary: Binary) -> bool:
        """musl ignores the request."""
        return binary.executable_stack and binary.is_library and not scene.system.platform.musl

    return judge_files(
        scene,
        RULE,
        has_defect=asks_for_one,
        is_refused=lambda path, binary: machine_refuses,
        otherwise=Severity.WARNING,
        summary="asks for an executable stack",
        why="glibc 2.41 and later refuses to open such a library.",
        remedy="Link with -Wl,-z,noexecstack.",
    )
