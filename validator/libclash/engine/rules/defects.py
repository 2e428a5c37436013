"""The shape that rules about single files share: one finding a package, as severe as the loads that it stops."""

from collections.abc import Callable, Collection, Iterator

from libclash.engine.loaders.process import Phase
from libclash.engine.rules import impact as impacts
from libclash.engine.rules.scene import Judgement, Scene, listing
from libclash.model.results import Severity
from libclash.packages.binaries.model import Binary

Test = Callable[[str, Binary], bool]


def is_reached(scene: Scene, files: Collection[str]) -> bool:
    """Whether a package needs one of the files, or its import tries one. No `except` catches a crash."""
    causes = (encounter.cause for path in files for encounter in scene.encounters.get(path, ()))
    return any(cause.phase is Phase.IMPORT for cause in causes) or impacts.of_files(scene, files).required


def judge_files(
    scene: Scene,
    rule: str,
    *,
    has_defect: Test,
    is_refused: Test,
    otherwise: Severity,
    summary: str,
    why: str,
    remedy: str,
    mendable: bool = True,
    kind: str | None = None,
) -> Iterator[Judgement]:
    """Judge the files that have a defect. `otherwise` is the severity where the loader refuses none of them.

    `kind` tells the ids apart where one rule has several defects.
    """
    defective = {path: binary for path, binary in scene.binaries.items() if has_defect(path, binary)}
    for package, binaries in scene.by_owner(defective):
        refused = [path for path, binary in binaries.items() if is_refused(path, binary)]
        impact = impacts.of_files(scene, refused)
        if not package.judged and not impact.orders:
            continue
        files = [*refused, *binaries]
        severity = impact.severity if refused else otherwise
        explanation = f"{why} {impact.consequence()}" if refused else why
        yield scene.judge(
            rule,
            severity,
            [package.name, kind] if kind else [package.name],
            message=f"{package} {summary}: {listing(map(scene.prefix.short, files), 3)}.\n{explanation}",
            remedy=remedy,
            files=files,
            effects=impact.effects(),
            mendable=mendable and severity is not Severity.NOTE,
            location=impact.location,
        )
