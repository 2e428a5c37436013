"""A library that asks for an executable stack."""

from collections.abc import Iterator

from libclash.knowledge.systems import GLIBC_REFUSES_EXECUTABLE_STACK
from libclash.results import Severity
from libclash.rules.defects import judge_files
from libclash.rules.scene import Judgement, Scene

RULE = "executable-stack"


def run(scene: Scene) -> Iterator[Judgement]:
    refusing = (scene.system.version or ()) >= GLIBC_REFUSES_EXECUTABLE_STACK
    return judge_files(
        scene,
        RULE,
        has_defect=lambda _, binary: binary.executable_stack and binary.is_library and not scene.system.platform.musl,
        is_refused=lambda _, __: refusing,
        otherwise=Severity.WARNING,
        summary="asks for an executable stack",
        why="glibc 2.41 and later refuses to open such a library.",
        remedy="Link with -Wl,-z,noexecstack.",
    )
