"""The shape that rules about single files share: one finding a package, as severe as the loads that it stops."""

from collections.abc import Callable, Iterator

from libclash.binaries.model import Binary
from libclash.results import Severity
from libclash.rules import impact as impacts
from libclash.rules.scene import Judgement, Scene, listing

Test = Callable[[str, Binary], bool]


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
) -> Iterator[Judgement]:
    """`otherwise` is the severity where the loader refuses none of the files."""
    defective = {path: binary for path, binary in scene.binaries.items() if has_defect(path, binary)}
    for package, binaries in scene.by_owner(defective):
        refused = [path for path, binary in binaries.items() if is_refused(path, binary)]
        impact, files = impacts.of_files(scene, refused), [*refused, *binaries]
        if package.judged or impact.orders:
            yield scene.judge(
                rule,
                impact.severity if refused else otherwise,
                [package.name],
                message=f"{package} {summary}: {listing(map(scene.prefix.short, files), 3)}.\n"
                + " ".join([why, impact.consequence()] if refused else [why]),
                remedy=remedy,
                files=files,
                effects=impact.effects(),
                mendable=mendable and (bool(refused) or otherwise is not Severity.NOTE),
                location=impact.location,
            )
