"""An arm64 Mach-O file that is unsigned, or whose page hashes are wrong."""

from collections.abc import Iterator

from libclash.engine.rules.defects import judge_files
from libclash.engine.rules.scene import Judgement, Scene
from libclash.model.platforms import OS
from libclash.model.results import Severity
from libclash.packages.binaries.model import Binary, Signature

RULE = "code-signature"


def run(scene: Scene) -> Iterator[Judgement]:
    def is_invalid(path: str, binary: Binary) -> bool:
        if binary.os is not OS.MACOS or binary.machine != "arm64":
            return False
        # An installer on another system cannot sign again after it has written the prefix into a file.
        if binary.signature is Signature.STALE:
            return scene.system.on_host or path not in scene.prefix.owners[path].relocated
        return binary.signature is Signature.ABSENT

    return judge_files(
        scene,
        RULE,
        has_defect=is_invalid,
        is_refused=is_invalid,
        otherwise=Severity.ERROR,
        summary="has arm64 code that is unsigned, or changed since it was signed",
        why="macOS refuses to load it, or kills the process.",
        remedy="Sign after the last edit, with codesign --force --sign -.",
    )
